import type { Document } from "../corpus.ts";
import { applyMerge, type Merge, packPair, splitWords, trainMerges } from "../transformer/bpe.ts";

/** GPT-2's pre-tokenisation: contractions; letters, digits or punctuation after an optional space; whitespace. */
const PRETOKENIZER_PATTERN =
  /'(?:[stmd]|re|ve|ll)| ?\p{L}{1,64}| ?\p{N}{1,64}| ?[^\s\p{L}\p{N}]{1,64}|\s{1,64}(?!\S)|\s/gu;

export function trainTokenizer(documents: readonly Document[], vocabularySize: number): Merge[] {
  return [...trainMerges(documents, PRETOKENIZER_PATTERN).take(vocabularySize - 256)];
}

export function createEncoder(
  merges: readonly Merge[],
): (text: Uint8Array, wordCache?: Map<string, number[]>) => number[] {
  const ranks = new Map(merges.map(({ pair }, rank) => [pair, rank]));
  const encodeWord = (word: string) => {
    for (let tokens = [...Buffer.from(word)]; ;) {
      const rank = Math.min(
        ...tokens.slice(1).map((right, index) => ranks.get(packPair(tokens[index]!, right)) ?? merges.length),
      );
      if (rank >= merges.length) return tokens;
      tokens = applyMerge(tokens, merges[rank]!.pair, 256 + rank);
    }
  };
  return (text, wordCache = new Map()) => {
    const tokens: number[] = [];
    for (const word of splitWords(text, PRETOKENIZER_PATTERN)) {
      if (!wordCache.has(word)) wordCache.set(word, encodeWord(word));
      tokens.push(...wordCache.get(word)!);
    }
    return tokens;
  };
}
