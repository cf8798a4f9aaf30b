import { sum } from "../base/sum.ts";

export interface Estimate {
  mean: number;
  /** Null with fewer than two values. */
  standardError: number | null;
  /** 95%, by Student's t. */
  interval: [number, number] | null;
}

/**
 * The weighted mean of independent values; pass per-unit differences for a paired interval. The standard error is that
 * of a ratio estimator, so it is valid when the weights, such as document sizes, are also random.
 */
export function estimateWeightedMean(values: number[], weights: number[]): Estimate {
  const count = values.length;
  const totalWeight = sum(weights);
  const mean = sum(values.map((value, index) => value * weights[index]!)) / totalWeight;
  if (count < 2) return { mean, standardError: null, interval: null };
  const sumOfSquares = sum(values.map((value, index) => ((value - mean) * weights[index]!) ** 2));
  const standardError = Math.sqrt((sumOfSquares * count) / (count - 1)) / totalWeight;
  return { mean, standardError, interval: computeInterval(mean, standardError, count) };
}

/** The 95% interval of a mean of `count` values, by Student's t. */
export function computeInterval(mean: number, standardError: number, count: number): [number, number] {
  const halfWidth = computeStudentQuantile975(count - 1) * standardError;
  return [mean - halfWidth, mean + halfWidth];
}

/** Exact and one-sided: the probability of at least `winCount` wins between equal players. */
export function computeSignTestPValue(winCount: number, lossCount: number): number {
  const trialCount = winCount + lossCount;
  // Computed in log space, since 2^-trialCount underflows in long duels.
  let logProbability = -trialCount * Math.LN2;
  let tailProbability = 0;
  for (let successIndex = 0; successIndex <= lossCount; successIndex++) {
    tailProbability += Math.exp(logProbability);
    logProbability += Math.log((trialCount - successIndex) / (successIndex + 1));
  }
  return Math.min(tailProbability, 1);
}

export function computeStudentQuantile975(degreesOfFreedom: number): number {
  // For five or more degrees of freedom, the Cornish-Fisher expansion is accurate to 0.002.
  const tableValue = [12.7062, 4.3027, 3.1824, 2.7764][degreesOfFreedom - 1];
  return (
    tableValue ??
    1.959964 +
      2.372272 / degreesOfFreedom +
      2.822499 / degreesOfFreedom ** 2 +
      2.55585 / degreesOfFreedom ** 3 +
      1.589534 / degreesOfFreedom ** 4
  );
}
