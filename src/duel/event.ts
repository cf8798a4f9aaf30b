import type { SeedBlock } from "../ladder/draws.ts";
import { duelId, eventId, type Ref } from "../ladder/ids.ts";
import { toPublicRulebook } from "../ladder/pool/settings.ts";
import type { Rulebook } from "../ladder/terms.ts";
import { SIDES, type Side, type UnitRecord } from "../ladder/units.ts";
import type { EventSide, LadderEvent } from "../records/schemas.ts";
import type { DuelResult } from "./duel.ts";

export interface Contender extends Ref {
  digest: string;
  /** Null outside a ladder. */
  hotkey: string | null;
  block: number | null;
  registration?: string | null;
  provisional?: string | null;
}

/** The parameters that are fixed before a duel is played. */
export interface DuelSpec {
  rulebook: Rulebook;
  /** The ladder's event counter, not a chain height. */
  block: number;
  seed: SeedBlock | null;
  entry: Contender;
  /** Null at genesis. */
  king: Contender | null;
  startedAt: string;
  rulesBlock?: number;
}

export function computeDuelIds({ rulebook, block, entry, king }: DuelSpec) {
  const id = duelId(rulebook.spec_version, entry, king);
  return { duelId: id, eventId: eventId(king ? "duel" : "genesis", block, id) };
}

export function createDuelEvent(
  spec: DuelSpec,
  result: DuelResult,
  benchmark: Record<string, string>,
  finishedAt: string,
): LadderEvent {
  const { rulebook, entry, king } = spec;
  const { kind, units, forfeits, scores, dethroned, verdict } = result;
  const ids = computeDuelIds(spec);
  return {
    event_id: ids.eventId,
    duel_id: ids.duelId,
    kind,
    block: spec.block,
    seed: spec.seed,
    spec_version: rulebook.spec_version,
    runs_per_task: countRunsPerTask(units),
    started_at: spec.startedAt,
    finished_at: finishedAt,
    king: toEventSide(king ?? entry, forfeits.king),
    challenger: king && toEventSide(entry, forfeits.challenger),
    scores,
    dethroned,
    verdict,
    benchmark,
    notes: [
      ...formatForfeitNotes(forfeits),
      ...formatProvisionalNotes({ king: king ?? entry, challenger: king && entry }),
    ],
    units,
    rules: rulebook,
    rules_block: spec.rulesBlock ?? null,
  };
}

export function createVacateEvent(
  rulebook: Rulebook,
  block: number,
  king: Contender,
  reason: string,
  vacatedAt: string,
): LadderEvent {
  return {
    event_id: eventId("vacate", block, king.key),
    duel_id: null,
    kind: "vacate",
    block,
    seed: null,
    spec_version: rulebook.spec_version,
    runs_per_task: null,
    started_at: vacatedAt,
    finished_at: vacatedAt,
    king: toEventSide(king, null),
    challenger: null,
    scores: { king: null, challenger: null },
    dethroned: true,
    verdict: null,
    benchmark: {},
    notes: [reason],
    units: [],
    rules: toPublicRulebook(rulebook),
    rules_block: null,
  };
}

/** The number of units per task, or null if it differs between tasks. */
export function countRunsPerTask(units: UnitRecord[]): number | null {
  const unitCounts = new Set([...Map.groupBy(units, (unit) => unit.task).values()].map((group) => group.length));
  return unitCounts.size === 1 ? [...unitCounts][0]! : null;
}

export function formatForfeitNotes(forfeits: Record<Side, string | null>): string[] {
  return SIDES.filter((side) => forfeits[side] !== null).map((side) => `${side} forfeit: ${forfeits[side]}`);
}

export function formatProvisionalNotes(sides: Record<Side, Pick<Contender, "provisional"> | null>): string[] {
  return SIDES.flatMap((side) => (sides[side]?.provisional ? `${side} provisional: ${sides[side].provisional}` : []));
}

function toEventSide(contender: Contender, forfeit: string | null): EventSide {
  const { key, repo, revision, digest, hotkey, block, registration, provisional } = contender;
  return {
    ...{ key, repo, revision, weights_sha256: digest, refused: forfeit, hotkey, commit_block: block, forfeit },
    ...(registration && { registration }),
    ...(provisional && { provisional }),
  };
}
