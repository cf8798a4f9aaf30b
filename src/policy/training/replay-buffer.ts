import { countElements } from "../../tensor/dtypes.ts";
import { type Device, type Random, type Tensor, tensor } from "../../tensor/index.ts";
import { MAX_OBJECT_COUNT, OBJECT_FEATURE_COUNT } from "../architecture.ts";
import { OBJECT_COLUMNS } from "../perception/features.ts";
import { concatRows, FIELD_NAMES, type Field, getRowShape, isDemoField, type Shard } from "./shards.ts";

export type Batch = Record<Field, Tensor>;

/** A demonstration group's row in `shard`, and the rows of its steps. */
interface GroupLocation {
  shard: Shard;
  groupIndex: number;
  stepRows: number[];
}

/** Stores the newest shards, up to `maxStepCount` steps, and samples training batches from them. */
export class ReplayBuffer {
  /** One element per stored step, so that sampling is uniform over steps rather than groups. */
  #stepGroups: GroupLocation[] = [];
  readonly #shards: Shard[] = [];
  readonly #maxStepCount: number;

  constructor(maxStepCount: number) {
    this.#maxStepCount = maxStepCount;
  }

  get stepCount(): number {
    return this.#stepGroups.length;
  }

  get shardCount(): number {
    return this.#shards.length;
  }

  add(shard: Shard): void {
    for (const [groupIndex, stepRows] of Map.groupBy(shard.lesson.keys(), (step) => shard.lesson[step]!)) {
      const location = { shard, groupIndex, stepRows };
      for (const _ of stepRows) this.#stepGroups.push(location);
    }
    this.#shards.push(shard);
    while (this.stepCount > this.#maxStepCount && this.shardCount > 1) {
      this.#stepGroups = this.#stepGroups.slice(this.#shards.shift()!.lesson.length);
    }
  }

  /** Samples `stepsPerGroup` steps per demonstration, which amortises the cost of encoding it. */
  sampleBatch(
    random: Random,
    { groupCount, stepsPerGroup, device }: { groupCount: number; stepsPerGroup: number; device: Device },
  ): Batch {
    const groups = Array.from({ length: groupCount }, () => this.#stepGroups[random.nextInt(this.stepCount)]!);
    const demos = groups.map(({ shard, groupIndex }) => ({ shard, row: groupIndex }));
    const steps = groups.flatMap(({ shard, stepRows }) =>
      Array.from({ length: stepsPerGroup }, () => ({ shard, row: stepRows[random.nextInt(stepRows.length)]! })),
    );
    const gatherField = (field: Field) => {
      const rowSize = countElements(getRowShape(field));
      const rows = isDemoField(field) ? demos : steps;
      return concatRows(
        field,
        rows.map(({ shard, row }) => shard[field].subarray(row * rowSize, (row + 1) * rowSize)),
      );
    };
    const arrays = Object.fromEntries(FIELD_NAMES.map((field) => [field, gatherField(field)])) as Shard;
    arrays.lesson = arrays.lesson.map((_, step) => Math.floor(step / stepsPerGroup));
    const usedRowCount = Math.max(countUsedRows(arrays.things), countUsedRows(arrays.demo_things));
    const tensors = FIELD_NAMES.map((field) => {
      const values = arrays[field];
      const shape = [(isDemoField(field) ? demos : steps).length, ...getRowShape(field)];
      const fieldTensor = tensor(values, shape, { device, dtype: values instanceof Int32Array ? "int64" : "float32" });
      return [field, shape[1] === MAX_OBJECT_COUNT ? fieldTensor.slice(1, 0, usedRowCount).contiguous() : fieldTensor];
    });
    return Object.fromEntries(tensors);
  }
}

/** Object rows beyond this count are padding in the whole batch, and can be sliced off. */
function countUsedRows(objects: Shard[Field]): number {
  let usedRowCount = 1;
  for (let row = 0; row * OBJECT_FEATURE_COUNT < objects.length; row++) {
    if (objects[row * OBJECT_FEATURE_COUNT + OBJECT_COLUMNS.present])
      usedRowCount = Math.max(usedRowCount, 1 + (row % MAX_OBJECT_COUNT));
  }
  return usedRowCount;
}
