import pMap from "p-map";
import { EntrantFault } from "../base/faults.ts";
import type { Chain, ChainCommitment } from "../chain/chain.ts";
import { type Commitment, parseCommitment } from "../ladder/commitment.ts";
import { type EntryStatus, hasSubmissionLeft } from "../ladder/entry.ts";
import { transitionEntry } from "../ladder/lifecycle.ts";
import type { Rulebook } from "../ladder/terms.ts";
import { ENTRY_COUNT_PATH, getEntryPageNumber, getEntryPagePath } from "../records/layout.ts";
import type { StoreReader } from "../records/reader.ts";
import { type Entry, entryCountSchema, entryPageSchema } from "../records/schemas.ts";

/** The arena's public state, as an entrant can read it. */
export interface ArenaView {
  chain: Chain;
  rulebook: Rulebook;
  /** The store of each competition that the arena is known to run. */
  stores: ReadonlyMap<string, StoreReader>;
}

/** A hotkey's entries and its current commitment. */
export interface HotkeyHistory {
  hotkey: string;
  /** In this competition, oldest first. */
  entries: Entry[];
  /** The entries that its registration made under other hotkeys, before a swap. They count toward the same limit. */
  swappedEntries: Entry[];
  /** The hotkey's on-chain commitment, to any competition, and the corresponding entry if it has been ingested. */
  latest?: (ChainCommitment & Commitment & { entry: Entry | undefined }) | undefined;
}

const ADMITTED_STATUSES: EntryStatus[] = ["crowned", "duelled", "void", "vacated"];

export function findCommittedEntry({ repo, revision, digest }: Commitment, entries: Entry[]): Entry | undefined {
  return entries.findLast((entry) => entry.repo === repo && entry.revision === revision && entry.digest === digest);
}

export async function fetchHotkeyHistory(
  { chain, rulebook, stores }: ArenaView,
  hotkey: string,
): Promise<HotkeyHistory> {
  const fetchEntries = async (competition: string) => (await stores.get(competition)?.entriesOf(hotkey)) ?? [];
  const [entries, swappedEntries, chainCommitment] = await Promise.all([
    fetchEntries(rulebook.competition),
    fetchSwappedEntries(chain, stores.get(rulebook.competition), hotkey),
    chain.getCommitment(hotkey),
  ]);
  const commitment = chainCommitment && parseCommitment(chainCommitment.text);
  if (!commitment) return { hotkey, entries, swappedEntries };
  const competitionEntries =
    commitment.competition === rulebook.competition ? entries : await fetchEntries(commitment.competition);
  return {
    hotkey,
    entries,
    swappedEntries,
    latest: { ...chainCommitment, ...commitment, entry: findCommittedEntry(commitment, competitionEntries) },
  };
}

/** Reads every entry page, since the store has no index by registration. */
async function fetchSwappedEntries(chain: Chain, store: StoreReader | undefined, hotkey: string): Promise<Entry[]> {
  const entryCount = (await store?.json(ENTRY_COUNT_PATH, entryCountSchema))?.count;
  const registration = entryCount && (await chain.getMetagraph()).registrationsByHotkey.get(hotkey);
  if (!store || !registration) return [];
  const pagePaths = Array.from({ length: getEntryPageNumber(entryCount) + 1 }, (_, index) => getEntryPagePath(index));
  const pages = await pMap(pagePaths, (path) => store.json(path, entryPageSchema), { concurrency: 8 });
  return pages
    .flatMap((page) => page?.entries ?? [])
    .filter((entry) => entry.registration === registration && entry.hotkey !== hotkey);
}

/** Returns the hotkey's commitment if it matches `requested` and the validator would ignore a repeat of it. */
export function findExistingCommitment(
  { rulebook }: ArenaView,
  history: HotkeyHistory,
  requested: Partial<Commitment>,
) {
  const { latest } = history;
  const entries = [...history.swappedEntries, ...history.entries];
  if (!latest || latest.competition !== rulebook.competition) return undefined;
  const { repo, digest, revision = latest.revision } = requested;
  if (latest.repo !== repo || latest.digest !== digest || latest.revision !== revision) return undefined;
  const event = { type: "committed", isLate: false, hasSubmissionLeft: hasSubmissionLeft(rulebook, entries) } as const;
  return latest.entry && transitionEntry(latest.entry, event) ? undefined : latest;
}

/** Throws an `EntrantFault` if a new commitment would be refused, or would overwrite one not yet ingested. */
export async function checkMayCommit(arena: ArenaView, history: HotkeyHistory, digest: string) {
  const { hotkey, entries, swappedEntries, latest } = history;
  const { chain, rulebook, stores } = arena;
  const { competition, closes_at: closesAt, submissions_per_hotkey: maxSubmissionCount } = rulebook;
  if (closesAt !== null && new Date() > new Date(closesAt))
    throw new EntrantFault(`${competition} closed at ${closesAt}`);
  if (!(await chain.getMetagraph()).uids.has(hotkey))
    throw new EntrantFault(`hotkey ${hotkey} has no UID on this subnet; register it first`);
  if (!hasSubmissionLeft(rulebook, [...swappedEntries, ...entries])) {
    const remedy = swappedEntries.some((entry) => entry.spent)
      ? "its registration submitted before a hotkey swap, so register another hotkey"
      : "use another hotkey";
    throw new EntrantFault(
      `hotkey ${hotkey} has no submission left in ${competition} (submissions_per_hotkey = ${maxSubmissionCount}); ${remedy}`,
    );
  }
  if (latest && !latest.entry && (latest.competition === competition || stores.has(latest.competition))) {
    throw new EntrantFault(
      `hotkey ${hotkey} committed ${latest.repo} to ${latest.competition} in block ${latest.block}, and a new ` +
        "commitment would overwrite it before the validator has published it; wait for the validator, or use another hotkey",
    );
  }
  // On a local chain hotkeys are free, so a duplicate is allowed through for the operator to see in the records.
  const original = chain.kind === "public" ? await findAdmittedEntry(arena, digest) : undefined;
  if (original) throw new EntrantFault(`these files are already entry ${original.id}, ${original.repo}`);
}

/** Relies on the arena's records, because anyone can commit any digest. */
async function findAdmittedEntry({ chain, rulebook, stores }: ArenaView, digest: string): Promise<Entry | undefined> {
  for (const { hotkey, text } of (await chain.listCommitments()).commitments) {
    if (parseCommitment(text)?.digest !== digest) continue;
    const entries = await stores.get(rulebook.competition)?.entriesOf(hotkey);
    const original = entries?.find((entry) => entry.digest === digest && ADMITTED_STATUSES.includes(entry.status));
    if (original) return original;
  }
  return undefined;
}
