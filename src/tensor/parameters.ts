import { borrow, full, tensor } from "./create.ts";
import { countElements, type Device, DTYPES, findDtype } from "./dtypes.ts";
import { noGrad } from "./modes.ts";
import { Random } from "./random.ts";
import type { StoredTensor } from "./safetensors.ts";
import { op, scope, type Tensor } from "./tensor.ts";

/** A constant, a uniform distribution within ±`uniform`, or a normal distribution with standard deviation `normal`. */
export type Initialiser = number | { uniform: number } | { normal: number };

/** A model's trainable float32 tensors by name, in insertion order. They outlive scopes until this is disposed. */
export class Parameters {
  readonly named: Record<string, Tensor> = {};
  readonly device: Device;
  readonly #random: Random;

  constructor({ device = "cpu", seed = 0 }: { device?: Device; seed?: number } = {}) {
    this.device = device;
    this.#random = new Random(seed);
  }

  get all(): Tensor[] {
    return Object.values(this.named);
  }

  get count(): number {
    return this.all.reduce((total, parameter) => total + countElements(parameter.shape), 0);
  }

  add(name: string, shape: readonly number[], initial: Initialiser): Tensor {
    if (Object.hasOwn(this.named, name)) throw new Error(`duplicate parameter name ${name}`);
    this.named[name] = scope(() => op("requires_grad_", this.#createInitialTensor(shape, initial), true)).keep();
    return this.named[name];
  }

  #createInitialTensor(shape: readonly number[], initial: Initialiser): Tensor {
    const { device } = this;
    if (typeof initial === "number") return full(shape, initial, { device });
    const values = new Float32Array(countElements(shape));
    const random = this.#random;
    if ("normal" in initial)
      for (let index = 0; index < values.length; index++) values[index] = random.normal() * initial.normal;
    else for (let index = 0; index < values.length; index++) values[index] = (2 * random.next() - 1) * initial.uniform;
    return tensor(values, shape, { device });
  }

  [Symbol.dispose](): void {
    for (const parameter of this.all) parameter[Symbol.dispose]();
  }
}

/** Copies the tensors to the form that `encodeSafetensors` takes. */
export function storeTensors(namedTensors: Record<string, Tensor>): Record<string, StoredTensor> {
  const storeTensor = (parameter: Tensor) => ({
    dtype: DTYPES[parameter.dtype].safetensorsDtype,
    shape: parameter.shape,
    bytes: parameter.toBytes(),
  });
  return Object.fromEntries(Object.entries(namedTensors).map(([name, parameter]) => [name, storeTensor(parameter)]));
}

/** Overwrites each of `namedTensors` with the `stored` tensor of the same name, whose shape must match. */
export function restoreTensors(namedTensors: Record<string, Tensor>, stored: Record<string, StoredTensor>): void {
  for (const [name, target] of Object.entries(namedTensors)) {
    const source = stored[name];
    if (!source) throw new Error(`tensor ${name} is missing from the stored tensors`);
    if (`${source.shape}` !== `${target.shape}`)
      throw new Error(`${name} is stored with shape [${source.shape}], but [${target.shape}] is required`);
    const dtype = findDtype((info) => info.safetensorsDtype === source.dtype);
    if (!dtype) throw new Error(`${name} is stored as ${source.dtype}, which the tensor engine does not support`);
    // Copies the bytes to align them, since a file's offsets may be unaligned.
    scope(() => noGrad(() => void target.copy_(borrow(new Uint8Array(source.bytes), source.shape, dtype))));
  }
}
