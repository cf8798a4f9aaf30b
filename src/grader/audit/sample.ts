import type { GraderConfig } from "../config.ts";
import { type Random, sampleWithoutReplacement } from "../random.ts";
import type { Scores } from "../scoring/responses.ts";
import type { ReferenceModel } from "./reference.ts";

const DEFAULT_POSITION_COUNT = 2000;
const RARITY_EXPONENT = 4;

/** A document and the scores that the entry returned for it. */
export interface Claim extends Scores {
  id: string;
  text: Buffer;
}

export interface Position {
  /** Index into the claims; `tokenIndex` indexes that claim's tokens. */
  claimIndex: number;
  tokenIndex: number;
  isUniform: boolean;
}

/**
 * Samples distinct positions to audit: half uniformly, to measure bias, and half by weight, to detect sparse large
 * falsifications.
 */
export function createPositionSampler(
  claims: Scores[],
  reference: ReferenceModel,
): (random: Random, config: GraderConfig) => Position[] {
  const cumulativeTokenCounts: number[] = [];
  for (const { ids } of claims) cumulativeTokenCounts.push((cumulativeTokenCounts.at(-1) ?? 0) + ids.length);
  const tokenCount = cumulativeTokenCounts.at(-1)!;
  const cumulativeWeights = computeCumulativeWeights(claims, reference, tokenCount);

  return (random, config) => {
    const sampleSize = Math.min(
      config.audit_total_positions ?? Math.max(config.audit_positions, DEFAULT_POSITION_COUNT),
      tokenCount,
    );
    const shuffledPositions = sampleWithoutReplacement(random, tokenCount, sampleSize);
    const uniformCount =
      sampleSize === tokenCount ? sampleSize : Math.max(config.audit_positions, Math.ceil(sampleSize / 2));
    const sampledPositions = new Set(shuffledPositions.slice(0, uniformCount));
    for (let drawIndex = 0; sampledPositions.size < sampleSize && drawIndex < 4 * sampleSize; drawIndex++)
      sampledPositions.add(findUpperBound(cumulativeWeights, random() * cumulativeWeights.at(-1)!));
    // If the weight is concentrated on too few tokens, fill the remainder uniformly.
    for (const position of shuffledPositions) if (sampledPositions.size < sampleSize) sampledPositions.add(position);
    return [...sampledPositions].map((position, rank) => {
      const claimIndex = findUpperBound(cumulativeTokenCounts, position);
      return {
        claimIndex,
        tokenIndex: position - (cumulativeTokenCounts[claimIndex - 1] ?? 0),
        isUniform: rank < uniformCount,
      };
    });
  };
}

/**
 * Half of the weight is proportional to the claimed log-prob's excess over `reference`. An entry can evade that by
 * claiming exactly the reference's value, so the other half goes to rare bytes, where true loss is highest and
 * falsification gains most.
 */
function computeCumulativeWeights(claims: Scores[], reference: ReferenceModel, tokenCount: number): Float64Array {
  const rarity = reference.rarity.map((nats) => nats ** RARITY_EXPONENT);
  const cumulative = new Float64Array(tokenCount);
  const accumulateWeights = (gainScale: number, rarityScale: number) => {
    let [position, totalWeight] = [0, 0];
    for (const { ids, logprobs } of claims) {
      for (let tokenIndex = 0; tokenIndex < ids.length; tokenIndex++) {
        const id = ids[tokenIndex]!;
        totalWeight +=
          gainScale * Math.max(logprobs[tokenIndex]! - reference.logprobs[id]!, 0) + rarityScale * rarity[id]!;
        cumulative[position++] = totalWeight;
      }
    }
    return totalWeight;
  };
  accumulateWeights(1 / (accumulateWeights(1, 0) || 1), 1 / accumulateWeights(0, 1));
  return cumulative;
}

function findUpperBound(sortedValues: ArrayLike<number>, value: number): number {
  let [low, high] = [0, sortedValues.length - 1];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sortedValues[middle]! > value) high = middle;
    else low = middle + 1;
  }
  return low;
}
