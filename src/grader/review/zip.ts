import { inflateRawSync } from "node:zlib";
import yauzl from "yauzl";

export interface ZipMember {
  name: string;
  /** The larger of the compressed and uncompressed sizes in the central directory, which may be false. */
  declaredByteCount: number;
  /** Throws `ERR_BUFFER_TOO_LARGE` if the member inflates to more than `maxByteCount`. */
  read(maxByteCount: number): Promise<Buffer>;
}

/** The end-of-central-directory record, excluding its comment. */
const END_RECORD = { signature: "PK\x05\x06", byteCount: 22, commentLengthOffset: 20 };
const UTF8_NAME_FLAG = 0x800;
const STORED_METHOD = 0;

/**
 * Iterates over an in-memory archive. Names and sizes are not validated: nothing is extracted to disk, and an entry
 * must not be able to hide a member from review with a defect that its own zip reader accepts.
 */
export async function* iterateZipMembers(archive: Buffer): AsyncGenerator<ZipMember> {
  const options = { decodeStrings: false, validateEntrySizes: false };
  const zipFile = await yauzl.fromBufferPromise(stripTrailingBytes(archive), options);
  for await (const entry of zipFile.eachEntry())
    yield {
      name: entry.fileNameRaw.toString(entry.generalPurposeBitFlag & UTF8_NAME_FLAG ? "utf8" : "latin1"),
      declaredByteCount: Math.max(entry.uncompressedSize, entry.compressedSize),
      async read(maxByteCount) {
        const { fileDataStart } = await zipFile.readLocalFileHeaderPromise(entry, { minimal: true });
        const data = archive.subarray(fileDataStart, fileDataStart + entry.compressedSize);
        if (entry.compressionMethod === STORED_METHOD || data.length === 0) return data;
        return inflateRawSync(data, { maxOutputLength: Math.max(maxByteCount, 1) });
      },
    };
}

/** Copies `archive` without its comment or appended bytes. yauzl rejects appended bytes; Python's zipfile does not. */
function stripTrailingBytes(archive: Buffer): Buffer {
  const recordOffset = archive.lastIndexOf(END_RECORD.signature, -END_RECORD.byteCount);
  if (recordOffset < 0) return archive;
  const copy = Buffer.from(archive.subarray(0, recordOffset + END_RECORD.byteCount));
  copy.writeUInt16LE(0, recordOffset + END_RECORD.commentLengthOffset);
  return copy;
}
