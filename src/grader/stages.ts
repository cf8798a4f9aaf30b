import type { OnProgress } from "../base/progress.ts";
import { attachFaultContext, type Stage } from "./faults.ts";

export interface StageTracker {
  enterStage(stage: Stage): void;
}

export interface StageOptions {
  stageTracker?: StageTracker;
  signal?: AbortSignal;
  onProgress?: OnProgress;
}

/** Runs `operation`, and attaches `stage` to any error that it throws. An outer stage overwrites a nested one. */
export async function runStage<Value>(
  stage: Stage,
  { stageTracker, signal, onProgress }: StageOptions,
  operation: () => Value | Promise<Value>,
): Promise<Value> {
  try {
    signal?.throwIfAborted();
    stageTracker?.enterStage(stage);
    onProgress?.({ stage });
    return await operation();
  } catch (error) {
    throw attachFaultContext(signal?.aborted ? signal.reason : error, { stage });
  }
}
