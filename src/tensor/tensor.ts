import { type Binding, loadBinding } from "./binding.ts";
import { countElements, type Device, DTYPES, type Dtype, findDtype, getByteView } from "./dtypes.ts";

export type Operand = Tensor | number;
type Argument = Operand | boolean | string | null | undefined | readonly Argument[];

let binding: Binding<Tensor> | undefined;
const operatorIds = new Map<string, number>();
/** The tensors created in each open scope, innermost last. */
const scopes: Tensor[][] = [];

/** Loads the binding on first use. Each thread has its own instance, and tensors cannot cross threads. */
export function getBinding(): Binding<Tensor> {
  binding ??= loadBinding((handle) => new Tensor(handle));
  return binding;
}

/**
 * Calls any ATen operator, such as `op("cumsum", x, 0)` or `op<Tensor[]>("max.dim", x, -1)`. Arguments follow its
 * schema in libtorch's native_functions.yaml: `undefined` takes the default and `null` is None.
 */
export function op<Result = Tensor>(name: string, ...args: Argument[]): Result {
  let id = operatorIds.get(name);
  if (id === undefined) {
    const [base, overload = ""] = name.split(".");
    id = getBinding().op(`aten::${base}`, overload);
    operatorIds.set(name, id);
  }
  return getBinding().call(id, args) as Result;
}

/**
 * Releases every tensor created during `operation`, since the garbage collector does not track their memory. Returned
 * tensors (directly, or in arrays and plain objects) move to the enclosing scope. `operation` must be synchronous.
 */
export function scope<Result>(operation: () => Result): Result {
  const createdTensors: Tensor[] = [];
  const returnedTensors = new Set<Tensor>();
  scopes.push(createdTensors);
  try {
    const result = operation();
    if (result instanceof Promise) throw new TypeError("a tensor scope cannot be async");
    collectTensors(result, returnedTensors);
    return result;
  } finally {
    scopes.pop();
    const releasedHandles: number[] = [];
    for (const tensor of createdTensors) {
      if (returnedTensors.has(tensor)) scopes.at(-1)?.push(tensor);
      else if (!tensor.isKept) releasedHandles.push(tensor.handle);
    }
    binding?.release(releasedHandles);
  }
}

function collectTensors(value: unknown, tensors: Set<Tensor>): void {
  if (value instanceof Tensor) tensors.add(value);
  else if (Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype))
    for (const item of Object.values(value)) collectTensors(item, tensors);
}

const toDimList = (dim: number | number[] | undefined) => (typeof dim === "number" ? [dim] : dim);

/** Methods are named as in PyTorch. Those ending in `_` change the tensor in place. For other operators, use `op`. */
export class Tensor {
  readonly handle: number;
  isKept = false;

  constructor(handle: number) {
    this.handle = handle;
    scopes.at(-1)?.push(this);
  }

  /** Lets the tensor outlive every scope, until it is disposed. */
  keep(): this {
    this.isKept = true;
    return this;
  }

  [Symbol.dispose](): void {
    getBinding().release([this.handle]);
  }

  get shape(): number[] {
    return getBinding().shape(this);
  }
  get dtype(): Dtype {
    const code = getBinding().dtype(this);
    return findDtype((info) => info.code === code)!;
  }
  get device(): Device {
    return getBinding().device(this) as Device;
  }
  size(dim: number): number {
    return this.shape.at(dim)!;
  }

  item(): number {
    return Number(op<number | boolean>("item", this));
  }
  /** A copy of the values in row-major order, as float32. */
  toFloat32Array(): Float32Array<ArrayBuffer> {
    return new Float32Array(this.toBytes("float32").buffer);
  }
  /** A copy of the values in row-major order. */
  toArray(): number[] {
    return Array.from(new Float64Array(this.toBytes("float64").buffer));
  }
  toBytes(dtype = this.dtype): Uint8Array<ArrayBuffer> {
    const data = new DTYPES[dtype].arrayType(countElements(this.shape));
    scope(() => void getBinding().borrow(getByteView(data), DTYPES[dtype].code).view(this.shape).copy_(this.detach()));
    return new Uint8Array(data.buffer);
  }

  /** Converts the dtype or moves to a device. Does not copy if the tensor already matches `target`. */
  to(target: Dtype | Device): Tensor {
    return target === "cpu" || target === "cuda"
      ? op("to.dtype_layout", this, null, null, target)
      : op("to.dtype", this, DTYPES[target].code);
  }

  detach(): Tensor {
    return op("detach", this);
  }
  clone(): Tensor {
    return op("clone", this);
  }
  contiguous(): Tensor {
    return op("contiguous", this);
  }

  view(shape: readonly number[]): Tensor {
    return op("view", this, shape);
  }
  reshape(shape: readonly number[]): Tensor {
    return op("reshape", this, shape);
  }
  expand(shape: readonly number[]): Tensor {
    return op("expand", this, shape);
  }
  permute(order: readonly number[]): Tensor {
    return op("permute", this, order);
  }
  transpose(first = -2, second = -1): Tensor {
    return op("transpose.int", this, first, second);
  }
  unsqueeze(dim: number): Tensor {
    return op("unsqueeze", this, dim);
  }
  squeeze(dim: number): Tensor {
    return op("squeeze.dim", this, dim);
  }
  flatten(start = 0, end = -1): Tensor {
    return op("flatten.using_ints", this, start, end);
  }
  slice(dim: number, start: number, end?: number): Tensor {
    return op("slice.Tensor", this, dim, start, end);
  }
  select(dim: number, index: number): Tensor {
    return op("select.int", this, dim, index);
  }
  indexSelect(dim: number, indices: Tensor): Tensor {
    return op("index_select", this, dim, indices);
  }
  gather(dim: number, indices: Tensor): Tensor {
    return op("gather", this, dim, indices);
  }
  chunk(count: number, dim: number): Tensor[] {
    return op("chunk", this, count, dim);
  }
  unbind(dim: number): Tensor[] {
    return op("unbind.int", this, dim);
  }

  add(other: Operand, alpha = 1): Tensor {
    return op("add.Tensor", this, other, alpha);
  }
  sub(other: Operand): Tensor {
    return op("sub.Tensor", this, other);
  }
  mul(other: Operand): Tensor {
    return op("mul.Tensor", this, other);
  }
  div(other: Operand): Tensor {
    return op("div.Tensor", this, other);
  }
  matmul(other: Tensor): Tensor {
    return op("matmul", this, other);
  }
  pow(exponent: number): Tensor {
    return op("pow.Tensor_Scalar", this, exponent);
  }
  clamp(min: number | null, max: number | null = null): Tensor {
    return op("clamp", this, min, max);
  }
  maskedFill(mask: Tensor, value: number): Tensor {
    return op("masked_fill.Scalar", this, mask, value);
  }
  neg(): Tensor {
    return op("neg", this);
  }
  abs(): Tensor {
    return op("abs", this);
  }
  square(): Tensor {
    return op("square", this);
  }
  sqrt(): Tensor {
    return op("sqrt", this);
  }
  exp(): Tensor {
    return op("exp", this);
  }
  log(): Tensor {
    return op("log", this);
  }
  tanh(): Tensor {
    return op("tanh", this);
  }
  sigmoid(): Tensor {
    return op("sigmoid", this);
  }
  relu(): Tensor {
    return op("relu", this);
  }
  gelu(): Tensor {
    return op("gelu", this);
  }
  silu(): Tensor {
    return op("silu", this);
  }

  softmax(dim = -1): Tensor {
    return op("softmax.int", this, dim);
  }
  logSoftmax(dim = -1): Tensor {
    return op("log_softmax.int", this, dim);
  }
  sum(dim?: number | number[], keepDim = false): Tensor {
    return op("sum.dim_IntList", this, toDimList(dim), keepDim);
  }
  mean(dim?: number | number[], keepDim = false): Tensor {
    return op("mean.dim", this, toDimList(dim), keepDim);
  }
  amax(dim: number | number[], keepDim = false): Tensor {
    return op("amax", this, toDimList(dim), keepDim);
  }
  argmax(dim: number): Tensor {
    return op("argmax", this, dim);
  }

  copy_(source: Tensor): Tensor {
    return op("copy_", this, source);
  }
  add_(other: Operand, alpha = 1): Tensor {
    return op("add_.Tensor", this, other, alpha);
  }
  mul_(other: Operand): Tensor {
    return op("mul_.Tensor", this, other);
  }
}
