// Training data as safetensors. docs/vector.md describes each tensor.
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { hasErrorCode, InputError } from "../../base/faults.ts";
import { formatBytes } from "../../base/text.ts";
import { countElements } from "../../tensor/dtypes.ts";
import {
  decodeSafetensors,
  encodeSafetensors,
  readStoredValues,
  SafetensorsError,
  storeArray,
} from "../../tensor/safetensors.ts";
import {
  ARCHITECTURE,
  ARM_FEATURE_COUNT,
  DEMO_FRAME_COUNT,
  INTERACTION_FEATURE_COUNT,
  MAX_OBJECT_COUNT,
  MODE_COUNT,
  OBJECT_FEATURE_COUNT,
  ROLE_COUNT,
  TASK_CLASS_COUNT,
  WAYPOINT_SIZE,
} from "../architecture.ts";
import { OBJECT_COLUMNS } from "../perception/features.ts";

const SHARD_FORMAT = `${ARCHITECTURE}-shard/1`;
const MAX_SHARD_BYTES = 2 ** 30;

export const EPISODES_PER_GROUP = 3;

/** The label that `crossEntropy` ignores. */
export const IGNORE_INDEX = -100;

/**
 * Each tensor's dtype and row shape. `demo_` tensors have one row per demonstration group, the others one per step. The
 * keys are the stored format: `things` are object features, `demo_visits` are interaction features, and `lesson` is the
 * step's group index.
 */
const FIELDS = {
  demo_things: ["float32", MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT],
  demo_visits: ["float32", MAX_OBJECT_COUNT, DEMO_FRAME_COUNT, INTERACTION_FEATURE_COUNT],
  demo_task: ["int32"],
  lesson: ["int32"],
  things: ["float32", MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT],
  arms: ["float32", 2, ARM_FEATURE_COUNT],
  actions: ["float32", 2, WAYPOINT_SIZE],
  modes: ["int32", 2],
  pointers: ["int32", 2, 2],
  roles: ["int32", MAX_OBJECT_COUNT],
} as const;

export type Field = keyof typeof FIELDS;
type DemoField = Extract<Field, `demo_${string}`>;
export type Shard = Record<Field, Float32Array | Int32Array>;
export type Step = Record<Exclude<Field, DemoField | "lesson">, ArrayLike<number>>;

/** One demonstration, and the steps of several episodes with the same goal. */
export type DemoGroup = Record<DemoField, ArrayLike<number>> & { steps: Step[] };

export const FIELD_NAMES = Object.keys(FIELDS) as Field[];
export const isDemoField = (field: Field): field is DemoField => field.startsWith("demo_");
export const getRowShape = (field: Field) => FIELDS[field].slice(1) as number[];

export function concatRows(field: Field, rows: ArrayLike<number>[]): Shard[Field] {
  const rowSize = countElements(getRowShape(field));
  const joined = new (FIELDS[field][0] === "int32" ? Int32Array : Float32Array)(rows.length * rowSize);
  for (const [index, row] of rows.entries()) joined.set(row, index * rowSize);
  return joined;
}

export function encodeShard(groups: DemoGroup[], metadata: Record<string, string> = {}): Buffer {
  const steps = groups.flatMap(({ steps }, index) => steps.map((step) => ({ ...step, lesson: [index] })));
  const tensors = FIELD_NAMES.map((field) => {
    const rows = isDemoField(field) ? groups.map((group) => group[field]) : steps.map((step) => step[field]);
    return [field, storeArray(concatRows(field, rows), [rows.length, ...getRowShape(field)])];
  });
  return encodeSafetensors(Object.fromEntries(tensors), { ...metadata, format: SHARD_FORMAT });
}

export function decodeShard(bytes: Uint8Array): Shard {
  const { tensors, metadata } = decodeSafetensors(bytes);
  if (metadata.format !== SHARD_FORMAT) throw new SafetensorsError(`its metadata.format is not ${SHARD_FORMAT}`);
  const fields = FIELD_NAMES.map((field) => {
    const shape = [tensors[isDemoField(field) ? "demo_task" : "lesson"]?.shape[0], ...getRowShape(field)];
    if (`${tensors[field]?.shape}` !== `${shape}`) throw new SafetensorsError(`${field} must have shape [${shape}]`);
    return [field, readStoredValues(tensors[field]!, FIELDS[field][0])];
  });
  const shard: Shard = Object.fromEntries(fields);
  validateLabels(shard);
  return shard;
}

/** An out-of-range label would silently train on a wrong target, or crash a run hours after it starts. */
function validateLabels(shard: Shard): void {
  const classCounts = {
    demo_task: TASK_CLASS_COUNT,
    lesson: shard.demo_task.length,
    modes: MODE_COUNT,
    roles: ROLE_COUNT,
  };
  for (const [field, classCount] of Object.entries(classCounts) as [Field, number][]) {
    const invalidValue = shard[field].find(
      (value) => value >= classCount || (value < 0 && (field !== "roles" || value !== IGNORE_INDEX)),
    );
    if (invalidValue !== undefined)
      throw new SafetensorsError(`${field} contains ${invalidValue}; values must be from 0 to ${classCount - 1}`);
  }
  const isInUse = (step: number, row: number) =>
    row >= 0 &&
    row < MAX_OBJECT_COUNT &&
    shard.things[(step * MAX_OBJECT_COUNT + row) * OBJECT_FEATURE_COUNT + OBJECT_COLUMNS.present] === 1;
  const pointersPerStep = countElements(getRowShape("pointers"));
  if (
    shard.pointers.some((pointer, index) => pointer !== 0 && !isInUse(Math.floor(index / pointersPerStep), pointer - 1))
  )
    throw new SafetensorsError("pointers contains an index of a `things` row that is not in use");
}

/** Returns the paths of the shards in `directory`, sorted by name. */
export async function listShards(directory: string): Promise<string[]> {
  const names = await readdir(directory).catch((error) => {
    throw hasErrorCode(error, "ENOENT", "ENOTDIR") ? new InputError(`${directory} is not a directory`) : error;
  });
  return names
    .filter((name) => /^[^.].*\.safetensors$/.test(name))
    .sort()
    .map((name) => join(directory, name));
}

export async function readShard(path: string): Promise<Shard> {
  const { size: rowSize } = await stat(path);
  if (rowSize > MAX_SHARD_BYTES)
    throw new InputError(
      `${path} is ${formatBytes(rowSize)}, exceeding the shard size limit of ${formatBytes(MAX_SHARD_BYTES)}`,
    );
  try {
    return decodeShard(await readFile(path));
  } catch (error) {
    if (!(error instanceof SafetensorsError)) throw error;
    throw new InputError(`${path} is not a shard from \`tiltyard policy collect\`: ${error.message}`);
  }
}
