import { z } from "zod";
import { type Estimate, estimateWeightedMean } from "../statistics.ts";

/** Merits are fractions, so one step is 0.001 point. */
const STEPS_PER_MERIT = 100_000;
export const ROUNDING_TOLERANCE = 1e-9;
const MAX_T_STATISTIC = 100;
const STEPS_PER_T = 100;
const GAIN_CAP_QUANTILE = 0.8;

const count = z.int().min(0);

const comparisonSchema = z.strictObject({
  /** The number of units that are not void. */
  count: count.min(1),
  wins: count,
  losses: count,
  /** Whether every merit of both sides is 0 or 1. */
  binary: z.boolean(),
  /** The weighted mean of the challenger's merit minus the king's. Rounded down unless `binary`. */
  lead: z.number(),
  /** The standard error of `lead`, rounded up. Null for one unit. */
  standard_error: z.number().min(0).nullable(),
  /** √Σ(weight × lead)² / Σ weight, rounded up: the standard deviation of `lead` if each unit's sign were random. */
  null_error: z.number().min(0),
  /** The larger of the t statistics with and without the largest leads capped, rounded down. Null if `binary`. */
  t_statistic: z.number().min(0).max(MAX_T_STATISTIC).nullable(),
});

/** All that a verdict needs from the outcomes, at any margin. A score is null if that side has no counted unit. */
export const duelSummarySchema = z.strictObject({
  king: z.number().nullable(),
  challenger: z.number().nullable(),
  comparison: comparisonSchema.nullable(),
});

export type Comparison = z.output<typeof comparisonSchema>;
export type DuelSummary = z.output<typeof duelSummarySchema>;

/** Parallel arrays, with one element for each unit that is not void. */
export interface Merits {
  king: number[];
  /** Null at genesis. */
  challenger: number[] | null;
  weights: number[];
}

export function summarizeMerits({ king, challenger, weights }: Merits): DuelSummary {
  if (weights.length === 0) return { king: null, challenger: null, comparison: null };
  const computeScore = (merits: number[]) => quantizeMerit(estimateWeightedMean(merits, weights).mean, Math.round);
  return {
    king: computeScore(king),
    challenger: challenger && computeScore(challenger),
    comparison: challenger && compareMerits(king, challenger, weights),
  };
}

/** Rounding never favours the challenger, so it cannot raise the false positive rate. Requires at least one unit. */
export function compareMerits(king: number[], challenger: number[], weights: number[]): Comparison {
  const leads = challenger.map((merit, index) => merit - king[index]!);
  const estimate = estimateWeightedMean(leads, weights);
  const { mean, standardError } = estimate;
  let [wins, losses, sumOfSquares, totalWeight] = [0, 0, 0, 0];
  for (let index = 0; index < leads.length; index++) {
    const lead = leads[index]!;
    if (lead > 0) wins++;
    if (lead < 0) losses++;
    sumOfSquares += (lead * weights[index]!) ** 2;
    totalWeight += weights[index]!;
  }
  const binary = king.every(isBinary) && challenger.every(isBinary);
  return {
    count: leads.length,
    wins,
    losses,
    binary,
    lead: binary ? mean : quantizeMerit(mean + ROUNDING_TOLERANCE, Math.floor),
    standard_error: standardError === null ? null : quantizeMerit(standardError, Math.ceil),
    null_error: quantizeMerit(Math.sqrt(sumOfSquares) / totalWeight, Math.ceil),
    t_statistic: binary
      ? null
      : Math.max(roundTStatistic(estimate), roundTStatistic(estimateCappedMean(leads, weights))),
  };
}

/** A few very large gains, such as units that the king failed, inflate the variance enough to mask a clear lead. */
function estimateCappedMean(leads: number[], weights: number[]): Estimate {
  const maxLead = Float64Array.from(leads).sort()[Math.floor(GAIN_CAP_QUANTILE * (leads.length - 1))]!;
  return estimateWeightedMean(
    leads.map((lead) => Math.min(lead, maxLead)),
    weights,
  );
}

function roundTStatistic({ mean, standardError }: Estimate): number {
  if (mean <= 0 || standardError === null) return 0;
  return Math.floor(Math.min(mean / standardError, MAX_T_STATISTIC) * STEPS_PER_T) / STEPS_PER_T;
}

interface CapacityInput {
  maxUnitCount: number;
  /** The highest possible merit minus the lowest. */
  meritRange: number;
  maxRoundCount: number;
}

/** An upper bound on log2 of the number of distinct summaries and round counts, for continuous merits. */
export function computeSummaryCapacityBits({ maxUnitCount, meritRange, maxRoundCount }: CapacityInput): number {
  const stepCount = meritRange * STEPS_PER_MERIT + 2;
  const valueCounts = {
    king: stepCount,
    challenger: stepCount,
    count: maxUnitCount,
    wins: maxUnitCount + 1,
    losses: maxUnitCount + 1,
    binary: 2,
    lead: 2 * stepCount,
    standard_error: 2 * stepCount,
    null_error: stepCount,
    t_statistic: MAX_T_STATISTIC * STEPS_PER_T + 1,
    rounds: maxRoundCount,
  } satisfies Record<keyof Comparison | "king" | "challenger" | "rounds", number>;
  return Math.log2(Object.values(valueCounts).reduce((product, valueCount) => product * valueCount));
}

function isBinary(merit: number): boolean {
  return merit === 0 || merit === 1;
}

function quantizeMerit(value: number, round: (value: number) => number): number {
  // Adding 0 converts -0, which JSON does not preserve.
  return round(value * STEPS_PER_MERIT) / STEPS_PER_MERIT + 0;
}
