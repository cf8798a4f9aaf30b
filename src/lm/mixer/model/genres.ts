import type { Document } from "../../corpus.ts";

/** Genre indices are taken modulo this count, so additional genres share statistics. */
export const GENRE_COUNT = 8;
const BIGRAM_BUCKET_COUNT = 4096;
const SAMPLE_BYTES = 200_000;

/** The offset in `genreCosts` of the row for the hashed bigram (`previous`, `byte`). */
export const getBigramOffset = (previous: number, byte: number) =>
  ((previous * 61 + byte) & (BIGRAM_BUCKET_COUNT - 1)) * GENRE_COUNT;

/** Each byte bigram's negative log-probability per genre, in 1/16 nat. One or two lines suffice to classify a text. */
export function computeGenreCosts(documents: readonly Document[]): Int32Array {
  const names = [...new Set(documents.map(({ genre }) => genre))].sort();
  const counts = new Float64Array(BIGRAM_BUCKET_COUNT * GENRE_COUNT);
  const totals = new Float64Array(GENRE_COUNT);
  for (const { genre, bytes } of documents) {
    const column = names.indexOf(genre) % GENRE_COUNT;
    if (totals[column]! > SAMPLE_BYTES) continue;
    for (let index = 1; index < bytes.length; index++)
      counts[getBigramOffset(bytes[index - 1]!, bytes[index]!) + column]!++;
    totals[column]! += bytes.length;
  }
  return Int32Array.from(counts, (count, index) => {
    const total = totals[index % GENRE_COUNT]!;
    return total ? -16 * Math.log(count / total + 1e-5) : 255;
  });
}
