/** Returns an environment variable that the replay contract defines for `train.sh` or `serve.sh`; throws if unset. */
export function requireEnvironmentVariable(name: "CORPUS_DIR" | "OUTPUT_DIR" | "WEIGHTS_DIR"): string {
  const value = process.env[name];
  if (!value)
    throw new Error(
      `environment variable ${name} is not set; set it to a directory, or run this entry with tiltyard grade`,
    );
  return value;
}

export interface TrainingBudget {
  /** The time limit of `train.sh`. */
  seconds: number;
  /** Epoch milliseconds at which training must stop. The remaining margin covers saving the model under load. */
  deadlineMs: number;
}

export function getTrainingBudget(env = process.env, processStartMs = performance.timeOrigin): TrainingBudget {
  const seconds = Number(env.TRAIN_BUDGET_SECONDS || 3600);
  if (!(seconds > 0 && Number.isFinite(seconds)))
    throw new Error(`TRAIN_BUDGET_SECONDS must be a positive number, not "${env.TRAIN_BUDGET_SECONDS}"`);
  // REPLAY_START is truncated to seconds, so the budget began before REPLAY_START + 1 and before this process started.
  const startMs = Math.min(processStartMs, (Number(env.REPLAY_START) + 1) * 1000 || Number.POSITIVE_INFINITY);
  const marginSeconds = Math.min(seconds * 0.4, 2 + seconds * 0.05, 60);
  return { seconds, deadlineMs: startMs + (seconds - marginSeconds) * 1000 };
}
