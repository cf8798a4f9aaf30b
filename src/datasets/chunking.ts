import { hash } from "node:crypto";

export interface SizeRange {
  minBytes: number;
  maxBytes: number;
}

/** The official validation documents' target sizes. */
export const OFFICIAL_SIZES: SizeRange = { minBytes: 2048, maxBytes: 16_384 };

/** A pseudorandom number in [0, 1) determined by `labels`. */
export function hashToFraction(...labels: (string | number)[]): number {
  return hash("sha256", labels.join("|"), "buffer").readUInt32BE(0) / 2 ** 32;
}

/**
 * Splits `text` into chunks of pseudorandom size whose concatenation is `text`. Splits after a newline if possible,
 * otherwise after a space, otherwise at a character boundary.
 */
export function splitIntoChunks(text: string, { minBytes, maxBytes }: SizeRange, seed: string): string[] {
  const chunks: string[] = [];
  for (let remainingBytes = Buffer.from(text); remainingBytes.length;) {
    const targetBytes = Math.floor(minBytes + (maxBytes - minBytes) * hashToFraction(seed, chunks.length));
    const end =
      remainingBytes.length <= targetBytes
        ? remainingBytes.length
        : findSplitOffset(remainingBytes.subarray(0, maxBytes + 1), targetBytes, minBytes);
    chunks.push(remainingBytes.toString("utf8", 0, end));
    remainingBytes = remainingBytes.subarray(end);
  }
  return chunks;
}

function findSplitOffset(bytes: Buffer, targetBytes: number, minBytes: number): number {
  for (const separator of ["\n", " "]) {
    const previousBoundary = bytes.lastIndexOf(separator, targetBytes - 1) + 1;
    if (previousBoundary >= minBytes) return previousBoundary;
    const nextBoundary = bytes.indexOf(separator, targetBytes) + 1;
    if (nextBoundary && nextBoundary < bytes.length) return nextBoundary;
  }
  let end = targetBytes;
  while (bytes[end]! >> 6 === 0b10) end--;
  return end;
}
