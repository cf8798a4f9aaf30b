/** Checks the encoding of files that an entry receives byte for byte, and that therefore cannot be normalised. */
import { isUtf8 } from "node:buffer";
import type { Stats } from "node:fs";
import { open, stat } from "node:fs/promises";
import { hasErrorCode, InputError } from "../faults.ts";
import { findFirstInvalidUtf8Line } from "../text.ts";

const READ_CHUNK_BYTES = 1 << 20;

export async function readBytes(path: string, offset: number, byteCount: number): Promise<Buffer> {
  await using handle = await open(path);
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(byteCount), 0, byteCount, offset);
  return buffer.subarray(0, bytesRead);
}

/** `stat` for a path from a directory listing, where a missing file can only mean a broken symbolic link. */
export function statFollowingLinks(path: string): Promise<Stats> {
  return stat(path).catch((error) => {
    throw hasErrorCode(error, "ENOENT", "ELOOP") ? new InputError(`${path} is a broken symbolic link`) : error;
  });
}

/** Describes why the first line is not plain UTF-8 with an LF ending, if it is not. */
export function findEncodingProblem(firstBytes: Buffer): string | undefined {
  const [line = ""] = firstBytes.toString().split("\n", 1);
  if (line.includes("\0")) return "it is not UTF-8 text";
  if (line.includes("\r")) return "it has Windows line endings (CRLF), or a stray CR";
  return line.startsWith("\uFEFF") ? "it starts with a byte-order mark" : undefined;
}

/** The number of a file's first line that is not UTF-8, if there is one. */
export async function findInvalidUtf8LineInFile(path: string): Promise<number | undefined> {
  for (let offset = 0, precedingLineCount = 0; ;) {
    const bytes = await readBytes(path, offset, READ_CHUNK_BYTES + 3);
    if (!bytes.length) return undefined;
    let end = Math.min(READ_CHUNK_BYTES, bytes.length);
    while (bytes[end]! >> 6 === 0b10) end++;
    const chunk = bytes.subarray(0, end);
    if (!isUtf8(chunk)) return precedingLineCount + findFirstInvalidUtf8Line(chunk);
    for (
      let newlineOffset = chunk.indexOf(10);
      newlineOffset >= 0;
      newlineOffset = chunk.indexOf(10, newlineOffset + 1)
    )
      precedingLineCount++;
    offset += end;
  }
}
