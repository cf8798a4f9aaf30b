/** The audit statistics, separate from HTTP so that they can be simulated. All values are in nats. */
import { sumBy } from "../../base/sum.ts";
import { AuditViolation } from "../faults.ts";
import type { Finding } from "../review/index.ts";
import type { Scores } from "../scoring/responses.ts";

const MAX_ABS_LOGSUMEXP = 0.001;
const MAX_LOGPROB_DIFFERENCE = 0.02;
const MAX_MEAN_EXCESS = 0.002;
const MAX_UNCHARGED_BIAS = 1e-4;
/** The number of tokens before a cut that a valid tokeniser may segment differently. */
const RETOKENIZATION_TOLERANCE = 16;

/** One audited token. */
export interface Observation {
  score: number;
  dist: number;
  logsumexp: number;
  isUniform: boolean;
}

/** A probe's scores compared with the original scores of the unchanged prefix. */
export interface ProbeComparison {
  /** The number of tokens entirely inside the prefix; `matchedTokenCount` of them had the same ids. */
  expectedTokenCount: number;
  matchedTokenCount: number;
  maxDifference: number;
}

export function createAuditFinding(passed: boolean, reason: string): Finding {
  return { check: "causal_normalized_scoring", source: "audit", passed, reason, paths: ["serve.sh"] };
}

export function logsumexp(logprobs: number[]): number {
  // An indexed loop instead of `sumBy`: this runs over the whole vocabulary at every audited position.
  let total = 0;
  for (let id = 0; id < logprobs.length; id++) total += Math.exp(logprobs[id]!);
  return Math.log(total);
}

export function checkObservation({ score, dist, logsumexp }: Observation, location: string): void {
  if (!(Math.abs(logsumexp) <= MAX_ABS_LOGSUMEXP))
    throw new AuditViolation(
      "/dist's probabilities must sum to 1",
      `at ${location} they sum to ${Math.exp(logsumexp).toPrecision(6)}`,
    );
  if (!(Math.abs(score - dist) <= MAX_LOGPROB_DIFFERENCE))
    throw new AuditViolation(
      `/score and a fresh server's /dist must agree within ${MAX_LOGPROB_DIFFERENCE} nats`,
      `at ${location} they give ${score.toPrecision(6)} and ${dist.toPrecision(6)}`,
    );
}

export function evaluatePositions(observations: Observation[]) {
  const uniformObservations = observations.filter((observation) => observation.isUniform);
  const computeUniformMean = (getValue: (observation: Observation) => number) =>
    sumBy(uniformObservations, getValue) / uniformObservations.length;
  const computeMaxAbs = (getValue: (observation: Observation) => number) =>
    observations.reduce((maximum, observation) => Math.max(maximum, Math.abs(getValue(observation))), 0);
  const meanExcess = computeUniformMean(({ score, dist }) => score - dist);
  if (meanExcess > MAX_MEAN_EXCESS)
    throw new AuditViolation(
      `/score must not exceed /dist by over ${MAX_MEAN_EXCESS} nats on average`,
      `it does by ${meanExcess.toPrecision(3)}`,
    );
  // The mean gain of the claimed log-probs over the normalised distribution.
  const bias = meanExcess + computeUniformMean(({ logsumexp }) => logsumexp);
  return {
    dist_positions: observations.length,
    uniform_positions: uniformObservations.length,
    max_abs_logsumexp: computeMaxAbs(({ logsumexp }) => logsumexp),
    max_abs_score_minus_dist: computeMaxAbs(({ score, dist }) => score - dist),
    mean_score_minus_dist: meanExcess,
    bias_nats_per_token: bias,
    charged_nats_per_token: bias > MAX_UNCHARGED_BIAS ? bias : 0,
  };
}

/**
 * Compares log-probs over the common prefix of ids. `rule` is the message of the `AuditViolation` thrown on a mismatch.
 */
export function compareScores(
  originalScores: Scores,
  probeScores: Scores,
  expectedTokenCount: number,
  rule: string,
  documentLabel: string,
): ProbeComparison {
  let [matchedTokenCount, maxDifference] = [0, 0];
  for (
    ;
    matchedTokenCount < expectedTokenCount &&
    originalScores.ids[matchedTokenCount] === probeScores.ids[matchedTokenCount];
    matchedTokenCount++
  ) {
    const difference = Math.abs(originalScores.logprobs[matchedTokenCount]! - probeScores.logprobs[matchedTokenCount]!);
    if (difference > MAX_LOGPROB_DIFFERENCE)
      throw new AuditViolation(
        rule,
        `token ${matchedTokenCount} of ${documentLabel} moved by ${difference.toPrecision(3)} nats`,
      );
    maxDifference = Math.max(maxDifference, difference);
  }
  return { expectedTokenCount, matchedTokenCount, maxDifference };
}

export function evaluateComparisons(comparisons: ProbeComparison[]): { positionCount: number; maxDifference: number } {
  const positionCount = sumBy(comparisons, ({ matchedTokenCount }) => matchedTokenCount);
  const requiredCount = sumBy(comparisons, ({ expectedTokenCount }) =>
    Math.max(expectedTokenCount - RETOKENIZATION_TOLERANCE, 0),
  );
  if (positionCount * 2 < requiredCount)
    throw new AuditViolation(
      "/score must spell the same text with the same tokens, or rescoring compares nothing",
      `only ${positionCount} of ${requiredCount} came back`,
    );
  return {
    positionCount,
    maxDifference: comparisons.reduce((maximum, comparison) => Math.max(maximum, comparison.maxDifference), 0),
  };
}

/**
 * The smallest falsified gain, in bits per byte, that the uniform positions alone detect with probability 0.99, however
 * it is distributed. Assumes that no token gains more than log2(`vocabularySize`) bits, the loss of a uniform model.
 */
export function computeDetectableGainBpb(sample: {
  positionCount: number;
  tokenCount: number;
  byteCount: number;
  vocabularySize: number;
}): number {
  const { positionCount, tokenCount, byteCount, vocabularySize } = sample;
  if (positionCount >= tokenCount) return 0;
  const falsifiedTokenCount = Math.ceil(Math.log(0.01) / Math.log1p(-positionCount / tokenCount));
  return (falsifiedTokenCount * Math.log2(vocabularySize) + (tokenCount * MAX_UNCHARGED_BIAS) / Math.LN2) / byteCount;
}
