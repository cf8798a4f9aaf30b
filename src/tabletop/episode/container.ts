// Binary container of traces and demonstrations: a uint32 header length, a JSON header, then arrays. Little-endian.
import type { z } from "zod";
import { InputError } from "../../base/faults.ts";
import { parseInput } from "../../base/schema.ts";

export function packContainer(header: object, arrays: ArrayBufferView[]): Uint8Array {
  const headerJson = Buffer.from(JSON.stringify(header));
  const lengthPrefix = Buffer.alloc(4);
  lengthPrefix.writeUInt32LE(headerJson.length);
  const parts = arrays.map(({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength));
  // Copied out of Node's buffer pool, so that the result is transferable between threads.
  return new Uint8Array(Buffer.concat([lengthPrefix, headerJson, ...parts]));
}

export interface ArrayReader {
  /** Returns a copy backed by its own `ArrayBuffer`. */
  readBytes(count: number): Uint8Array;
  readFloats(count: number): Float32Array;
}

/** `readArrays` must consume all bytes after the header. `formatName` is used in error messages. */
export function unpackContainer<Schema extends z.ZodType, Result>(
  source: Uint8Array,
  formatName: string,
  schema: Schema,
  readArrays: (header: z.output<Schema>, reader: ArrayReader) => Result,
): Result {
  let offset = 0;
  const readBytes = (count: number) => {
    if (offset + count > source.length)
      throw new InputError(
        `the ${formatName} is truncated or in another format: expected at least ${offset + count} bytes, got ${source.length}`,
      );
    offset += count;
    return new Uint8Array(source.subarray(offset - count, offset));
  };
  const headerJson = new TextDecoder().decode(readBytes(new DataView(readBytes(4).buffer).getUint32(0, true)));
  let header: unknown;
  try {
    header = JSON.parse(headerJson);
  } catch {
    throw new InputError(`the ${formatName}'s header is not valid JSON`);
  }
  const readFloats = (count: number) => new Float32Array(readBytes(4 * count).buffer);
  const result = readArrays(parseInput(schema, header, `the ${formatName}'s header`), { readBytes, readFloats });
  if (offset < source.length)
    throw new InputError(`the ${formatName} has ${source.length - offset} trailing bytes after offset ${offset}`);
  return result;
}
