import { isVoid, type Unit } from "../ladder/competition.ts";
import type { DealSeed } from "../ladder/draws.ts";
import {
  createUnitRecord,
  findUnitVoidReason,
  type PlayedUnit,
  SIDES,
  type Side,
  type UnitRecord,
} from "../ladder/units.ts";
import { type Judgement, judge } from "../ladder/verdict.ts";
import { type RunnerOptions, UnitRunner } from "./runner.ts";

export interface DuelOptions extends RunnerOptions {
  seed: Omit<DealSeed, "round">;
  /** At genesis the entry plays alone, as `king`. */
  artifacts: { king: string; challenger?: string };
}

export interface DuelResult extends Judgement {
  kind: "genesis" | "duel";
  units: UnitRecord[];
  forfeits: Record<Side, string | null>;
  /** The rulebook's `max_void`. */
  maxVoid: number;
}

/** Each round deals and prepares the units, plays the king and then the challenger, and calls `judge`. */
export async function playDuel(options: DuelOptions): Promise<DuelResult> {
  const { competition, rulebook, seed, artifacts } = options;
  const { rules } = competition;
  const kind = artifacts.challenger === undefined ? "genesis" : "duel";
  const runner = new UnitRunner(options);
  const playedUnits: PlayedUnit[] = [];
  const countVoids = () => playedUnits.filter((unit) => findUnitVoidReason(unit) !== null).length;
  const getForfeits = () => ({
    king: runner.getForfeitReason("king"),
    challenger: runner.getForfeitReason("challenger"),
  });

  for (let round = 0; ; round++) {
    const forfeitsBefore = JSON.stringify(getForfeits());
    const dealtUnits = rules.deal({ ...seed, round }, rulebook.settings);
    const unitCount = playedUnits.length + dealtUnits.length;
    const preparedUnits = await runner.prepare(dealtUnits, { voidCount: countVoids(), unitCount });
    const roundUnits: PlayedUnit[] = dealtUnits.map((unit, index) => ({
      round,
      dealtUnit: unit,
      preparedUnit: preparedUnits[index]!,
    }));
    playedUnits.push(...roundUnits);
    for (const side of SIDES) {
      const artifact = artifacts[side];
      if (artifact === undefined) continue;
      const playableUnits = roundUnits.filter((unit) => findUnitVoidReason(unit) === null);
      const units = playableUnits.map((unit) => unit.preparedUnit).filter((unit): unit is Unit => !isVoid(unit));
      const outcomes = await runner.play(side, artifact, units, { voidCount: countVoids(), unitCount });
      for (const [index, unit] of playableUnits.entries()) unit[side] = outcomes[index];
    }
    // A forfeit also fails the units of earlier rounds, so the duel is recomputed from the journal.
    if (round > 0 && JSON.stringify(getForfeits()) !== forfeitsBefore) return playDuel(options);

    const units = playedUnits.map((unit) => createUnitRecord(rules, unit));
    const judgement = judge({ rules, rulebook, kind, seed, units });
    if (judgement.status !== "unsettled")
      return { ...judgement, kind, units, forfeits: getForfeits(), maxVoid: rulebook.max_void };
  }
}

export function getVoidReason({ units, maxVoid }: DuelResult): string {
  const voidUnits = units.filter((unit) => unit.void);
  return `${voidUnits.length} of ${units.length} units are void, exceeding max_void = ${maxVoid}; first void_reason: ${voidUnits[0]?.void_reason}`;
}
