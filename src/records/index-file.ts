import { appendFile, readdir, truncate } from "node:fs/promises";
import { join } from "node:path";
import { durableWriteChannel, flushToDisk } from "../base/files/atomic.ts";
import { computeSha256 } from "../base/hash.ts";
import { sumBy } from "../base/sum.ts";
import { formatCanonicalJson } from "./json.ts";
import { EVENTS_PER_INDEX_FILE, getIndexFileNumber, getIndexPath } from "./layout.ts";
import { CorruptRecordError, parseRecord, readStore } from "./reader.ts";
import { type IndexLine, indexLineSchema } from "./schemas.ts";

/** An index line and its SHA-256, which the next line stores in `previous`. */
export interface HashedIndexLine {
  line: IndexLine;
  hash: string;
}

/** Completes or truncates an interrupted append, and returns the last line. Reads only the last index file. */
export async function recoverIndex(directory: string): Promise<HashedIndexLine | null> {
  const fileNumbers = (await readdir(directory)).map((name) => Number(/^index-(\d+)\.jsonl$/.exec(name)?.[1] ?? -1));
  const lastFileNumber = Math.max(-1, ...fileNumbers);
  if (lastFileNumber < 0) return null;
  const { lines, torn: partialLine } = (await readStore(directory).index(lastFileNumber))!;
  const path = join(directory, getIndexPath(lastFileNumber));
  if (isCanonical(partialLine)) {
    await appendFile(path, "\n", { flush: true });
    lines.push(partialLine);
  } else if (partialLine) {
    await truncate(
      path,
      sumBy(lines, (line) => Buffer.byteLength(line) + 1),
    );
  }
  const seq = lastFileNumber * EVENTS_PER_INDEX_FILE + lines.length;
  return seq ? readIndexLine(directory, seq) : null;
}

export async function readIndexLine(directory: string, seq: number): Promise<HashedIndexLine> {
  const rowIndex = (seq - 1) % EVENTS_PER_INDEX_FILE;
  const location = `${join(directory, getIndexPath(getIndexFileNumber(seq)))} line ${rowIndex + 1}`;
  const text = (await readStore(directory).index(getIndexFileNumber(seq)))?.lines[rowIndex];
  if (text === undefined) throw new CorruptRecordError(location, "missing");
  const line = parseRecord(indexLineSchema, text, location);
  if (line.seq !== seq) throw new CorruptRecordError(location, `seq is ${line.seq}, expected ${seq}`);
  return { line, hash: computeSha256(text) };
}

export async function appendIndexLine(directory: string, line: IndexLine): Promise<HashedIndexLine> {
  const path = join(directory, getIndexPath(getIndexFileNumber(line.seq)));
  const text = formatCanonicalJson(line);
  await appendFile(path, `${text}\n`, { flush: true });
  if (line.seq % EVENTS_PER_INDEX_FILE === 1) await flushToDisk(directory);
  durableWriteChannel.publish(path);
  return { line, hash: computeSha256(text) };
}

function isCanonical(text: string): boolean {
  try {
    return formatCanonicalJson(JSON.parse(text)) === text;
  } catch {
    return false;
  }
}
