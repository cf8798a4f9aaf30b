import { computeSha256 } from "../../base/hash.ts";
import { formatCanonicalJson } from "../../records/json.ts";
import {
  EVENTS_PER_INDEX_FILE,
  getIndexFileNumber,
  getIndexPath,
  HEAD_PATH,
  MANIFEST_PATH,
} from "../../records/layout.ts";
import { parseRecord, type StoreReader } from "../../records/reader.ts";
import { type EventSummary, type Head, indexLineSchema, summarySchema } from "../../records/schemas.ts";
import { getKingAfterEvent } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";
import { checkSignature, isSerializedBy, type SigningIdentity } from "./signed-files.ts";

/** An index line that passed the checks in `readVerifiedLines`. */
export interface IndexLine {
  location: string;
  summary: EventSummary;
  hash: string;
  /** Absent in a store that Attune wrote. */
  eventSha256?: string;
}

/** Yields index lines, checking serialisation, signature and `previous` hash. `identity` is undefined for Attune. */
export async function* readVerifiedLines(
  store: StoreReader,
  identity: SigningIdentity | undefined,
  findings: Findings,
) {
  let previousHash: string | null = null;
  for (let fileNumber = 0; ; fileNumber++) {
    const path = getIndexPath(fileNumber);
    const { lines = [], torn: partialLine = "" } = (await store.index(fileNumber)) ?? {};
    for (const [rowIndex, text] of lines.entries()) {
      const location = `${path} line ${rowIndex + 1}`;
      const summary = parseRecord(summarySchema, text, location);
      assertRecord(isSerializedBy(formatCanonicalJson, text), location, "the line is not canonical JSON");
      assertRecord(
        rowIndex < EVENTS_PER_INDEX_FILE,
        location,
        `the index file exceeds the limit of ${EVENTS_PER_INDEX_FILE} lines`,
      );
      assertRecordEqual(
        location,
        "its position is",
        summary.seq,
        fileNumber * EVENTS_PER_INDEX_FILE + rowIndex + 1,
        "seq",
      );
      const line: IndexLine = { location, summary, hash: computeSha256(text) };
      if (identity) {
        const signedLine = parseRecord(indexLineSchema, text, location);
        checkSignature(identity, path, text, location);
        assertRecordEqual(location, "the previous line's hash is", signedLine.previous, previousHash, "previous");
        line.eventSha256 = signedLine.event_sha256;
      } else {
        assertRecord(
          !("event_sha256" in JSON.parse(text)),
          MANIFEST_PATH,
          "the index is signed, but the manifest is missing or has no signer",
        );
      }
      previousHash = line.hash;
      yield line;
    }
    if (partialLine) findings.notChecked.add(`the partial last line of ${path}, which is not yet part of the store`);
    if (lines.length < EVENTS_PER_INDEX_FILE) return;
    assertRecord(!partialLine, path, `the file has trailing data after line ${EVENTS_PER_INDEX_FILE}`);
  }
}

/** Counts the index's current lines. head.json may lag, so it only selects the first index file to read. */
export async function countIndexLines(store: StoreReader): Promise<number> {
  for (let fileNumber = getIndexFileNumber((await store.head())?.seq || 1); ; fileNumber++) {
    const lineCount = (await store.index(fileNumber))?.lines.length ?? 0;
    if (lineCount < EVENTS_PER_INDEX_FILE) return fileNumber * EVENTS_PER_INDEX_FILE + lineCount;
  }
}

/** `text` is the content of head.json, which must have been read before `lines`. */
export function checkHead(text: string, lines: IndexLine[], isSigned: boolean): void {
  const head: Head = JSON.parse(text);
  assertRecord(head.seq <= lines.length, HEAD_PATH, `seq is ${head.seq}, but the index ends at event ${lines.length}`);
  const { summary, hash } = lines[head.seq - 1] ?? {};
  const expected = {
    seq: head.seq,
    block: summary?.block ?? 0,
    king: summary && getKingAfterEvent(summary),
    hash: isSigned ? hash : null,
  };
  assertRecordEqual(HEAD_PATH, "the index gives", head, expected);
}
