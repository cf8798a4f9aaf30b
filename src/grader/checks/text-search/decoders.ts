/** Finds compressed and text-encoded data by its content, since an entry's file names and headers are untrusted. */
import { Readable, type Transform } from "node:stream";
import { constants, createBrotliDecompress, createInflateRaw, createZstdDecompress } from "node:zlib";

export interface CompressedStream {
  offset: number;
  createDecoder(): Transform;
}

const CHUNK_BYTES = 1 << 16;
/** Shorter runs of base64 or hex digits are mostly identifiers. */
const MIN_RUN_LENGTH = 48;
const GZIP_FLAGS = { headerCrc: 2, extra: 4, name: 8, comment: 16, reserved: 0xe0 };
const DEFLATE_METHOD = 8;

const createInflater = () => createInflateRaw({ chunkSize: CHUNK_BYTES, finishFlush: constants.Z_SYNC_FLUSH });
const createZstdDecoder = () => createZstdDecompress({ chunkSize: CHUNK_BYTES });

/** Finds gzip members, zip members and zstd frames at any offset, such as inside a tar file, and zlib data at 0. */
export function* findCompressedStreams(bytes: Buffer): Generator<CompressedStream> {
  if (bytes[0] === 0x78 && bytes.length > 2 && bytes.readUInt16BE(0) % 31 === 0)
    yield { offset: 2, createDecoder: createInflater };
  for (const offset of findSignatures(bytes, "1f8b08", 12)) {
    const flags = bytes[offset + 3]!;
    if (flags & GZIP_FLAGS.reserved) continue;
    let dataOffset = offset + 10;
    if (flags & GZIP_FLAGS.extra) dataOffset += 2 + bytes.readUInt16LE(dataOffset);
    for (const flag of [GZIP_FLAGS.name, GZIP_FLAGS.comment])
      if (flags & flag) dataOffset += bytes.subarray(dataOffset, dataOffset + CHUNK_BYTES).indexOf(0) + 1;
    yield { offset: dataOffset + (flags & GZIP_FLAGS.headerCrc ? 2 : 0), createDecoder: createInflater };
  }
  for (const offset of findSignatures(bytes, "504b0304", 30)) {
    const dataOffset = offset + 30 + bytes.readUInt16LE(offset + 26) + bytes.readUInt16LE(offset + 28);
    if (bytes.readUInt16LE(offset + 8) === DEFLATE_METHOD) yield { offset: dataOffset, createDecoder: createInflater };
  }
  for (const offset of findSignatures(bytes, "28b52ffd", 4)) yield { offset, createDecoder: createZstdDecoder };
}

/** Brotli has no signature, so it is recognised by the extension `.br`. */
export const BROTLI_STREAM: CompressedStream = {
  offset: 0,
  createDecoder: () => createBrotliDecompress({ chunkSize: CHUNK_BYTES }),
};

function* findSignatures(bytes: Buffer, signatureHex: string, headerLength: number): Generator<number> {
  const signature = Buffer.from(signatureHex, "hex");
  for (let offset = bytes.indexOf(signature); offset >= 0; offset = bytes.indexOf(signature, offset + 1))
    if (offset + headerLength <= bytes.length) yield offset;
}

/** Yields the output up to the end of the stream or its first invalid byte. A signature can occur by chance. */
export async function* decompress(input: AsyncIterable<Buffer>, decoder: Transform): AsyncGenerator<Buffer> {
  const source = Readable.from(input, { highWaterMark: 1 });
  source.on("error", (error) => decoder.destroy(error));
  try {
    yield* source.pipe(decoder);
  } catch (error) {
    if (error === source.errored) throw error;
  } finally {
    source.destroy();
  }
}

const createAlphabetTable = (pattern: RegExp) =>
  Uint8Array.from({ length: 256 }, (_, byte) => Number(pattern.test(String.fromCharCode(byte))));

const TEXT_ENCODINGS = [
  { name: "base64", alphabet: createAlphabetTable(/[\w+/\r\n-]/), groupLength: 4 },
  { name: "hex", alphabet: createAlphabetTable(/[0-9a-f\r\n]/i), groupLength: 2 },
] as const;

/** Joins the runs of each encoding's digits, and decodes them at every alignment. */
export function* decodeTextRuns(bytes: Buffer): Generator<Buffer> {
  for (const { name, alphabet, groupLength } of TEXT_ENCODINGS) {
    const digits = joinRuns(bytes, alphabet);
    if (digits.length < MIN_RUN_LENGTH) continue;
    for (let alignment = 0; alignment < groupLength; alignment++) yield Buffer.from(digits.slice(alignment), name);
  }
}

/** Every run of `MIN_RUN_LENGTH` bytes contains a probed offset, so most other bytes are never read. */
function joinRuns(bytes: Buffer, alphabet: Uint8Array): string {
  const runs: string[] = [];
  for (let offset = 0; offset < bytes.length; offset += MIN_RUN_LENGTH) {
    if (!alphabet[bytes[offset]!]) continue;
    let start = offset;
    while (start > 0 && alphabet[bytes[start - 1]!]) start--;
    while (offset < bytes.length && alphabet[bytes[offset]!]) offset++;
    if (offset - start >= MIN_RUN_LENGTH) runs.push(bytes.toString("latin1", start, offset));
  }
  return runs.join("").replace(/[\r\n]+/g, "");
}
