// Estimates the probability of dethroning the king, by bootstrap simulation of duels.

import { sum } from "../../base/sum.ts";
import { createSeededRandom, type Random } from "../../grader/random.ts";
import type { Rules } from "../../ladder/competition.ts";
import { MAX_ROUNDS } from "../../ladder/sequential-test.ts";
import { computeStudentQuantile975, estimateWeightedMean } from "../../ladder/statistics.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import { computeMerit, SIDES, type UnitRecord } from "../../ladder/units.ts";
import { decideRound } from "./round-decision.ts";

export interface Odds {
  /** Probability of winning one duel, allowing for that duel's variance and for the sampling error of the lead. */
  chance: number;
  /** The win probability at each bound of the lead's confidence interval. */
  interval: [number, number];
  /** Challenger minus king, in points, with its 95% confidence interval. */
  lead: { points: number; interval: [number, number] };
}

/** One task's units in an arena duel, and the statistics of its observed leads. */
interface Stratum {
  /** The number of units, and their total weight, in the first round of an arena duel. */
  unitCount: number;
  weight: number;
  mean: number;
  variance: number;
  samples: Sample[];
}

/** An observed unit. `adjustedLead` has the stratum's mean, and its variance after Bessel's correction. */
interface Sample {
  lead: number;
  adjustedLead: number;
  weight: number;
}

/** Converts a resampled unit to a simulated lead, in a duel whose true lead differs from the observed one. */
type DrawLead = (sample: Sample, random: Random) => number;

const SIMULATED_DUEL_COUNT = 2000;
const PLACEHOLDER_SEED = { duelId: "spar", entropy: null };

/**
 * `units` must contain at least two distinct non-void units. `rulebook` is the arena's, even if `units` were dealt
 * under another.
 */
export function estimateOdds(rules: Rules, rulebook: Rulebook, units: UnitRecord[]): Odds {
  const strata = createStrata(rules, rulebook, units);
  const totalWeight = sum(strata.map(({ weight }) => weight));
  const shares = strata.map(({ weight }) => weight / totalWeight);
  const mean = sum(strata.map((stratum, index) => shares[index]! * stratum.mean));
  const variance = sum(strata.map((stratum, index) => shares[index]! ** 2 * stratum.variance));
  // Agresti and Min's adjustment for paired binary outcomes: adds half a win and half a loss, so that a few ties do not
  // give a zero-width interval.
  const isBinary = units.every((unit) => SIDES.every((side) => [0, 1].includes(computeMerit(rules, unit, side))));
  const standardError = Math.sqrt(variance + (isBinary ? 1 / units.length ** 2 : 0));
  const halfWidth = computeStudentQuantile975(units.length - strata.length) * standardError;

  const roundSizes = listRoundSizes(rules, rulebook);
  const createLeadSampler = (shift: number): DrawLead =>
    isBinary ? createBinaryLeadSampler(mean, shift) : ({ adjustedLead }) => adjustedLead + shift;
  const estimateWinProbability = (drawShift: (random: Random) => number) => {
    const random = createSeededRandom("spar");
    const outcomes = Array.from({ length: SIMULATED_DUEL_COUNT }, () =>
      simulateDuel(strata, createLeadSampler(drawShift(random)), rulebook, roundSizes, random),
    );
    return outcomes.filter(Boolean).length / SIMULATED_DUEL_COUNT;
  };
  const chance = estimateWinProbability((random) => standardError * sampleStandardNormal(random));
  const [low, high] = [estimateWinProbability(() => -halfWidth), estimateWinProbability(() => halfWidth)];
  return {
    chance,
    interval: [Math.min(low, chance), Math.max(high, chance)],
    lead: { points: 100 * mean, interval: [100 * (mean - halfWidth), 100 * (mean + halfWidth)] },
  };
}

/** Stratifies by task, as a deal does. Uses one stratum if any task has fewer than two observed units. */
function createStrata(rules: Rules, { settings }: Rulebook, units: UnitRecord[]): Stratum[] {
  const deal = rules.deal({ ...PLACEHOLDER_SEED, round: 0 }, settings);
  const weights = rules.weights(deal);
  const unitsByTask = Map.groupBy(units, ({ task }) => task);
  const isStratified = deal.every(({ task }) => (unitsByTask.get(task)?.length ?? 0) >= 2);
  const groups = Map.groupBy(deal.keys(), (index) => (isStratified ? deal[index]!.task : ""));
  return [...groups].map(([task, indices]) => {
    const sampleUnits = isStratified ? unitsByTask.get(task)! : units;
    const [leads, sampleWeights] = [sampleUnits.map((unit) => computeLead(rules, unit)), rules.weights(sampleUnits)];
    const { mean, standardError } = estimateWeightedMean(leads, sampleWeights);
    // Bessel's correction: residuals from the sample mean underestimate the variance.
    const besselFactor = Math.sqrt(sampleUnits.length / (sampleUnits.length - 1));
    return {
      unitCount: indices.length,
      weight: sum(indices.map((index) => weights[index]!)),
      mean,
      variance: standardError! ** 2,
      samples: leads.map((lead, index) => ({
        lead,
        adjustedLead: mean + (lead - mean) * besselFactor,
        weight: sampleWeights[index]!,
      })),
    };
  });
}

export function computeLead(rules: Rules, unit: UnitRecord): number {
  return computeMerit(rules, unit, "challenger") - computeMerit(rules, unit, "king");
}

/**
 * Returns each round's unit count relative to the first round's. The list ends where the deal is exhausted, or else
 * after `MAX_ROUNDS + 1` rounds.
 */
function listRoundSizes(rules: Rules, { settings }: Rulebook): number[] {
  const countUnits = (round: number) => rules.deal({ ...PLACEHOLDER_SEED, round }, settings).length;
  if (countUnits(MAX_ROUNDS) > 0) return Array(MAX_ROUNDS + 1).fill(1);
  const unitCounts = Array.from({ length: MAX_ROUNDS }, (_, round) => countUnits(round)).filter((count) => count > 0);
  return unitCounts.map((count) => count / unitCounts[0]!);
}

/**
 * Adding `shift` to a pass-or-fail lead would select the rule's test for continuous merits. This replaces leads with
 * wins or losses instead, at the probability that moves the expected lead from `mean` to `mean + shift`.
 */
function createBinaryLeadSampler(mean: number, shift: number): DrawLead {
  const replacementLead = Math.sign(shift);
  const probability = shift === 0 ? 0 : Math.abs(shift / (replacementLead - mean));
  return ({ lead }, random) => (random() < probability ? replacementLead : lead);
}

/** Returns whether the challenger wins one simulated duel. */
function simulateDuel(
  strata: Stratum[],
  drawLead: DrawLead,
  rulebook: Rulebook,
  roundSizes: number[],
  random: Random,
): boolean {
  const merits = { king: [] as number[], challenger: [] as number[], weights: [] as number[] };
  for (let roundCount = 1; ; roundCount++) {
    for (const { unitCount, weight, samples } of strata) {
      const length = Math.round(unitCount * roundSizes[roundCount - 1]!);
      const resample = Array.from({ length }, () => samples[Math.floor(random() * samples.length)]!);
      const weightScale = (weight * length) / unitCount / sum(resample.map((sample) => sample.weight));
      for (const sample of resample) {
        // The rule reads only the difference of the merits, and whether all of them are 0 or 1.
        const lead = drawLead(sample, random);
        merits.king.push(Math.max(-lead, 0));
        merits.challenger.push(Math.max(lead, 0));
        merits.weights.push(sample.weight * weightScale);
      }
    }
    const decision = decideRound({ rulebook, merits, roundCount, isExhausted: roundCount === roundSizes.length });
    if (decision !== "continue") return decision === "crown";
  }
}

/** The Box-Muller transform. */
function sampleStandardNormal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}
