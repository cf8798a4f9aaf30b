import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { getErrorMessage, hasErrorCode, InputError } from "./faults.ts";

/** Reads a user-supplied UTF-8 file, dropping any byte-order mark. */
export async function readUserText(path: string, limitBytes: number): Promise<string> {
  const bytes = await readWithLimit(path, limitBytes).catch((error) => {
    if (hasErrorCode(error, "ENOENT", "ENOTDIR")) throw new InputError(`${path} does not exist`);
    throw hasErrorCode(error, "EISDIR") ? new InputError(`${path} is a directory; expected a file`) : error;
  });
  if (isUtf8(bytes)) return new TextDecoder().decode(bytes);
  throw new InputError(`${path} is not UTF-8 at line ${findFirstInvalidUtf8Line(bytes)}; save it as UTF-8`);
}

export async function readUserJson(path: string, limitBytes: number): Promise<unknown> {
  const text = await readUserText(path, limitBytes);
  try {
    return JSON.parse(text);
  } catch (error) {
    const line = hasUnexpectedToken(text) ? ` (line ${findUnexpectedTokenLine(text)})` : "";
    throw new InputError(`${path} is not JSON: ${getErrorMessage(error)}${line}`);
  }
}

export function formatBytes(bytes: number): string {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const unitIndex = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** unitIndex).toFixed(1))} ${units[unitIndex]}`;
}

async function readWithLimit(path: string, limitBytes: number): Promise<Buffer> {
  const createSizeError = (size: string) =>
    new InputError(`${path} is ${size}; the limit is ${formatBytes(limitBytes)}`);
  const { size } = await stat(path);
  if (size > limitBytes) throw createSizeError(formatBytes(size));
  // A pipe has no size until it has been read.
  const bytes = Buffer.concat(await createReadStream(path, { end: limitBytes, highWaterMark: 1 << 20 }).toArray());
  if (bytes.length > limitBytes) throw createSizeError("too long");
  return bytes;
}

export function findFirstInvalidUtf8Line(bytes: Buffer): number {
  for (let line = 1, start = 0; ; line++) {
    const end = bytes.indexOf(0x0a, start);
    if (end < 0 || !isUtf8(bytes.subarray(start, end))) return line;
    start = end + 1;
  }
}

/** The only JSON syntax error for which V8 reports no line number. */
function hasUnexpectedToken(json: string): boolean {
  try {
    JSON.parse(json);
    return false;
  } catch (error) {
    return getErrorMessage(error).startsWith("Unexpected token");
  }
}

function findUnexpectedTokenLine(json: string): number {
  let [validLength, invalidLength] = [0, json.length];
  while (invalidLength - validLength > 1) {
    const middle = (validLength + invalidLength) >> 1;
    if (hasUnexpectedToken(json.slice(0, middle))) invalidLength = middle;
    else validLength = middle;
  }
  return json.slice(0, validLength).split("\n").length;
}
