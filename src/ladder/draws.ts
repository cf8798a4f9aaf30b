import { computeSha256 } from "../base/hash.ts";

/** A finalized block, later than the challenger's commitment. */
export interface SeedBlock {
  block: number;
  /** `0x` and 64 lowercase hex digits. */
  hash: string;
}

export interface DealSeed {
  duelId: string;
  /** Null for an unseeded duel, whose units follow from its id alone. */
  entropy: SeedBlock | null;
  /** 0-based. Only the `confirm` rule deals more than one round. */
  round: number;
}

/**
 * Returns a function that draws a uniform integer in [0, `bound`). Draw `n` is the first 8 bytes of
 * SHA-256("<domain>|<duel id>|<entropy>|<stream>|<n>"), with rejection sampling to avoid modulo bias.
 */
export function createDrawStream(
  domain: string,
  seed: Omit<DealSeed, "round">,
  stream: string,
): (bound: number) => number {
  const entropy = seed.entropy ? [`${seed.entropy.block}:${seed.entropy.hash}`] : [];
  const prefix = [domain, seed.duelId, ...entropy, stream].join("|");
  let drawIndex = 0;
  return (bound) => {
    const modulus = BigInt(bound);
    const limit = 2n ** 64n - (2n ** 64n % modulus);
    for (;;) {
      const draw = BigInt(`0x${computeSha256(`${prefix}|${drawIndex++}`).slice(0, 16)}`);
      if (draw < limit) return Number(draw % modulus);
    }
  };
}

/** Parses `BLOCK:0xHASH`. */
export function parseEntropy(text: string): SeedBlock | undefined {
  const match = /^(\d{1,15}):(0x[0-9a-f]{64})$/.exec(text.toLowerCase());
  return match ? { block: Number(match[1]), hash: match[2]! } : undefined;
}
