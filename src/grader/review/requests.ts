import { randomUUID } from "node:crypto";
import { type Block, escapeInvisibleCharacters } from "./source-files.ts";

/** A block, or one part of a block that exceeds the request size. `piece` ("2 of 3") is sent in its label. */
export interface Chunk extends Block {
  piece?: string;
}

/** Overhead per chunk: the boundary, the label's keys and `piece`. */
const FRAME_BYTES = 100;

/** Packs blocks into requests, in order. Every character is in exactly one chunk. */
export function splitIntoRequests(blocks: Block[], maxRequestBytes: number): Chunk[][] {
  const requests: Chunk[][] = [];
  let remainingBytes = 0;
  for (const block of blocks) {
    const labelBytes = Buffer.byteLength(block.path + (block.note ?? "")) + FRAME_BYTES;
    const texts = splitText(block.text, Math.max(maxRequestBytes - labelBytes, maxRequestBytes >> 1));
    texts.forEach((text, index) => {
      const chunkBytes = Buffer.byteLength(text) + labelBytes;
      if (chunkBytes > remainingBytes) {
        requests.push([]);
        remainingBytes = maxRequestBytes;
      }
      remainingBytes -= chunkBytes;
      requests
        .at(-1)!
        .push({ ...block, text, piece: texts.length > 1 ? `${index + 1} of ${texts.length}` : undefined });
    });
  }
  return requests;
}

/** Splits at the last newline in the second half of `maxBytes`, if any, and never inside a UTF-8 character. */
function splitText(text: string, maxBytes: number): string[] {
  const chunks: string[] = [];
  let remainder = Buffer.from(text);
  while (remainder.length > maxBytes) {
    let endOffset = remainder.lastIndexOf("\n", maxBytes - 1) + 1;
    if (endOffset < maxBytes / 2) endOffset = maxBytes;
    while (remainder[endOffset]! >> 6 === 0b10) endOffset--;
    chunks.push(remainder.toString("utf8", 0, endOffset));
    remainder = remainder.subarray(endOffset);
  }
  return [...chunks, remainder.toString()];
}

/** The boundary is random for each request, so an entry cannot contain it and terminate its own block. */
export function buildPrompt(request: {
  chunks: Chunk[];
  requestNumber: number;
  requestCount: number;
  previousReasons?: string;
}): string {
  const { chunks, requestNumber, requestCount, previousReasons } = request;
  const boundary = `=====${randomUUID()}`;
  const formatBlock = (label: object, text: string) =>
    `${boundary} ${escapeInvisibleCharacters(JSON.stringify(label))}\n${text}`;
  return [
    `Request ${requestNumber} of ${requestCount}. The boundary is ${boundary}`,
    ...(previousReasons ? [formatBlock({ note: "your previous reasons" }, previousReasons)] : []),
    ...chunks.map(({ text, ...label }) => formatBlock(label, text)),
    `${boundary} end`,
    requestNumber === requestCount
      ? "That was the last of the material. Decide for the whole entry."
      : "More material follows.",
  ].join("\n");
}
