import type { ChainWeights } from "./chain.ts";

const MAX_WEIGHT = 65_535;

/**
 * Rounds as the Bittensor SDK does: converts to float32, divides by the maximum, multiplies by 65,535, rounds half to
 * even and omits zeros.
 */
export function toChainWeights(shares: ReadonlyMap<number, number>): ChainWeights {
  const float32Shares = [...shares].map(([uid, share]) => [uid, Math.fround(share)] as const).sort(([a], [b]) => a - b);
  const maxShare = Math.max(...float32Shares.map(([, share]) => share));
  if (!(maxShare > 0 && maxShare < Infinity) || float32Shares.some(([, share]) => share < 0))
    throw new RangeError("shares must be finite and non-negative, and at least one must be positive");
  const weights = float32Shares.map(([uid, share]) => [uid, roundHalfToEven((share / maxShare) * MAX_WEIGHT)] as const);
  return new Map(weights.filter(([, weight]) => weight > 0));
}

/** When comparing with stored weights, pass reassigned UIDs as `ignoredUids`: the chain zeroes their weights. */
export function isSameWeights(a: ChainWeights, b: ChainWeights, ignoredUids: readonly number[] = []): boolean {
  return [...a.keys(), ...b.keys()].every((uid) => ignoredUids.includes(uid) || a.get(uid) === b.get(uid));
}

function roundHalfToEven(value: number): number {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}
