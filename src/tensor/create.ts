import { countElements, type Device, DTYPES, type Dtype, getByteView, getDtype, type NumberArray } from "./dtypes.ts";
import { getBinding, op, scope, type Tensor } from "./tensor.ts";

export interface TensorOptions {
  dtype?: Dtype;
  device?: Device;
}

/** Copies `values` to a new tensor. `dtype` defaults to a typed array's element type, and otherwise to float32. */
export function tensor(
  values: NumberArray | readonly number[],
  shape: readonly number[] = [values.length],
  { dtype, device = "cpu" }: TensorOptions = {},
): Tensor {
  const isTypedArray = ArrayBuffer.isView(values);
  const data = isTypedArray ? values : Float64Array.from(values);
  const { code } = DTYPES[dtype ?? (isTypedArray ? getDtype(data) : "float32")];
  return scope(() => op("_to_copy", borrow(data, shape), code, null, device));
}

const backingArrays = new WeakMap<Tensor, ArrayBufferView>();

/**
 * Returns a CPU tensor that shares memory with `data`; use a SharedArrayBuffer to share values between threads. Views
 * of the result are valid only while the result or `data` is reachable.
 */
export function borrow(data: NumberArray, shape: readonly number[] = [data.length], dtype = getDtype(data)): Tensor {
  const expectedBytes = countElements(shape) * DTYPES[dtype].arrayType.BYTES_PER_ELEMENT;
  if (expectedBytes !== data.byteLength)
    throw new RangeError(
      `${dtype} of shape [${shape}] requires ${expectedBytes} bytes, but data has ${data.byteLength}`,
    );
  const borrowed = scope(() => getBinding().borrow(getByteView(data), DTYPES[dtype].code).view(shape).detach());
  backingArrays.set(borrowed, data);
  return borrowed;
}

export function full(
  shape: readonly number[],
  value: number,
  { dtype = "float32", device = "cpu" }: TensorOptions = {},
): Tensor {
  return op("full", shape, value, DTYPES[dtype].code, null, device);
}

export function zeros(shape: readonly number[], options?: TensorOptions): Tensor {
  return full(shape, 0, options);
}

/** Returns the integers in [0, end). */
export function arange(end: number, { dtype = "int64", device = "cpu" }: TensorOptions = {}): Tensor {
  return op("arange", end, DTYPES[dtype].code, null, device);
}

export function cat(tensors: readonly Tensor[], dim = 0): Tensor {
  return op("cat", tensors, dim);
}

export function stack(tensors: readonly Tensor[], dim = 0): Tensor {
  return op("stack", tensors, dim);
}
