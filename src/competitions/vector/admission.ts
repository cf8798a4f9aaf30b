// Static validation of weights. Does not execute the entry, or load libtorch or the simulator.

import { createHash, type Hash } from "node:crypto";
import { existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { join, resolve } from "node:path";
import { EntrantFault, HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { computeFileSha256 } from "../../base/hash.ts";
import { sumBy } from "../../base/sum.ts";
import { formatBytes } from "../../base/text.ts";
import type { ListedFile, Refusal } from "../../ladder/competition.ts";
import { MANIFEST, type Manifest, TRAINING_ONLY_TENSORS, WEIGHTS_FILE } from "../../policy/architecture.ts";
import { readHeader, SafetensorsError, type TensorSpan } from "../../tensor/safetensors.ts";
import type { VectorSettings } from "./settings.ts";

const OPTIONAL_FILES = ["README.md", ".gitattributes"];
const MAX_OPTIONAL_FILE_BYTES = 2 ** 20;
const MAX_WEIGHTS_BYTES = { tabletop: 4 * 2 ** 20, robotwin: 8 * 2 ** 30 };
const CHUNK_VALUE_COUNT = 2 ** 20;
const MISSING_WEIGHTS_MESSAGE = `the entry has no ${WEIGHTS_FILE}`;

export function screenListing(listing: ListedFile[], settings: VectorSettings, digest?: string): Refusal | undefined {
  const unexpectedFiles = listing.filter(({ path }) => path !== WEIGHTS_FILE && !OPTIONAL_FILES.includes(path));
  if (unexpectedFiles.length > 0) {
    const names = unexpectedFiles.map(({ path }) => path).sort();
    return {
      refused: `an entry may contain only ${WEIGHTS_FILE}, ${OPTIONAL_FILES.join(" and ")}, not ${formatTruncatedList(names, ", ")}`,
    };
  }
  const weights = listing.find(({ path }) => path === WEIGHTS_FILE);
  if (!weights) return { refused: MISSING_WEIGHTS_MESSAGE };
  for (const { path, size } of listing) {
    const maxBytes = path === WEIGHTS_FILE ? MAX_WEIGHTS_BYTES[settings.benchmark] : MAX_OPTIONAL_FILE_BYTES;
    if (size > maxBytes)
      return { refused: `${path} has ${size} bytes, exceeding the limit of ${formatBytes(maxBytes)}` };
  }
  if (digest === undefined || weights.sha256 === digest) return undefined;
  if (weights.sha256 === undefined) return { refused: `${WEIGHTS_FILE} is not stored in Git LFS` };
  return { refused: `${WEIGHTS_FILE} hashes to ${weights.sha256}, but the committed digest is ${digest}` };
}

export function computeWeightsDigest(directory: string): Promise<string> {
  return computeFileSha256(join(directory, WEIGHTS_FILE)).catch((error) => {
    throw hasErrorCode(error, "ENOENT", "EISDIR") ? new EntrantFault(MISSING_WEIGHTS_MESSAGE) : error;
  });
}

export interface CheckedWeights {
  /** SHA-256 of the inference tensors' values. Invariant to tensor order, padding, metadata and the sign of zero. */
  fingerprint: string;
  tensors: number;
  values: number;
}

/** Validates the header and every value, in 4 MiB chunks. Throws an `EntrantFault` that names the violated rule. */
export async function checkWeights(path: string, manifest: Manifest, signal?: AbortSignal): Promise<CheckedWeights> {
  const { tensors } = await readHeader(path).catch((error) => {
    throw error instanceof SafetensorsError ? new EntrantFault(`${WEIGHTS_FILE}: ${error.message}`) : error;
  });
  const mismatches = listManifestMismatches(manifest, tensors);
  if (mismatches.length > 0) {
    throw new EntrantFault(`${WEIGHTS_FILE} is not the pinned architecture: ${formatTruncatedList(mismatches, "; ")}`);
  }
  await using file = await open(path);
  const hash = createHash("sha256");
  const chunk = new Int32Array(CHUNK_VALUE_COUNT);
  for (const tensor of tensors.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    signal?.throwIfAborted();
    await checkValues(file, tensor, chunk, TRAINING_ONLY_TENSORS.test(tensor.name) ? undefined : hash);
  }
  const valueCount = sumBy(tensors, ({ start, end }) => (end - start) / 4);
  return { fingerprint: hash.digest("hex"), tensors: tensors.length, values: valueCount };
}

/** Validates the weights in a user-supplied `directory` against the `tabletop` manifest, and returns their path. */
export async function resolveValidWeights(directory: string): Promise<string> {
  const path = resolve(directory, WEIGHTS_FILE);
  if (!existsSync(path)) throw new InputError(`${directory} is not a directory that contains ${WEIGHTS_FILE}`);
  await checkWeights(path, MANIFEST);
  return path;
}

function listManifestMismatches(manifest: Manifest, tensors: TensorSpan[]): string[] {
  const tensorNames = new Set(tensors.map(({ name }) => name));
  const mismatches = tensors.flatMap(({ name, dtype, shape }) => {
    if (!Object.hasOwn(manifest, name)) return `${JSON.stringify(name.slice(0, 80))} is not one of its tensors`;
    const expected = manifest[name]!;
    if (dtype !== expected.dtype) return `${name} is ${dtype}, not ${expected.dtype}`;
    return `${shape}` === `${expected.shape}` ? [] : `${name} has shape [${shape}], not [${expected.shape}]`;
  });
  const missingNames = Object.keys(manifest).filter((name) => !tensorNames.has(name));
  return [...mismatches.sort(), ...missingNames.map((name) => `${name} is missing`)];
}

const EXPONENT_MASK = 0x7f800000;
const NEGATIVE_ZERO_BITS = 1 << 31;

async function checkValues(file: FileHandle, { name, start, end }: TensorSpan, chunk: Int32Array, hash?: Hash) {
  const isScale = name.endsWith(".scale");
  for (let offset = start; offset < end; offset += chunk.byteLength) {
    const bits = chunk.subarray(0, (end - offset) / 4);
    const { bytesRead } = await file.read(bits, 0, bits.byteLength, offset);
    if (bytesRead < bits.byteLength) throw new HarnessFault(`${WEIGHTS_FILE} was truncated during validation`);
    if (!normalizeZerosIfFinite(bits)) throw new EntrantFault(`${WEIGHTS_FILE}: ${name} contains NaN or an infinity`);
    if (isScale && bits.includes(0)) throw new EntrantFault(`${WEIGHTS_FILE}: ${name} contains a zero scale`);
    hash?.update(bits);
  }
}

/** Replaces −0 with 0 in the float32 bit patterns `bits`. Returns false at the first NaN or infinity. */
function normalizeZerosIfFinite(bits: Int32Array): boolean {
  for (let index = 0; index < bits.length; index++) {
    const value = bits[index]!;
    if ((value & EXPONENT_MASK) === EXPONENT_MASK) return false;
    if (value === NEGATIVE_ZERO_BITS) bits[index] = 0;
  }
  return true;
}

function formatTruncatedList(items: string[], separator: string): string {
  return [...items.slice(0, 3), ...(items.length > 3 ? [`and ${items.length - 3} more`] : [])].join(separator);
}
