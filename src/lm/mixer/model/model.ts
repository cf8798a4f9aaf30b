import { closeSync, openSync, readFileSync, readSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Random } from "../../../tensor/random.ts";
import type { Document } from "../../corpus.ts";
import { CONTEXT_COUNT, WEIGHT_COUNT, WEIGHTS } from "../simd/layout.ts";
import { createMemory } from "../simd/wasm.ts";
import { computeGenreCosts } from "./genres.ts";

/** Plain data with `weights` and `counts` in shared memory, so posting it to a thread does not copy them. */
export interface MixerModel {
  /** Unigram counts, from which the Huffman tree is built. */
  byteCounts: Int32Array;
  genreCosts: Int32Array;
  weights: Float32Array;
  /** The slots of the `CorpusTable`. */
  counts: WebAssembly.Memory;
}

const FORMAT_VERSION = 1;
const SAMPLE_DOCUMENT_COUNT = 200;
/** 1 GiB. */
const MAX_SLOT_COUNT = 2 ** 28;

const allocateSharedBuffer = (length: number) => new SharedArrayBuffer(4 * length);

/** Creates an untrained model whose count table is sized for `corpusBytes` bytes. */
export function initializeMixer(documents: readonly Document[], corpusBytes: number): MixerModel {
  const byteCounts = new Int32Array(256);
  for (const { bytes } of documents.slice(0, SAMPLE_DOCUMENT_COUNT)) for (const byte of bytes) byteCounts[byte]!++;

  // Hidden units start with a small positive bias, and all contexts with equal mixing weights.
  const random = new Random(1);
  const weights = new Float32Array(allocateSharedBuffer(WEIGHT_COUNT));
  for (let index = 0; index < WEIGHTS.gates / 4; index++) weights[index] = (2 * random.next() - 1) * 0.05;
  for (let index = WEIGHTS.nodes / 4; index < WEIGHTS.gates / 4; index++) weights[index]! += 0.2;
  weights.fill(1.5 / CONTEXT_COUNT, WEIGHTS.nodeWeights / 4);

  // The entry count grows sublinearly in `corpusBytes`. The power law is fitted to English text.
  const slotCount = Math.min(2 ** 16 + Math.ceil(7.3e6 * (corpusBytes / 1e6) ** 0.87), MAX_SLOT_COUNT);
  return { byteCounts, genreCosts: computeGenreCosts(documents), weights, counts: createMemory(4 * slotCount, true) };
}

export function saveMixer(model: MixerModel, directory: string): void {
  for (const [part, { buffer }] of Object.entries(model))
    writeFileSync(join(directory, `mixer-${part}.bin`), new Uint8Array(buffer));
  writeFileSync(join(directory, "mixer.json"), JSON.stringify({ format: FORMAT_VERSION }));
}

export function loadMixer(directory: string): MixerModel {
  function loadPart<Part extends { buffer: ArrayBufferLike }>(
    name: keyof MixerModel,
    allocate: (length: number) => Part,
  ): Part {
    const path = join(directory, `mixer-${name}.bin`);
    const { size } = statSync(path);
    const part = allocate(size / 4);
    const fileDescriptor = openSync(path, "r");
    for (let offset = 0; offset < size;) offset += readSync(fileDescriptor, new Uint8Array(part.buffer), { offset });
    closeSync(fileDescriptor);
    return part;
  }
  const { format } = JSON.parse(readFileSync(join(directory, "mixer.json"), "utf8"));
  const weights = loadPart("weights", (length) => new Float32Array(allocateSharedBuffer(length)));
  if (format !== FORMAT_VERSION || weights.length !== WEIGHT_COUNT)
    throw new Error(
      `mixer in ${directory} has format ${format} and ${weights.length} weights, expected format ${FORMAT_VERSION} and ${WEIGHT_COUNT} weights; retrain it with the current code and settings`,
    );
  return {
    byteCounts: loadPart("byteCounts", (length) => new Int32Array(length)),
    genreCosts: loadPart("genreCosts", (length) => new Int32Array(length)),
    weights,
    counts: loadPart("counts", (length) => createMemory(4 * length, true)),
  };
}
