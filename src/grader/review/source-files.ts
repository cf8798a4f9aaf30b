import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { gunzipSync, zstdDecompressSync } from "node:zlib";
import { EntrantFault, hasErrorCode } from "../../base/faults.ts";
import { listFilesRecursively } from "../../base/files/directories.ts";
import { computeFileSha256 } from "../../base/hash.ts";
import { formatBytes } from "../../base/text.ts";
import { ARCHITECTURE_FILE, SCRIPTS } from "../contract.ts";
import { iterateZipMembers } from "./zip.ts";

/** One unit of review input. Citations refer to `path`. The keys are hashed into `evidence_digest`. */
export interface Block {
  path: string;
  note?: string;
  text: string;
}

/** A larger entry is rejected rather than partly reviewed. */
export const MAX_REVIEW_BYTES = 16 << 20;

const PRIORITY_FILES = [ARCHITECTURE_FILE, ...SCRIPTS];

/** Overhead charged per block, so that empty archive members count toward `MAX_REVIEW_BYTES`. */
const LABEL_BYTES = 100;

const MAX_ARCHIVE_DEPTH = 4;

/** Reads every file of an entry as text, regardless of extension, except wheels whose digest is in `allowedWheels`. */
export async function readSourceBlocks(directory: string, allowedWheels: Record<string, string>): Promise<Block[]> {
  const paths = await listFilesRecursively(directory);
  const orderedPaths = new Set([...PRIORITY_FILES.filter((path) => paths.includes(path)), ...paths]);
  const blocks: Block[] = [];
  let remainingBytes = MAX_REVIEW_BYTES;

  const addFile = async (path: string, bytes: Buffer, memberNames: string[]) => {
    const isText = isUtf8(bytes);
    const text = isText ? escapeInvisibleCharacters(bytes.toString()) : escapeBinary(bytes);
    const notes = [
      memberNames.length && `archive member ${memberNames.join(" > ")}`,
      !isText && `${bytes.length} bytes, binary`,
    ];
    const note = notes.filter(Boolean).join("; ") || undefined;
    remainingBytes -= Buffer.byteLength(text) + (note?.length ?? 0) + LABEL_BYTES;
    if (remainingBytes < 0) throw createSizeLimitError(path);
    blocks.push({ path, note, text });
    if (memberNames.length === MAX_ARCHIVE_DEPTH) return;
    for (const [name, member] of await unpackArchive(path, bytes, remainingBytes))
      await addFile(path, member, [...memberNames, name]);
  };

  for (const path of orderedPaths) {
    const absolutePath = join(directory, path);
    const digest = path.endsWith(".whl") && (await computeFileSha256(absolutePath));
    const allowedWheelName = Object.keys(allowedWheels).find((name) => allowedWheels[name] === digest);
    if (allowedWheelName) blocks.push({ path, note: `allowed wheel, identical to ${allowedWheelName}`, text: "" });
    else if ((await stat(absolutePath)).size > remainingBytes) throw createSizeLimitError(path);
    else await addFile(path, await readFile(absolutePath), []);
  }
  return blocks;
}

/** Escapes control and default-ignorable characters, which could hide data or reorder displayed code. */
export function escapeInvisibleCharacters(text: string): string {
  return text.replace(
    /(?![\t\n]|\r\n)[\p{Cc}\p{Default_Ignorable_Code_Point}]/gu,
    (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
}

function escapeBinary(bytes: Buffer): string {
  return bytes
    .toString("latin1")
    .replace(/[^\t\n -~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Returns the members of a zip, gzip or zstd file. A tar file is readable without unpacking. */
async function unpackArchive(path: string, bytes: Buffer, maxBytes: number): Promise<[name: string, bytes: Buffer][]> {
  const magic = bytes.toString("hex", 0, 4);
  const zlibOptions = { maxOutputLength: Math.max(maxBytes, 1) };
  try {
    if (magic.startsWith("1f8b")) return [["(gzip)", gunzipSync(bytes, zlibOptions)]];
    if (magic === "28b52ffd") return [["(zstd)", zstdDecompressSync(bytes, zlibOptions)]];
    if (magic !== "504b0304") return [];
    const members: [name: string, bytes: Buffer][] = [];
    let remainingBytes = maxBytes;
    for await (const { name, declaredByteCount, read } of iterateZipMembers(bytes)) {
      if (declaredByteCount + LABEL_BYTES > remainingBytes) throw createSizeLimitError(path);
      const member = await read(remainingBytes);
      remainingBytes -= Math.max(declaredByteCount, member.length) + LABEL_BYTES;
      members.push([name, member]);
    }
    return members;
  } catch (error) {
    if (error instanceof EntrantFault || hasErrorCode(error, "ERR_BUFFER_TOO_LARGE")) throw createSizeLimitError(path);
    // A corrupt archive is still sent to the reviewer, as binary data.
    return [];
  }
}

function createSizeLimitError(path: string): EntrantFault {
  const remedy = path.endsWith(".whl")
    ? "the operator can list a published wheel in allowed_wheels"
    : "remove data files from the entry";
  return new EntrantFault(
    `the entry exceeds the review limit of ${formatBytes(MAX_REVIEW_BYTES)} at ${path}; ${remedy}`,
  );
}
