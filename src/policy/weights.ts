import { countElements } from "../tensor/dtypes.ts";
import { Random } from "../tensor/random.ts";
import { encodeSafetensors, storeArray } from "../tensor/safetensors.ts";
import { MANIFEST, type Manifest } from "./architecture.ts";

/** Encodes a valid, untrained weights file without loading libtorch. */
export function createRandomWeights(seed: number, manifest: Manifest = MANIFEST): Buffer {
  const random = new Random(seed);
  const tensors = Object.entries(manifest).map(([name, { shape }]) => {
    const values = new Float32Array(countElements(shape)).map(() => (random.next() - 0.5) / 10);
    return [name, storeArray(values, shape)];
  });
  return encodeSafetensors(Object.fromEntries(tensors));
}
