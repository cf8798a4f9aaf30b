import { sumBy } from "../base/sum.ts";
import { computeApportionment } from "../ladder/apportion.ts";
import { hashToFraction } from "./chunking.ts";
import { countTextBytes } from "./layout.ts";
import { hashWords, NgramIndex } from "./ngram-index.ts";

export interface TextChunk {
  genre: string;
  text: string;
}

/** Per round, the candidates examined per chunk still required. Run time is proportional to the candidate count. */
const OVERSAMPLING_FACTORS = [2, 6, 20];

/**
 * Samples up to `counts[n]` chunks for each set `n`, stratified by genre size in bytes. A chunk is eligible only if it
 * overlaps no other chunk, so the sets and the remaining chunks are mutually disjoint and no text is discarded.
 */
export function withholdChunks(options: { chunks: TextChunk[]; counts: number[]; minBytes: number; seed: number }): {
  sets: TextChunk[][];
  /** The number of candidates skipped because they overlap another chunk. */
  overlappingCount: number;
} {
  const { chunks, counts, minBytes, seed } = options;
  const genres = [...Map.groupBy(chunks, ({ genre }) => genre).values()];
  const genreBytes = genres.map(countTextBytes);
  const quotas = counts.map((count) => computeApportionment(count, genreBytes));
  const eligible = genres.map((members) =>
    shuffleChunks(
      members.filter(({ text }) => Buffer.byteLength(text) >= minBytes && /\S/.test(text)),
      seed,
    ),
  );
  const requiredCounts = genres.map((_, genre) => sumBy(quotas, (quota) => quota[genre]!));
  const nonOverlapping = genres.map((): TextChunk[] => []);
  let overlappingCount = 0;
  for (const oversampling of OVERSAMPLING_FACTORS) {
    const candidates = eligible.map((members, genre) =>
      members.splice(0, oversampling * Math.max(requiredCounts[genre]! - nonOverlapping[genre]!.length, 0)),
    );
    const overlappingChunks = findOverlappingChunks(candidates.flat(), chunks);
    overlappingCount += overlappingChunks.size;
    for (const [genre, members] of candidates.entries())
      nonOverlapping[genre]!.push(...members.filter((chunk) => !overlappingChunks.has(chunk)));
  }

  const sets = counts.map((): TextChunk[] => []);
  nonOverlapping.forEach((members, genre) => {
    // If a genre has too few chunks, every set's quota is reduced proportionally.
    const requestedCounts = quotas.map((quota) => quota[genre]!);
    const hasEnough = members.length >= requiredCounts[genre]!;
    const allocatedCounts = hasEnough ? requestedCounts : computeApportionment(members.length, requestedCounts);
    for (const [setIndex, count] of allocatedCounts.entries()) sets[setIndex]!.push(...members.splice(0, count));
  });
  return { sets, overlappingCount };
}

function findOverlappingChunks(candidates: TextChunk[], chunks: TextChunk[]): Set<TextChunk> {
  if (!candidates.length) return new Set();
  const indexByChunk = new Map(candidates.map((chunk, index) => [chunk, index]));
  const words = candidates.map(({ text }) => hashWords(text));
  const ngramIndex = new NgramIndex(words);
  for (const chunk of chunks) {
    const candidateIndex = indexByChunk.get(chunk);
    ngramIndex.scan(candidateIndex === undefined ? hashWords(chunk.text) : words[candidateIndex]!, candidateIndex);
  }
  return new Set(candidates.filter((_, index) => ngramIndex.matchCounts[index]));
}

export function shuffleChunks<Item extends TextChunk>(chunks: Item[], seed: number): Item[] {
  return chunks
    .map((chunk, index) => ({ chunk, rank: hashToFraction("order", seed, chunk.genre, index) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ chunk }) => chunk);
}
