import { readFileSync, writeFileSync } from "node:fs";
import { decodeSafetensors, encodeSafetensors, type StoredTensor } from "../../tensor/index.ts";

const FORMAT_VERSION = "1";

/** Writes `tensors` as a safetensors file, with `description` as JSON in its metadata. */
export function saveCheckpoint(path: string, description: unknown, tensors: Record<string, StoredTensor>): void {
  writeFileSync(path, encodeSafetensors(tensors, { format: FORMAT_VERSION, description: JSON.stringify(description) }));
}

export function loadCheckpoint<Description>(path: string): {
  description: Description;
  tensors: Record<string, StoredTensor>;
} {
  const { tensors, metadata } = decodeSafetensors(readFileSync(path));
  if (metadata.format !== FORMAT_VERSION)
    throw new Error(`checkpoint ${path} has format ${metadata.format}, expected ${FORMAT_VERSION}; retrain the model`);
  return { description: JSON.parse(metadata.description!), tensors };
}
