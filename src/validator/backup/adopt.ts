// Brings a restored database up to the records that were published after its backup.
import { InputError } from "../../base/faults.ts";
import type { Report } from "../../ladder/competition.ts";
import type { EntryStatus } from "../../ladder/entry.ts";
import { isPending } from "../../ladder/lifecycle.ts";
import { formatCanonicalJson } from "../../records/json.ts";
import { getReportPath } from "../../records/layout.ts";
import type { StoreReader } from "../../records/reader.ts";
import { eventSchema, type LadderEvent, type Entry as PublishedEntry } from "../../records/schemas.ts";
import { getEventEntry, isCrowning, pickRefFields } from "../../records/summary.ts";
import { CompetitionState } from "../state/competition-state.ts";
import type { Database } from "../state/database.ts";
import type { Entry } from "../state/entries.ts";
import type { PublishedStore } from "./published-store.ts";

/** These get a fingerprint, so that a later copy is their duplicate. None gets an artifact until it is readmitted. */
const ADMITTED_STATUSES: EntryStatus[] = ["crowned", "duelled", "void", "vacated", "held"];

export interface Adoption {
  state: CompetitionState;
  events: LadderEvent[];
  /** The ids of the entries that were added or changed. */
  entryIds: Set<number>;
}

/** `store` contains the verified files of `published`. The backup's own records ended at event `backupSeq`. */
export async function adoptRecords(
  database: Database,
  competition: string,
  { published, store, backupSeq }: { published: PublishedStore; store: StoreReader; backupSeq: number },
): Promise<Adoption> {
  const adoption = { state: new CompetitionState(database, competition), events: [], entryIds: new Set() } as Adoption;
  const { state, events, entryIds } = adoption;
  const createForkError = (subject: string) =>
    new InputError(
      `${competition} ${subject} differs between the backup and ${published.source.location}; restore a backup of the validator that published those records`,
    );

  for (const publishedEntry of published.entries) {
    const { id, hotkey, block, digest, key, report_sha256: reportDigest } = publishedEntry;
    const stored: Entry | undefined = state.entries.get(id);
    if (
      stored &&
      (stored.hotkey !== hotkey || stored.block !== block || stored.digest !== digest || stored.key !== key)
    )
      throw createForkError(`entry ${id}`);
    if (stored && !isNewerThanStored(publishedEntry, stored)) continue;
    const report = reportDigest ? JSON.parse(String(await store.bytes(getReportPath(reportDigest)))) : undefined;
    adoptEntry(state, publishedEntry, report);
    entryIds.add(id);
  }

  for (const { seq, event_id } of published.lines.slice(Math.min(backupSeq, state.getLastSeq()))) {
    const event = (await store.event(event_id))!;
    if (seq > state.getLastSeq()) {
      entryIds.add(adoptEvent(state, event));
      events.push(event);
    } else if (formatCanonicalJson(eventSchema.parse(state.getEvent(seq))) !== formatCanonicalJson(event)) {
      throw createForkError(`event ${seq}`);
    }
  }

  const openDuel = state.getOpenDuel();
  if (openDuel && (events.length > 0 || state.entries.get(openDuel.entrant).status !== "queued")) state.closeDuel();
  // With no digest, the next start sets `rulesBlock` to the chain's head, after every published value.
  if ((published.manifest?.rules_block ?? 0) > state.row.rulesBlock) state.update({ rulesDigest: null });
  return adoption;
}

/** Timestamps have a resolution of one second; within one second, a result follows a pending status. */
function isNewerThanStored({ status, spent, updated_at: updatedAt }: PublishedEntry, stored: Entry): boolean {
  // Once an entry has an event, only another event changes its status.
  if (stored.eventSeq !== null) return false;
  if (status === stored.status && spent === Boolean(stored.spent)) return false;
  return updatedAt === stored.updatedAt ? isUndecided(stored) : updatedAt > stored.updatedAt;
}

/** Whether the entry may still be played, and so needs its files. */
export function isUndecided(entry: Entry): boolean {
  return isPending(entry) || entry.status === "held";
}

/** Records written by 0.1.0 have neither field, and must not erase a stored value. */
function mergeEntrantFields(published: Pick<PublishedEntry, "registration" | "provisional">, stored: Entry) {
  return {
    registration: published.registration ?? stored.registration,
    provisional: published.provisional ?? stored.provisional,
  };
}

function adoptEntry({ database, competition }: CompetitionState, entry: PublishedEntry, report?: Report): void {
  const { id, hotkey, block, digest, status, reason } = entry;
  const state = new CompetitionState(database, competition, () => Date.parse(entry.updated_at));
  const outcome = { status, reason, spent: entry.spent ? 1 : 0 } as const;
  if (!state.entries.get(id)) state.entries.add({ ...pickRefFields(entry), hotkey, block, digest, ...outcome });
  const stored = state.entries.get(id);
  const fingerprint = ADMITTED_STATUSES.includes(status) ? getFingerprint(stored) : stored.fingerprint;
  state.entries.overwrite(id, { ...outcome, ...mergeEntrantFields(entry, stored), fingerprint }, report);
  state.update({ intakeBlock: Math.max(state.row.intakeBlock, block) });
}

/** Returns the id of the event's entry, whose published status may lag behind the event. */
function adoptEvent(state: CompetitionState, event: LadderEvent): number {
  const side = getEventEntry(event);
  const entry = state.entries
    .listByHotkey(side.hotkey ?? "")
    .find(({ key, block }) => key === side.key && block === side.commit_block);
  if (!entry) throw new InputError(`${state.competition} event ${event.event_id} has no published entry`);
  const eventSeq = state.addEvent(event);
  const isCrowned = isCrowning(event);
  const fields: Partial<Entry> =
    event.kind === "vacate"
      ? { status: "vacated", reason: event.notes[0] ?? null }
      : {
          status: isCrowned ? "crowned" : "duelled",
          reason: side.forfeit,
          spent: 1,
          eventSeq,
          eventId: event.event_id,
          crownedAt: isCrowned ? event.finished_at : null,
          fingerprint: getFingerprint(entry),
          ...mergeEntrantFields(side, entry),
        };
  const stateAtEvent = new CompetitionState(state.database, state.competition, () => Date.parse(event.finished_at));
  stateAtEvent.entries.overwrite(entry.id, fields);
  const king = event.kind === "vacate" ? null : isCrowned ? entry.id : state.row.king;
  state.update({ king, counter: Math.max(state.row.counter, event.block) });
  return entry.id;
}

/** Fingerprints are not published. Any non-null value makes a later entry with the same digest a duplicate. */
function getFingerprint({ fingerprint, digest }: Entry): string {
  return fingerprint ?? digest;
}
