/** The exports of native/binding.cc. `T` is the wrapper class, whose instances have a `handle`. */
export interface Binding<T> {
  /** Checks the libtorch version and registers `wrap`, which converts a new handle to a `T`. */
  start(wrap: (handle: number) => T): string;
  op(name: string, overload: string): number;
  call(op: number, args: readonly unknown[]): unknown;
  grad(loss: T, inputs: readonly T[]): (T | null)[];
  release(handles: readonly number[]): void;
  /** Returns a 1D tensor that shares memory with `bytes`, which the caller must keep alive. */
  borrow(bytes: Uint8Array, dtype: number): T;
  shape(tensor: T): number[];
  dtype(tensor: T): number;
  device(tensor: T): string;
  hasCuda(): boolean;
  liveTensors(): number;
  /** `gradMode` and `autocast` return the previous setting. */
  gradMode(enabled: boolean): boolean;
  autocast(device: string, enabled: boolean): boolean;
  threads(count: number): void;
  seed(seed: number): void;
  retainFreedMemory(): void;
}

/** libtorch or its binding is missing, or fails to load. */
export class EngineUnavailable extends Error {
  override name = "EngineUnavailable";
}

export function loadBinding<T>(wrap: (handle: number) => T): Binding<T> {
  const path = process.env.TILTYARD_BINDING;
  if (!path) throw new EngineUnavailable("the tensor engine is not set up. Run: tiltyard setup");
  const addon = { exports: {} as Binding<T> };
  try {
    process.dlopen(addon, path);
    addon.exports.start(wrap);
  } catch (cause) {
    throw new EngineUnavailable(`the tensor engine failed to load: ${cause}. Run: tiltyard doctor`, { cause });
  }
  return addon.exports;
}
