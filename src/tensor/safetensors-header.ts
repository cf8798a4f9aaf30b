import { open } from "node:fs/promises";

/** The file is not valid safetensors. The message names the violated rule. */
export class SafetensorsError extends Error {
  override name = "SafetensorsError";
}

export const DTYPE_BYTES = {
  ...{ BOOL: 1, U8: 1, I8: 1, F8_E4M3: 1, F8_E5M2: 1 },
  ...{ U16: 2, I16: 2, F16: 2, BF16: 2 },
  ...{ U32: 4, I32: 4, F32: 4 },
  ...{ U64: 8, I64: 8, F64: 8 },
};
export type StoredDtype = keyof typeof DTYPE_BYTES;

export interface TensorSpan {
  name: string;
  dtype: StoredDtype;
  shape: number[];
  /** Byte offsets [start, end) in the file. */
  start: number;
  end: number;
}

export interface Header {
  /** In file order. The spans are contiguous from `dataStart` to the end of the file. */
  tensors: TensorSpan[];
  metadata: Record<string, string>;
  dataStart: number;
}

const MAX_HEADER_BYTES = 16 << 20;
const MAX_RANK = 16;

function throwFormatError(reason: string): never {
  throw new SafetensorsError(reason);
}

const quoteText = (text: string) => JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);

/** Reads and validates a file's header without reading its tensor data. */
export async function readHeader(path: string): Promise<Header> {
  await using file = await open(path);
  const { size } = await file.stat();
  const readPrefix = async (length: number) => (await file.read(Buffer.alloc(length), 0, length, 0)).buffer;
  return parseHeader(await readPrefix(parseDataOffset(await readPrefix(8), size)), size);
}

/** Returns the offset of the tensor data, from the first 8 bytes of a file of `fileBytes` bytes. */
function parseDataOffset(leadingBytes: Uint8Array, fileBytes: number): number {
  if (fileBytes < 8) throwFormatError(`the file has ${fileBytes} bytes, too few for the 8-byte header length`);
  const prefix = Buffer.from(leadingBytes.subarray(0, 8));
  if (prefix.toString("latin1") === "version ")
    throwFormatError("the file is a Git LFS pointer, not the weights it points to");
  const length = prefix.readBigUInt64LE();
  if (length < 2 || length > MAX_HEADER_BYTES)
    throwFormatError(`the header length is ${length}; it must be 2 bytes to 16 MiB`);
  if (8 + Number(length) > fileBytes) throwFormatError(`the header length is ${length}, past the end of the file`);
  return 8 + Number(length);
}

/** Validates the header of a file of `fileBytes` bytes. `leadingBytes` must extend at least to the tensor data. */
export function parseHeader(leadingBytes: Uint8Array, fileBytes: number): Header {
  const dataStart = parseDataOffset(leadingBytes, fileBytes);
  const { __metadata__: storedMetadata, ...entries } = parseStrictJson(leadingBytes.subarray(8, dataStart));
  // The reference implementation reads null as absent, and some writers emit it.
  const metadata = storedMetadata ?? {};
  if (!isObject(metadata) || Object.values(metadata).some((value) => typeof value !== "string"))
    throwFormatError("__metadata__ must map names to strings");
  const tensors = Object.entries(entries)
    .map(([name, entry]) => parseEntry(name, entry, dataStart, fileBytes))
    .sort((a, b) => a.start - b.start || a.end - b.end);
  let coveredOffset = dataStart;
  for (const { name, start, end } of tensors) {
    if (start < coveredOffset) throwFormatError(`tensor ${quoteText(name)} overlaps the preceding tensor`);
    if (start > coveredOffset)
      throwFormatError(`there is a gap of ${start - coveredOffset} bytes before tensor ${quoteText(name)}`);
    coveredOffset = end;
  }
  if (coveredOffset < fileBytes) throwFormatError(`${fileBytes - coveredOffset} bytes follow the last tensor`);
  return { tensors, metadata: metadata as Record<string, string>, dataStart };
}

function parseEntry(name: string, entry: unknown, dataStart: number, fileBytes: number): TensorSpan {
  if (!name) throwFormatError("a tensor has an empty name");
  const rejectTensor = (reason: string) => throwFormatError(`tensor ${quoteText(name)} ${reason}`);
  if (!isObject(entry) || `${Object.keys(entry).sort()}` !== "data_offsets,dtype,shape")
    return rejectTensor("must have exactly dtype, shape and data_offsets");
  const { dtype, shape, data_offsets: offsets } = entry;
  if (typeof dtype !== "string") return rejectTensor("has a dtype that is not a string");
  if (!Object.hasOwn(DTYPE_BYTES, dtype)) rejectTensor(`has the unknown dtype ${quoteText(dtype)}`);
  if (!isNonNegativeIntegerArray(shape)) return rejectTensor("has a shape that is not a list of non-negative integers");
  if (shape.length > MAX_RANK) rejectTensor(`has rank ${shape.length}; the limit is ${MAX_RANK}`);
  if (!isNonNegativeIntegerArray(offsets) || offsets.length !== 2)
    return rejectTensor("must have two non-negative integers as data_offsets");
  const [start, end] = offsets as [number, number];
  if (end < start) rejectTensor(`has reversed data_offsets [${offsets}]`);
  if (dataStart + end > fileBytes) rejectTensor(`has data_offsets [${offsets}], past the end of the file`);
  const expectedBytes = shape.reduce((bytes, size) => bytes * BigInt(size), BigInt(DTYPE_BYTES[dtype as StoredDtype]));
  if (expectedBytes !== BigInt(end - start))
    rejectTensor(`spans ${end - start} bytes, but ${dtype} [${shape}] requires ${expectedBytes}`);
  return { name, dtype: dtype as StoredDtype, shape, start: dataStart + start, end: dataStart + end };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isNonNegativeIntegerArray(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((element) => Number.isSafeInteger(element) && element >= 0);
}

function parseStrictJson(bytes: Uint8Array): Record<string, unknown> {
  if (bytes[0] !== "{".charCodeAt(0)) throwFormatError("the header does not begin with {");
  let text: string;
  let parsed: Record<string, unknown>;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    parsed = JSON.parse(text);
  } catch (error) {
    throwFormatError(`the header is not UTF-8 JSON: ${(error as Error).message}`);
  }
  validateJsonSyntax(text);
  return parsed;
}

/** Rejects what JSON.parse accepts silently: a duplicate key, and an integer written as 1.0 or 1e3. */
function validateJsonSyntax(json: string): void {
  const keysOfOpenObjects: Set<string>[] = [];
  let lastString = "";
  for (let index = 0; index < json.length; index++) {
    const char = json[index]!;
    if (char === '"') {
      const startIndex = index++;
      while (json[index] !== '"') index += json[index] === "\\" ? 2 : 1;
      lastString = json.slice(startIndex, index + 1);
    } else if (char === "{") {
      if (keysOfOpenObjects.push(new Set()) > 2) throwFormatError("the header nests objects more than two levels deep");
    } else if (char === "}") keysOfOpenObjects.pop();
    else if (char === ":") {
      const key: string = JSON.parse(lastString);
      if (keysOfOpenObjects.at(-1)!.has(key)) throwFormatError(`the header repeats the key ${quoteText(key)}`);
      keysOfOpenObjects.at(-1)!.add(key);
    } else if (".eE".includes(char) && /\d/.test(json[index - 1]!))
      throwFormatError("the header contains a number that is not written as an integer");
  }
}
