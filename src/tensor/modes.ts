import type { Device } from "./dtypes.ts";
import { getBinding, op, type Tensor } from "./tensor.ts";

/** The gradient of a scalar with respect to each input: zeros for an input that it does not depend on. */
export function grad(loss: Tensor, inputs: readonly Tensor[]): Tensor[] {
  return getBinding()
    .grad(loss, inputs)
    .map((gradient, index) => gradient ?? op("zeros_like", inputs[index]));
}

/** Runs `operation` with gradient recording disabled. */
export function noGrad<Result>(operation: () => Result): Result {
  const previousMode = getBinding().gradMode(false);
  try {
    return operation();
  } finally {
    getBinding().gradMode(previousMode);
  }
}

/** Runs `operation` with matrix products in bfloat16, if `enabled`. Call `grad` outside `operation`. */
export function autocast<Result>(device: Device, enabled: boolean, operation: () => Result): Result {
  const previousMode = getBinding().autocast(device, enabled);
  try {
    return operation();
  } finally {
    getBinding().autocast(device, previousMode);
  }
}

export function bestDevice(): Device {
  return getBinding().hasCuda() ? "cuda" : "cpu";
}

/** Sets the intra-op thread count for the calling thread. Worker threads should each set 1. */
export function setThreads(count: number): void {
  getBinding().threads(count);
}

/** Seeds the process-wide generators used by dropout and libtorch's random operators. */
export function manualSeed(seed: number): void {
  getBinding().seed(seed);
}

/** Stops malloc returning freed memory to the OS, which would cause page faults on every training step. */
export function retainFreedMemory(): void {
  getBinding().retainFreedMemory();
}

/** The number of unreleased tensors in this thread. Steady growth indicates a missing `scope`. */
export function liveTensors(): number {
  return getBinding().liveTensors();
}
