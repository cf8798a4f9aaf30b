import type { Metagraph } from "../chain/chain.ts";
import type { EntryStatus } from "../ladder/entry.ts";
import type { LadderEvent } from "../records/schemas.ts";
import { CompetitionState, getChampions, type RewardConfig } from "./state/competition-state.ts";
import type { Database } from "./state/database.ts";
import type { Entry } from "./state/entries.ts";

const RECENT_ENTRY_COUNT = 20;

export interface EntrySummary extends Pick<Entry, "id" | "hotkey" | "repo" | "revision" | "reason" | "provisional"> {
  status: EntryStatus;
  /** The entry's score and the king's score in the entry's duel. */
  points: number | null;
  king_points: number | null;
  /** Why `king_points` is provisional, or null if it is not. */
  king_provisional: string | null;
  /** Its current fraction of the total weight. */
  share: number;
  /** The hotkey that receives `share`, which differs from `hotkey` after a swap. Null if the entry is not paid. */
  paid_hotkey: string | null;
}

export type CompetitionStatus = ReturnType<typeof getCompetitionStatus>;

/** A competition's king, queue, held entries, champions and latest entries. The keys are those of the `--json` output. */
export function getCompetitionStatus(database: Database, rewardConfig: RewardConfig, metagraph: Metagraph | undefined) {
  const state = new CompetitionState(database, rewardConfig.competition);
  const champions = getChampions(database, rewardConfig, metagraph);
  const summarizeEntry = (entry: Entry): EntrySummary => {
    const { id, hotkey, repo, revision, status, reason, provisional, eventSeq } = entry;
    const paidChampion = champions.find((champion) => champion.id === id && !champion.burned);
    return {
      id,
      hotkey,
      repo,
      revision,
      status,
      reason,
      provisional,
      ...getEventPoints(eventSeq === null ? undefined : state.getEvent(eventSeq)),
      share: paidChampion?.share ?? 0,
      paid_hotkey: paidChampion?.paidHotkey ?? null,
    };
  };
  const king = state.getKing();
  return {
    competition: rewardConfig.competition,
    king: king ? summarizeEntry(king) : null,
    events: state.getLastSeq(),
    paused: state.row.paused,
    counts: state.entries.countByStatus(),
    queue: state.entries.listQueue(),
    held: state.entries.listByStatus("held").map(summarizeEntry),
    champions: champions.map(summarizeEntry),
    entries: state.entries.listLatest(RECENT_ENTRY_COUNT).reverse().map(summarizeEntry),
  };
}

function getEventPoints(event: LadderEvent | undefined) {
  const toPoints = (scores?: { average: number | null } | null) =>
    typeof scores?.average === "number" ? 100 * scores.average : null;
  if (event?.kind !== "duel")
    return { points: toPoints(event?.scores.king), king_points: null, king_provisional: null };
  return {
    points: toPoints(event.scores.challenger),
    king_points: toPoints(event.scores.king),
    king_provisional: event.king.provisional ?? null,
  };
}
