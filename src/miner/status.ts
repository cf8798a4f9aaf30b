import type { ChainCommitment } from "../chain/chain.ts";
import { parseCommitment } from "../ladder/commitment.ts";
import type { EntryStatus } from "../ladder/entry.ts";
import { CHAMPIONS_PATH } from "../records/layout.ts";
import type { StoreReader } from "../records/reader.ts";
import { championsSchema, type Entry, type ProgressRecord } from "../records/schemas.ts";
import { getEventEntry } from "../records/summary.ts";
import { findCommittedEntry } from "./hotkey-history.ts";

export interface EntryReport {
  competition: string;
  repo: string;
  revision: string;
  block: number;
  /** `committed` means that the entry is on chain but not yet in the arena's records. */
  status: EntryStatus | "committed";
  /** The refusal reason, or the reason why the entry is waiting. */
  reason: string | null;
  /** Whether the entry counts toward `submissions_per_hotkey`. */
  spent: boolean;
  /** Why the entry's scores are provisional. */
  provisional: string | null;
  /** `position` is 1-based; 1 is played next. */
  queue: { position: number; length: number } | null;
  /** The validator's current processing stage for this entry. */
  stage: string | null;
  king: boolean;
  /** The entry's fraction of the total weight. */
  share: number;
  event_id: string | null;
}

export interface StatusRequest {
  hotkey: string;
  commitment: ChainCommitment | undefined;
  stores: ReadonlyMap<string, StoreReader>;
}

/** Returns a status report for each of the hotkey's entries, oldest first. */
export async function fetchEntryReports({ hotkey, commitment, stores }: StatusRequest): Promise<EntryReport[]> {
  const reports: EntryReport[] = [];
  let unpublishedCommitment = commitment && parseCommitment(commitment.text);
  for (const [competition, store] of stores) {
    const entries = await store.entriesOf(hotkey);
    if (unpublishedCommitment?.competition === competition && findCommittedEntry(unpublishedCommitment, entries))
      unpublishedCommitment = undefined;
    if (entries.length > 0) reports.push(...(await fetchStoreReports(store, competition, entries)));
  }
  if (commitment && unpublishedCommitment) {
    const { competition, repo, revision } = unpublishedCommitment;
    const defaults = {
      reason: null,
      spent: false,
      provisional: null,
      queue: null,
      stage: null,
      king: false,
      share: 0,
      event_id: null,
    };
    reports.push({ competition, repo, revision, block: commitment.block, status: "committed", ...defaults });
  }
  return reports.sort((a, b) => a.block - b.block);
}

async function fetchStoreReports(store: StoreReader, competition: string, entries: Entry[]): Promise<EntryReport[]> {
  const [head, queue, progress, championsRecord] = await Promise.all([
    store.head(),
    store.queue(),
    store.running(),
    store.json(CHAMPIONS_PATH, championsSchema),
  ]);
  const queueEntries = queue?.entries ?? [];
  return entries.map(({ key, hotkey, repo, revision, block, status, reason, spent, provisional, event_id }) => {
    const isQueued = status === "queued";
    const position = isQueued
      ? queueEntries.findIndex((candidate) => candidate.key === key && candidate.hotkey === hotkey) + 1
      : 0;
    const champion = championsRecord?.champions.find(
      (candidate) => candidate.key === key && candidate.hotkey === hotkey && !candidate.burned,
    );
    return {
      competition,
      repo,
      revision,
      block,
      status,
      reason: reason ?? (isQueued && queue?.paused ? `the queue is paused: ${queue.paused}` : null),
      spent,
      provisional: provisional ?? null,
      queue: position ? { position, length: queueEntries.length } : null,
      stage: isQueued && progress ? formatStage(progress, key) : null,
      king: status === "crowned" && head?.king?.key === key,
      share: champion?.share ?? 0,
      event_id,
    };
  });
}

function formatStage({ king, challenger, phase, side, progress, message }: ProgressRecord, key: string): string | null {
  if (getEventEntry({ king, challenger })?.key !== key || phase === "done" || phase === "failed") return null;
  const detail = phase === "evaluating" && side ? `${side}, ${progress[side]} of ${progress.units} units` : message;
  return detail ? `${phase} (${detail})` : phase;
}
