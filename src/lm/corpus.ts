import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Random } from "../tensor/random.ts";
import { sumBy } from "./sum.ts";

/** A contiguous span of one corpus file. `genre` is the file name up to its first dot. */
export interface Document {
  genre: string;
  /** Byte offset in the file. */
  start: number;
  bytes: Uint8Array;
}

/** The size range of the task's evaluation documents. */
const DOCUMENT_BYTES = { min: 2048, max: 16384 };
/** Long enough that most of a withheld span is far from the training text of the same book or transcript. */
const WITHHELD_SPAN_BYTES = 1 << 17;
const NEWLINE = 10;

/** Reads each non-hidden file in `directory` as one document, sorted by file name. */
export function readCorpus(directory: string): Document[] {
  const files = readdirSync(directory)
    .filter((name) => !name.startsWith(".") && statSync(join(directory, name)).isFile())
    .sort()
    .map((name) => ({ genre: name.split(".")[0]!, start: 0, bytes: readFileSync(join(directory, name)) }));
  if (countBytes(files) === 0)
    throw new Error(`corpus directory ${directory} contains no text; add a non-empty, non-hidden file`);
  return files;
}

export function countBytes(documents: readonly Document[]): number {
  return sumBy(documents, ({ bytes }) => bytes.length);
}

/**
 * Splits `files` into documents at line boundaries and shuffles them, so any prefix of a split is a uniform sample.
 * About `withheldBytes` go to `withheld`, as evenly spaced contiguous spans, in proportion to each file's size.
 */
export function splitCorpus(
  files: readonly Document[],
  { withheldBytes = 0, seed = 1 } = {},
): { training: Document[]; withheld: Document[] } {
  const random = new Random(seed);
  const withheldFraction = Math.min(withheldBytes / countBytes(files), 0.5);
  const training: Document[] = [];
  const withheld: Document[] = [];
  for (const { genre, bytes } of files) {
    const period = bytes.length / Math.ceil((bytes.length * withheldFraction) / WITHHELD_SPAN_BYTES);
    for (let start = 0; start < bytes.length;) {
      const targetBytes = DOCUMENT_BYTES.min + random.nextInt(DOCUMENT_BYTES.max - DOCUMENT_BYTES.min);
      const end = findSplitOffset(bytes, start + targetBytes);
      const phase = (((start + end) / 2) % period) / period;
      const split = start > 0 && phase >= 1 - withheldFraction ? withheld : training;
      split.push({ genre, start, bytes: bytes.subarray(start, end) });
      start = end;
    }
  }
  return { training: random.shuffle(training), withheld: random.shuffle(withheld) };
}

/** The offset of the next line after `position` or, within a very long line, of the next UTF-8 character boundary. */
function findSplitOffset(bytes: Uint8Array, position: number): number {
  const newlineOffset = bytes.subarray(position, position + DOCUMENT_BYTES.max).indexOf(NEWLINE);
  if (newlineOffset >= 0) return position + newlineOffset + 1;
  if (position + DOCUMENT_BYTES.max >= bytes.length) return bytes.length;
  let offset = position;
  while (offset < position + 3 && bytes[offset]! >> 6 === 0b10) offset++;
  return offset;
}
