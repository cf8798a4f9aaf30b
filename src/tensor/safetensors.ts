// Encodes and decodes safetensors files without loading libtorch.
import { countElements, DTYPES, getByteView, getDtype, type NumberArray } from "./dtypes.ts";
import { DTYPE_BYTES, parseHeader, SafetensorsError, type StoredDtype } from "./safetensors-header.ts";

export * from "./safetensors-header.ts";

export interface StoredTensor {
  dtype: StoredDtype;
  shape: readonly number[];
  /** Little-endian, in row-major order. */
  bytes: Uint8Array;
}

/** Wraps `data` as a `StoredTensor` without copying it. */
export function storeArray(data: NumberArray, shape: readonly number[] = [data.length]): StoredTensor {
  return { dtype: DTYPES[getDtype(data)].safetensorsDtype, shape, bytes: getByteView(data) };
}

/** Copies a stored tensor's values to a typed array. Throws unless its dtype is `expected`. */
export function readStoredValues<Name extends keyof typeof DTYPES>(
  { dtype, bytes }: StoredTensor,
  expected: Name,
): InstanceType<(typeof DTYPES)[Name]["arrayType"]> {
  const { safetensorsDtype, arrayType } = DTYPES[expected];
  if (dtype !== safetensorsDtype)
    throw new SafetensorsError(`a tensor has dtype ${dtype}; expected ${safetensorsDtype}`);
  return new arrayType(new Uint8Array(bytes).buffer) as InstanceType<(typeof DTYPES)[Name]["arrayType"]>;
}

/** Validates `file` and returns views of its bytes. For a large file, use `readHeader` and read the spans. */
export function decodeSafetensors(file: Uint8Array): {
  tensors: Record<string, StoredTensor>;
  metadata: Record<string, string>;
} {
  const { tensors, metadata } = parseHeader(file, file.length);
  const views = tensors.map(({ name, dtype, shape, start, end }) => [
    name,
    { dtype, shape, bytes: file.subarray(start, end) },
  ]);
  return { tensors: Object.fromEntries(views), metadata };
}

export function encodeSafetensors(tensors: Record<string, StoredTensor>, metadata?: Record<string, string>): Buffer {
  // Sorting by descending element size, after a header padded to 8 bytes, aligns every tensor.
  const sortedTensors = Object.entries(tensors).sort(([, a], [, b]) => DTYPE_BYTES[b.dtype] - DTYPE_BYTES[a.dtype]);
  let end = 0;
  const entries = sortedTensors.map(([name, { dtype, shape, bytes }]) => {
    if (bytes.length !== countElements(shape) * DTYPE_BYTES[dtype])
      throw new SafetensorsError(`tensor ${name} has ${bytes.length} bytes, which does not match ${dtype} [${shape}]`);
    end += bytes.length;
    return [name, { dtype, shape, data_offsets: [end - bytes.length, end] }];
  });
  const json = JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) });
  const header = Buffer.alloc(8 + Math.ceil(Buffer.byteLength(json) / 8) * 8, " ");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.write(json, 8);
  return Buffer.concat([header, ...sortedTensors.map(([, { bytes }]) => bytes)]);
}
