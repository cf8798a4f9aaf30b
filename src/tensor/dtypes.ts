/** Per dtype: libtorch's ScalarType code, its name in a safetensors header, and its typed array class. */
export const DTYPES = {
  uint8: { code: 0, safetensorsDtype: "U8", arrayType: Uint8Array },
  int8: { code: 1, safetensorsDtype: "I8", arrayType: Int8Array },
  int16: { code: 2, safetensorsDtype: "I16", arrayType: Int16Array },
  int32: { code: 3, safetensorsDtype: "I32", arrayType: Int32Array },
  int64: { code: 4, safetensorsDtype: "I64", arrayType: BigInt64Array },
  float16: { code: 5, safetensorsDtype: "F16", arrayType: Uint16Array },
  float32: { code: 6, safetensorsDtype: "F32", arrayType: Float32Array },
  float64: { code: 7, safetensorsDtype: "F64", arrayType: Float64Array },
  bool: { code: 11, safetensorsDtype: "BOOL", arrayType: Uint8Array },
  bfloat16: { code: 15, safetensorsDtype: "BF16", arrayType: Uint16Array },
} as const;

export type Dtype = keyof typeof DTYPES;
export type Device = "cpu" | "cuda";

/** Typed arrays whose class determines the dtype. */
export type NumberArray =
  Uint8Array | Int8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

export function findDtype(predicate: (info: (typeof DTYPES)[Dtype]) => boolean): Dtype | undefined {
  return (Object.keys(DTYPES) as Dtype[]).find((dtype) => predicate(DTYPES[dtype]));
}

export function getDtype(data: NumberArray): Dtype {
  return findDtype(({ arrayType }) => data instanceof arrayType)!;
}

export function getByteView(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function countElements(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}
