import { join } from "node:path";
import type { StoredTensor } from "../../tensor/index.ts";
import type { Merge } from "../transformer/bpe.ts";
import { loadCheckpoint, saveCheckpoint } from "../transformer/storage.ts";
import type { Gpt2Config } from "./gpt2.ts";

export const CHECKPOINT_FILE = "baseline.safetensors";

interface BaselineCheckpoint {
  shape: Gpt2Config;
  merges: Merge[];
  tensors: Record<string, StoredTensor>;
}

/** Checkpoint format 1 stores `Merge.tokenString` under the key `spelling`. */
interface StoredDescription {
  shape: Gpt2Config;
  merges: { pair: number; spelling: string }[];
}

export function saveBaselineCheckpoint(directory: string, { shape, merges, tensors }: BaselineCheckpoint): void {
  const description: StoredDescription = {
    shape,
    merges: merges.map(({ pair, tokenString }) => ({ pair, spelling: tokenString })),
  };
  saveCheckpoint(join(directory, CHECKPOINT_FILE), description, tensors);
}

export function loadBaselineCheckpoint(directory: string): BaselineCheckpoint {
  const { description, tensors } = loadCheckpoint<StoredDescription>(join(directory, CHECKPOINT_FILE));
  const merges = description.merges.map(({ pair, spelling }) => ({ pair, tokenString: spelling }));
  return { shape: description.shape, merges, tensors };
}
