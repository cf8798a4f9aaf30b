import { createReadStream } from "node:fs";
import { computeFileSha256 } from "../../../base/hash.ts";
import type { CorpusFile } from "../../../datasets/corpus.ts";
import { listEntryFiles } from "../../snapshot.ts";
import type { StageOptions } from "../../stages.ts";
import { BlockIndex } from "./block-index.ts";
import { BROTLI_STREAM, type CompressedStream, decodeTextRuns, decompress, findCompressedStreams } from "./decoders.ts";

export interface TextSearchOptions extends StageOptions {
  directory: string;
  heldOutTexts: string[];
  /** Text that also occurs in `corpus` or `publicTexts` is not a match. */
  corpus: CorpusFile[];
  publicTexts?: string[] | undefined;
  /** The SHA-256 digests of wheels that are not searched. */
  allowedWheelDigests?: string[];
  limits?: typeof DECODING_LIMITS;
}

/** `incomplete`: nothing was found, but the entry contains more encoded data than `DECODING_LIMITS` allows. */
export type TextSearchResult = "found" | "not-found" | "incomplete";

const DECODING_LIMITS = { byteCount: 8 * 2 ** 30, streamCount: 100_000, depth: 8 };
const SEGMENT_BYTES = 8 << 20;
/** Slices start small, so that a short stream or a false signature is charged little. */
const INPUT_SLICE_BYTES = { min: 1 << 10, max: 1 << 20 };
/** A quotation or a common phrase matches fewer blocks than either threshold. */
const MIN_TOTAL_BLOCK_COUNT = 20;
const MIN_DOCUMENT_MATCH = { blockCount: 4, fraction: 0.5 };

type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** Searches every file of an entry for held-out text. Never returns early, so its duration does not locate a match. */
export async function searchEntry(options: TextSearchOptions): Promise<TextSearchResult> {
  const { directory, heldOutTexts, allowedWheelDigests = [], limits = DECODING_LIMITS, signal, onProgress } = options;
  const index = new BlockIndex(heldOutTexts);
  const matches = new Set<string>();
  const decoded = { byteCount: 0, streamCount: 0, depth: 0 };
  const isOverLimit = () =>
    decoded.byteCount > limits.byteCount || decoded.streamCount > limits.streamCount || decoded.depth > limits.depth;
  const readFile = (path: string, byteCount: number) =>
    createReadStream(path, { highWaterMark: Math.min(byteCount + 1, SEGMENT_BYTES), signal });

  /** Input counts toward the limit too, since many streams can read the same long input and output nothing. */
  async function* countInput(chunks: Chunks): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      decoded.byteCount += chunk.length;
      if (isOverLimit()) return;
      yield chunk;
    }
  }

  /** With `path`, `chunks` is that file's content, and a compressed stream is followed past the end of its segment. */
  async function searchStream(chunks: Chunks, depth: number, path?: string): Promise<void> {
    const scanChunk = index.createScanner(matches);
    let endOffset = 0;
    for await (const segment of joinChunks(chunks)) {
      signal?.throwIfAborted();
      scanChunk(segment);
      const streams = endOffset === 0 && path?.endsWith(".br") ? [BROTLI_STREAM] : [];
      endOffset += segment.length;
      if (depth > 0) {
        decoded.byteCount += segment.length;
        decoded.depth = Math.max(decoded.depth, depth);
        if (isOverLimit()) return;
      }
      const searchCompressed = async ({ offset, createDecoder }: CompressedStream) => {
        async function* readInput(nextOffset: number) {
          let sliceBytes = INPUT_SLICE_BYTES.min;
          for (let start = offset; start < segment.length;) {
            yield segment.subarray(start, start + sliceBytes);
            start += sliceBytes;
            sliceBytes = Math.min(2 * sliceBytes, INPUT_SLICE_BYTES.max);
          }
          if (path && segment.length >= SEGMENT_BYTES) yield* createReadStream(path, { start: nextOffset });
        }
        decoded.streamCount++;
        await searchStream(decompress(countInput(readInput(endOffset)), createDecoder()), depth + 1);
      };
      for (const stream of Iterator.concat(streams, findCompressedStreams(segment)))
        if (!isOverLimit()) await searchCompressed(stream);
      if (!isOverLimit()) for (const bytes of decodeTextRuns(segment)) await searchStream([bytes], depth + 1);
      if (depth === 0 && segment.length >= SEGMENT_BYTES) onProgress?.({ stage: "scan" });
    }
  }

  for (const { path, source, bytes } of await listEntryFiles(directory, { signal })) {
    const isAllowed = path.endsWith(".whl") && allowedWheelDigests.includes(await computeFileSha256(source));
    if (!isAllowed) await searchStream(readFile(source, bytes), 0, source);
  }
  if (matches.size >= MIN_DOCUMENT_MATCH.blockCount) {
    const publicMatches = new Set<string>();
    for (const text of options.publicTexts ?? []) index.createScanner(publicMatches)(Buffer.from(text));
    for (const { path, bytes } of options.corpus) {
      const scanChunk = index.createScanner(publicMatches);
      for await (const chunk of readFile(path, bytes)) scanChunk(chunk);
    }
    if (exceedsThreshold(index, matches.difference(publicMatches))) return "found";
  }
  return isOverLimit() ? "incomplete" : "not-found";
}

function exceedsThreshold({ documentBlocks }: BlockIndex, matches: Set<string>): boolean {
  const { blockCount, fraction } = MIN_DOCUMENT_MATCH;
  const isDocumentMatched = (blocks: string[]) =>
    blocks.filter((block) => matches.has(block)).length >= Math.max(blockCount, fraction * blocks.length);
  return matches.size >= MIN_TOTAL_BLOCK_COUNT || documentBlocks.some(isDocumentMatched);
}

/** Yields segments of at least `SEGMENT_BYTES`, except the last. */
async function* joinChunks(chunks: Chunks): AsyncGenerator<Buffer> {
  const pendingChunks: Buffer[] = [];
  let pendingBytes = 0;
  const takeSegment = () =>
    pendingChunks.length === 1 ? pendingChunks.pop()! : Buffer.concat(pendingChunks.splice(0));
  for await (const chunk of chunks) {
    pendingChunks.push(chunk);
    pendingBytes += chunk.length;
    if (pendingBytes < SEGMENT_BYTES) continue;
    pendingBytes = 0;
    yield takeSegment();
  }
  if (pendingBytes > 0) yield takeSegment();
}
