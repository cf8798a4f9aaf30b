// A training run's checkpoint and shards. They are stored in a sibling of the entry directory, since an entry may
// contain only the weights.
import { existsSync } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { getErrorMessage, hasErrorCode, InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { LEVELS, TASK_NAMES } from "../../tabletop/types.ts";
import { decodeSafetensors, encodeSafetensors, restoreTensors, storeTensors, type Tensor } from "../../tensor/index.ts";
import { ARCHITECTURE } from "../architecture.ts";
import { listShards } from "./shards.ts";

const CHECKPOINT_FORMAT = `${ARCHITECTURE}-training/1`;

/** The keys are the stored format. The checkpoint contains this as JSON, under the metadata key `standing`. */
const trainingStateSchema = z.object({
  format: z.literal(CHECKPOINT_FORMAT),
  level: z.literal(LEVELS),
  seed: z.int(),
  /** The SHA-256 of the initial weights. */
  from: z.string().optional(),
  /** The SHA-256 of the last weights files written to the entry. The run may overwrite only these. */
  written: z.array(z.string()).default([]),
  steps: z.int(),
  seconds: z.number(),
  cpuSeconds: z.number(),
  /** The number of shards requested so far, which is the next shard's index and determines its seed. */
  orders: z.int(),
  episodes: z.int(),
  /** Per task, the latest outcomes of episodes controlled entirely by the learner, in unseen scenes. */
  recent: z.partialRecord(z.enum(TASK_NAMES), z.array(z.boolean())),
});

export type TrainingState = z.output<typeof trainingStateSchema>;

export function createTrainingState(start: Pick<TrainingState, "level" | "seed" | "from">): TrainingState {
  return {
    format: CHECKPOINT_FORMAT,
    ...start,
    written: [],
    steps: 0,
    seconds: 0,
    cpuSeconds: 0,
    orders: 0,
    episodes: 0,
    recent: {},
  };
}

/** Call before any long-running work, so that an invalid `--out` fails early. */
export async function createOutputDirectory(outputDirectory: string): Promise<void> {
  await mkdir(outputDirectory, { recursive: true }).catch((error) => {
    throw hasErrorCode(error, "EEXIST", "ENOTDIR")
      ? new InputError(`--out ${outputDirectory} is a file or is below a file; pass a directory`)
      : error;
  });
}

export class Workspace {
  readonly directory: string;
  readonly #checkpointPath: string;
  readonly #shardDirectory: string;

  constructor(outputDirectory: string) {
    this.directory = `${resolve(outputDirectory)}.training`;
    this.#checkpointPath = join(this.directory, "state.safetensors");
    this.#shardDirectory = join(this.directory, "shards");
  }

  /** Overwrites `tensors` from the checkpoint and returns its state, or returns undefined if there is no checkpoint. */
  async restoreCheckpoint(tensors: Record<string, Tensor>): Promise<TrainingState | undefined> {
    if (!existsSync(this.#checkpointPath)) return undefined;
    const bytes = await readFile(this.#checkpointPath);
    try {
      const checkpoint = decodeSafetensors(bytes);
      const state = trainingStateSchema.parse(JSON.parse(checkpoint.metadata.standing ?? ""));
      restoreTensors(tensors, checkpoint.tensors);
      return state;
    } catch (error) {
      throw new InputError(
        `${this.#checkpointPath} cannot be resumed (${getErrorMessage(error)}). Delete ${this.directory} to restart training`,
      );
    }
  }

  saveCheckpoint(tensors: Record<string, Tensor>, state: TrainingState): Promise<void> {
    return writeFileAtomic(
      this.#checkpointPath,
      encodeSafetensors(storeTensors(tensors), { standing: JSON.stringify(state) }),
    );
  }

  /** Returns shard paths, oldest first. */
  async listShards(): Promise<string[]> {
    await mkdir(this.#shardDirectory, { recursive: true });
    return listShards(this.#shardDirectory);
  }

  addShard(shardIndex: number, bytes: Uint8Array): Promise<void> {
    return writeFileAtomic(join(this.#shardDirectory, `${String(shardIndex).padStart(9, "0")}.safetensors`), bytes);
  }

  async keepNewestShards(shardCount: number): Promise<void> {
    for (const path of (await this.listShards()).slice(0, -shardCount)) await rm(path);
  }
}
