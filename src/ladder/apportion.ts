import { sum } from "../base/sum.ts";

/** Divides `itemCount` in proportion to `weights` by the largest remainder method. Ties go to the lower index. */
export function computeApportionment(itemCount: number, weights: number[]): number[] {
  const totalWeight = sum(weights);
  const counts = weights.map((weight) => Math.floor((itemCount * weight) / totalWeight));
  const remainders = weights.map((weight) => (itemCount * weight) % totalWeight);
  const unassignedCount = itemCount - sum(counts);
  const indicesByRemainder = [...weights.keys()].sort((a, b) => remainders[b]! - remainders[a]!);
  for (const index of indicesByRemainder.slice(0, unassignedCount)) counts[index]!++;
  return counts;
}
