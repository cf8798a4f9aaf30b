// The checkpoint files that the neural recipe writes to its output directory, in addition to the mixer's.

import { join } from "node:path";
import type { Precision, StoredTensor } from "../../../tensor/index.ts";
import { loadCheckpoint, saveCheckpoint } from "../../transformer/storage.ts";
import type { InferenceOptions, StoredMember } from "../inference/ensemble.ts";
import type { TransformerConfig } from "./network.ts";

export const INDEX_FILE = "neural.safetensors";

export interface ModelDescription {
  tokenStrings: string[];
  shape: TransformerConfig;
  memberCount: number;
  hasMixer: boolean;
  /**
   * The inference precision. Fixed in training, because two launches with different precisions would fail the audit.
   */
  precision: Precision;
  inferenceOptions: InferenceOptions;
}

/** `ModelDescription` with the keys of checkpoint format 1. */
type StoredDescription = ReturnType<typeof serializeDescription>;

function serializeDescription(description: ModelDescription) {
  const { tokenStrings, shape, memberCount, hasMixer, inferenceOptions, precision } = description;
  return { spellings: tokenStrings, shape, members: memberCount, hasMixer, reading: inferenceOptions, precision };
}

function deserializeDescription({ spellings, members, reading, ...sharedFields }: StoredDescription): ModelDescription {
  return { ...sharedFields, tokenStrings: spellings, memberCount: members, inferenceOptions: reading };
}

/** The index file contains `description`, and the gate's weights once the gate has been fitted. */
export function saveIndex(
  directory: string,
  description: ModelDescription,
  gate: Record<string, StoredTensor> = {},
): void {
  saveCheckpoint(join(directory, INDEX_FILE), serializeDescription(description), gate);
}

export function loadIndex(directory: string): { description: ModelDescription; gate: Record<string, StoredTensor> } {
  const { description, tensors } = loadCheckpoint<StoredDescription>(join(directory, INDEX_FILE));
  return { description: deserializeDescription(description), gate: tensors };
}

const getMemberPath = (directory: string, memberIndex: number, part: keyof StoredMember) =>
  join(directory, `member-${memberIndex}-${part}.safetensors`);

export function saveMember(directory: string, memberIndex: number, storedMember: StoredMember): void {
  for (const part of ["weights", "gradientSizes"] as const)
    saveCheckpoint(getMemberPath(directory, memberIndex, part), null, storedMember[part]);
}

export function loadMember(directory: string, memberIndex: number): StoredMember {
  const loadPart = (part: keyof StoredMember) => loadCheckpoint(getMemberPath(directory, memberIndex, part)).tensors;
  return { weights: loadPart("weights"), gradientSizes: loadPart("gradientSizes") };
}
