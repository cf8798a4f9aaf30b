import { createCipheriv, hash, randomBytes } from "node:crypto";

/** Returns a uniform sample from [0, 1). */
export type Random = () => number;

const DRAW_BYTES = 6;

/** Returns 64 random bits in decimal, the original grader's format. */
export function createRandomSeed(): string {
  return randomBytes(8).readBigUInt64BE().toString();
}

/** Uses an AES-CTR key stream, so that a server cannot predict later samples from earlier ones. */
export function createSeededRandom(seed: string): Random {
  const cipher = createCipheriv("aes-256-ctr", hash("sha256", seed, "buffer"), Buffer.alloc(16));
  let [keyStream, offset] = [Buffer.alloc(0), 0];
  return () => {
    if (offset === keyStream.length) [keyStream, offset] = [cipher.update(Buffer.alloc(DRAW_BYTES * 1024)), 0];
    offset += DRAW_BYTES;
    return keyStream.readUIntBE(offset - DRAW_BYTES, DRAW_BYTES) / 256 ** DRAW_BYTES;
  };
}

/** Returns up to `sampleSize` distinct integers in [0, `populationSize`), by a partial Fisher-Yates shuffle. */
export function sampleWithoutReplacement(
  random: Random,
  populationSize: number,
  sampleSize = populationSize,
): number[] {
  const swappedValues = new Map<number, number>();
  return Array.from({ length: Math.min(sampleSize, populationSize) }, (_, index) => {
    const swapIndex = index + Math.floor(random() * (populationSize - index));
    const value = swappedValues.get(swapIndex) ?? swapIndex;
    swappedValues.set(swapIndex, swappedValues.get(index) ?? index);
    return value;
  });
}
