import { z } from "zod";
import {
  ACTION_SIZE,
  type ActionChunk,
  BENCHMARK_VERSION,
  LEVELS,
  MAX_CHUNK_STEPS,
  MAX_EXPERT_STEPS,
  type Outcome,
  STEP_LIMIT_RATIO,
  TASK_NAMES,
  TERMINATION_REASONS,
  type Trial,
} from "../types.ts";
import { packContainer, unpackContainer } from "./container.ts";

const FORMAT = "tabletop-trace/1";
export const STATE_HASH_BYTES = 8;

/** One action chunk, and the hash of the resulting state. */
export interface TraceEntry {
  chunk: ActionChunk;
  stateHash: Uint8Array;
}

export interface Trace {
  /** The `BENCHMARK_VERSION` that recorded the trace. */
  benchmark: string;
  trial: Trial;
  outcome: Outcome;
  entries: TraceEntry[];
}

const trialSchema = z.strictObject({
  task: z.enum(TASK_NAMES),
  level: z.literal(LEVELS),
  seed: z.int(),
  goal: z.int().min(0),
  stepLimit: z
    .int()
    .min(1)
    .max(STEP_LIMIT_RATIO * MAX_EXPERT_STEPS),
});

const headerSchema = z.strictObject({
  format: z.literal(FORMAT),
  benchmark: z.string(),
  trial: trialSchema,
  outcome: z.strictObject({ ending: z.enum(TERMINATION_REASONS), steps: z.int().min(0), fault: z.string().optional() }),
  chunkSteps: z.array(z.int().min(1).max(MAX_CHUNK_STEPS)),
});

export function encodeTrace({ trial, outcome, entries }: Omit<Trace, "benchmark">): Uint8Array {
  const chunkSteps = entries.map(({ chunk }) => chunk.length / ACTION_SIZE);
  const arrays = entries.flatMap(({ chunk, stateHash }) => [chunk, stateHash]);
  return packContainer({ format: FORMAT, benchmark: BENCHMARK_VERSION, trial, outcome, chunkSteps }, arrays);
}

/** Throws an `InputError` if `bytes` is not a valid trace. Does not load the simulator. */
export function decodeTrace(bytes: Uint8Array): Trace {
  return unpackContainer(bytes, "trace", headerSchema, ({ benchmark, trial, outcome, chunkSteps }, reader) => {
    const entries = chunkSteps.map((stepCount) => ({
      chunk: reader.readFloats(stepCount * ACTION_SIZE),
      stateHash: reader.readBytes(STATE_HASH_BYTES),
    }));
    return { benchmark, trial, outcome, entries };
  });
}
