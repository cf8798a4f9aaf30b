import { createReadStream } from "node:fs";
import { readCorpus } from "./corpus.ts";
import { hashWords, NGRAM_LENGTH, NgramIndex } from "./ngram-index.ts";

export interface Overlap {
  id: string;
  /** The corpus files that contain the first match of one of the document's n-grams. */
  files: string[];
  /** The fraction of the document's distinct 13-grams that occur in the corpus, in (0, 1]. */
  share: number;
}

const MAX_LISTED_OVERLAPS = 10;

/** Finds the documents that share a 13-gram with the corpus. The result contains no text, so it cannot leak a pool. */
export async function findOverlaps(options: {
  corpus: string;
  documents: { id: string; text: string }[];
}): Promise<Overlap[]> {
  const { corpus, documents } = options;
  const ngramIndex = new NgramIndex(documents.map(({ text }) => hashWords(text)));
  const files = documents.map((): string[] => []);
  for (const { name, path } of await readCorpus(corpus)) {
    const previousCounts = ngramIndex.matchCounts.slice();
    for await (const words of streamWordHashes(path)) ngramIndex.scan(words);
    for (const [documentIndex, matchCount] of ngramIndex.matchCounts.entries())
      if (matchCount > previousCounts[documentIndex]!) files[documentIndex]!.push(name);
  }
  return documents
    .map(({ id }, documentIndex) => ({
      id,
      files: files[documentIndex]!,
      share: ngramIndex.matchCounts[documentIndex]! / ngramIndex.ngramCounts[documentIndex]!,
    }))
    .filter(({ files }) => files.length);
}

/** Formats an operator warning that lists the largest overlaps. */
export function describeOverlaps(overlaps: Overlap[]): string {
  const largestOverlaps = overlaps.toSorted((a, b) => b.share - a.share).slice(0, MAX_LISTED_OVERLAPS);
  return [
    `${overlaps.length} of the documents overlap the corpus, which rewards memorisation. Remove them, or use \`tiltyard data split\`:`,
    ...largestOverlaps.map(({ id, share, files }) => `  ${id}: ${(100 * share).toFixed(1)}% is in ${files.join(", ")}`),
  ].join("\n");
}

/** Yields a file's word hashes in blocks that overlap by `NGRAM_LENGTH - 1` words, so that no n-gram is split. */
async function* streamWordHashes(path: string): AsyncGenerator<Int32Array> {
  let previousTail = new Int32Array(0);
  const hashWithTail = (text: string) => {
    const newWords = hashWords(text);
    const words = new Int32Array(previousTail.length + newWords.length);
    words.set(previousTail);
    words.set(newWords, previousTail.length);
    previousTail = words.slice(1 - NGRAM_LENGTH);
    return words;
  };
  let pendingText = "";
  for await (const chunk of createReadStream(path, { encoding: "utf8", highWaterMark: 1 << 18 })) {
    const end = Math.max(chunk.lastIndexOf("\n"), chunk.lastIndexOf(" ")) + 1;
    if (end) yield hashWithTail(pendingText + chunk.slice(0, end));
    pendingText = end ? chunk.slice(end) : pendingText + chunk;
  }
  yield hashWithTail(pendingText);
}
