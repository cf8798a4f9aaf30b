import type { Ref } from "../ladder/ids.ts";
import { countOutcomes } from "../ladder/units.ts";
import type { EventSummary, LadderEvent } from "./schemas.ts";

type SummaryInput = Pick<LadderEvent, "event_id" | "kind" | "block" | "finished_at" | "scores" | "dethroned"> & {
  king: Ref;
  challenger: Ref | null;
  units: Parameters<typeof countOutcomes>[0];
};

/** Builds the fields of the event's index line. */
export function summarizeEvent(seq: number, event: SummaryInput): EventSummary {
  const { event_id, kind, block, finished_at, king, challenger, scores, dethroned } = event;
  return {
    seq,
    event_id,
    kind,
    block,
    finished_at,
    king: pickRefFields(king),
    challenger: challenger && pickRefFields(challenger),
    king_score: scores.king?.average ?? null,
    challenger_score: scores.challenger?.average ?? null,
    dethroned,
    ...countOutcomes(event.units),
  };
}

/** Returns the king after `event`, or null after a vacate. */
export function getKingAfterEvent<Side>(event: { dethroned: boolean; king: Side; challenger: Side | null }) {
  return event.dethroned ? event.challenger : event.king;
}

/** Returns the entry that `event` evaluated or, for a vacate, removed. */
export function getEventEntry<Side>(event: { king: Side; challenger: Side | null }): Side {
  return event.challenger ?? event.king;
}

export function isCrowning({ kind, dethroned }: Pick<EventSummary, "kind" | "dethroned">): boolean {
  return kind === "genesis" || (kind === "duel" && dethroned);
}

export function pickRefFields({ key, repo, revision }: Ref): Ref {
  return { key, repo, revision };
}
