import { InputError } from "../base/faults.ts";
import type { Rules } from "./competition.ts";
import { decideCrown, meetsMargin } from "./decision/crown-rule.ts";
import { decideFormula1 } from "./decision/formula-1.ts";
import { canSealUnits, summarizeUnits } from "./decision/sealed-units.ts";
import { type Comparison, ROUNDING_TOLERANCE } from "./decision/summary.ts";
import type { DealSeed } from "./draws.ts";
import type { CrownDecision } from "./sequential-test.ts";
import { computeInterval, computeSignTestPValue, estimateWeightedMean } from "./statistics.ts";
import type { Rulebook } from "./terms.ts";
import { computeMerit, countOutcomes, isSealed, type Side, type UnitRecord } from "./units.ts";

export { meetsMargin };

/** Fractions: `average`, and one key for each task. Null where every unit was void. */
export type Scores = { average: number | null } & Record<string, number | null>;

export const VERDICT_REASONS = [
  "margin-met",
  "short-of-margin",
  "unconfirmed",
  "unscored",
  "no-units",
  "genesis",
] as const;

export interface Verdict {
  reason: (typeof VERDICT_REASONS)[number];
  /** Challenger minus king. */
  delta_points: number | null;
  /** The paired 95% interval of `delta_points`. */
  delta_interval: [number, number] | null;
  sign_test_p: number | null;
  void_fraction: number;
  rounds: number;
}

export interface Judgement {
  /** `unsettled` requires another round. A `void` duel is not published. */
  status: "settled" | "unsettled" | "void";
  scores: { king: Scores; challenger: Scores | null };
  dethroned: boolean;
  verdict: Verdict;
}

export interface JudgeInput {
  rules: Rules;
  rulebook: Rulebook;
  kind: "genesis" | "duel";
  seed: Omit<DealSeed, "round">;
  /** Every unit of every round so far. */
  units: UnitRecord[];
}

/**
 * Decides a duel from its published units alone, so that the validator and `verify` share one rule. Sealed units give
 * the same `status`, `dethroned` and `reason` as their originals, with rounded figures and no scores by task.
 */
export function judge(input: JudgeInput): Judgement {
  const { rules, rulebook, kind, units } = input;
  if (isSealed(units) && !canSealUnits(rulebook))
    throw new InputError("`units` are sealed, but the rulebook has no `formula` key");
  const summary = summarizeUnits(input);
  const getScores = (side: Side) => (isSealed(units) ? { average: summary[side] } : computeScores(rules, units, side));
  const scores = { king: getScores("king"), challenger: kind === "duel" ? getScores("challenger") : null };
  const voidCount = countOutcomes(units).void;
  const roundCount = (units.at(-1)?.round ?? 0) + 1;
  const status = isMaxVoidExceeded(voidCount, units.length, rulebook.max_void) ? "void" : "settled";
  const nullPairedStatistics = { delta_points: null, delta_interval: null, sign_test_p: null };
  const commonFields = { void_fraction: voidCount / Math.max(units.length, 1), rounds: roundCount };
  const { comparison } = summary;
  if (comparison === null) {
    const reason = kind === "genesis" ? "genesis" : units.length ? "unscored" : "no-units";
    return { status, scores, dethroned: false, verdict: { reason, ...nullPairedStatistics, ...commonFields } };
  }

  const { decision, isMarginMet } = applyFormula(input, comparison, roundCount);
  const { mean, interval } = estimateLead(input, comparison);
  const dethroned = decision === "crown";
  return {
    status: status === "settled" && decision === "continue" ? "unsettled" : status,
    scores,
    dethroned,
    verdict: {
      reason: dethroned ? "margin-met" : isMarginMet ? "unconfirmed" : "short-of-margin",
      delta_points: 100 * mean,
      delta_interval: interval && [100 * interval[0], 100 * interval[1]],
      sign_test_p: computeSignTestPValue(comparison.wins, comparison.losses),
      ...commonFields,
    },
  };
}

function applyFormula(
  input: JudgeInput,
  comparison: Comparison,
  roundCount: number,
): { decision: CrownDecision; isMarginMet: boolean } {
  const { rules, rulebook, seed } = input;
  const { rule, margin } = rulebook;
  const isExhausted = rule === "confirm" && rules.deal({ ...seed, round: roundCount }, rulebook.settings).length === 0;
  if (rulebook.formula !== undefined) {
    const decision = decideCrown({ comparison, rule, margin, roundCount, isExhausted });
    return { decision, isMarginMet: meetsMargin(comparison.lead, margin) };
  }
  return decideFormula1({ rule, margin, ...listLeads(input), roundCount, isExhausted });
}

function estimateLead(input: JudgeInput, { lead, standard_error: standardError, count }: Comparison) {
  if (isSealed(input.units))
    return { mean: lead, interval: standardError === null ? null : computeInterval(lead, standardError, count) };
  const { leads, weights } = listLeads(input);
  return estimateWeightedMean(leads, weights);
}

function listLeads({ rules, units }: JudgeInput) {
  const countedUnits = units.filter((unit) => !unit.void);
  const leads = countedUnits.map((unit) => computeMerit(rules, unit, "challenger") - computeMerit(rules, unit, "king"));
  return { leads, weights: rules.weights(countedUnits) };
}

export function isMaxVoidExceeded(voidCount: number, unitCount: number, maxVoid: number): boolean {
  return voidCount > unitCount * maxVoid + ROUNDING_TOLERANCE;
}

export function computeScores(rules: Rules, units: UnitRecord[], side: Side): Scores {
  const unitsByTask = [...Map.groupBy(units, (unit) => unit.task)];
  const computeMean = (group: UnitRecord[]) => estimateScore(rules, group, side)?.mean ?? null;
  return {
    ...Object.fromEntries(unitsByTask.map(([task, group]) => [task, computeMean(group)])),
    average: computeMean(units),
  };
}

/** One side's score with its interval. Undefined if every unit is void. */
export function estimateScore(rules: Rules, units: UnitRecord[], side: Side) {
  const countedUnits = units.filter((unit) => !unit.void);
  if (countedUnits.length === 0) return undefined;
  const merits = countedUnits.map((unit) => computeMerit(rules, unit, side));
  return estimateWeightedMean(merits, rules.weights(countedUnits));
}
