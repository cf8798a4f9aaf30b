import type { Document } from "../corpus.ts";

/** Tokens 0 to 255 are the bytes. 0xff never occurs in UTF-8, so it serves as the start-of-document token. */
export const START_TOKEN = 0xff;

/** Merges are trained on a sample of this size; a larger one barely changes them. */
const SAMPLE_BYTES = 12_000_000;

export interface Merge {
  /** The merged tokens, packed by `packPair`. Merge n creates token 256 + n. */
  pair: number;
  /** The new token's bytes, as a Latin-1 string. */
  tokenString: string;
}

export const packPair = (left: number, right: number) => left * 0x8000 + right;

export const createByteTokenStrings = () => Array.from({ length: 256 }, (_, byte) => String.fromCharCode(byte));

export function splitWords(bytes: Uint8Array, pattern: RegExp): string[] {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString().match(pattern) ?? [];
}

/** Replaces each occurrence of `pair` with `mergedToken`, from left to right. */
export function applyMerge(tokens: readonly number[], pair: number, mergedToken: number): number[] {
  const result: number[] = [];
  for (let index = 0; index < tokens.length; index++) {
    const isMatch = index + 1 < tokens.length && packPair(tokens[index]!, tokens[index + 1]!) === pair;
    result.push(isMatch ? mergedToken : tokens[index]!);
    if (isMatch) index++;
  }
  return result;
}

/** Byte-pair encoding: merges the most frequent pair within the matches of `pattern`, until no pair occurs twice. */
export function* trainMerges(documents: readonly Document[], pattern: RegExp): Generator<Merge> {
  const words = [...countWords(documents, pattern)].map(([word, count]) => ({ tokens: [...Buffer.from(word)], count }));
  type Word = (typeof words)[number];
  type PairStats = { pair: number; count: number; words: Word[] };
  const statsByPair = new Map<number, PairStats>();
  const tokenStrings = createByteTokenStrings();
  // `candidates` contains the pairs whose count has reached `threshold`, which halves when none of them still meets it.
  let threshold = 2 ** 24;
  let candidates: PairStats[] = [];

  const updatePairCounts = (word: Word, sign: number) => {
    for (let index = 1; index < word.tokens.length; index++) {
      const pair = packPair(word.tokens[index - 1]!, word.tokens[index]!);
      let stats = statsByPair.get(pair);
      if (!stats) {
        stats = { pair, count: 0, words: [] };
        statsByPair.set(pair, stats);
      }
      const isNew =
        tokenStrings.length === 256 ||
        word.tokens[index - 1] === tokenStrings.length - 1 ||
        word.tokens[index] === tokenStrings.length - 1;
      if (sign > 0 && isNew && stats.words.at(-1) !== word) stats.words.push(word);
      if (sign > 0 && isNew && stats.count < threshold && stats.count + word.count >= threshold) candidates.push(stats);
      stats.count += sign * word.count;
    }
  };
  for (const word of words) updatePairCounts(word, 1);

  while (threshold >= 2) {
    let best: PairStats | undefined;
    for (const stats of candidates) if (stats.count >= (best?.count ?? threshold)) best = stats;
    if (!best) {
      threshold /= 2;
      candidates = [...statsByPair.values()].filter((stats) => stats.count >= threshold);
      continue;
    }
    const { pair } = best;
    tokenStrings.push(tokenStrings[pair >> 15]! + tokenStrings[pair & 0x7fff]!);
    for (const word of best.words) {
      updatePairCounts(word, -1);
      word.tokens = applyMerge(word.tokens, pair, tokenStrings.length - 1);
      updatePairCounts(word, 1);
    }
    yield { pair, tokenString: tokenStrings.at(-1)! };
  }
}

function countWords(documents: readonly Document[], pattern: RegExp): Map<string, number> {
  const counts = new Map<string, number>();
  let sampledBytes = 0;
  for (const { bytes } of documents) {
    for (const word of splitWords(bytes, pattern)) counts.set(word, (counts.get(word) ?? 0) + 1);
    sampledBytes += bytes.length;
    if (sampledBytes > SAMPLE_BYTES) break;
  }
  return counts;
}
