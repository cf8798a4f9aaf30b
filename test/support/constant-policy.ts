import { MANIFEST } from "../../src/policy/architecture.ts";
import { encodeSafetensors, storeArray } from "../../src/tensor/safetensors.ts";
import { createTestDirectory } from "./index.ts";

/** Creates a `vector` entry directory in which every weight equals `value`. */
export function createConstantPolicyEntry(value) {
  const createFilledTensor = (shape) =>
    storeArray(new Float32Array(shape.reduce((a, b) => a * b, 1)).fill(value), shape);
  const tensors = Object.entries(MANIFEST).map(([name, { shape }]) => [name, createFilledTensor(shape)]);
  return createTestDirectory({ "model.safetensors": encodeSafetensors(Object.fromEntries(tensors)) });
}
