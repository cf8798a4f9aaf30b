import { addAbortListener } from "node:events";
import { stat, statfs, utimes } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { createStallError, RunClock, type Stalls } from "../../base/clock/run-clock.ts";
import { EntrantFault } from "../../base/faults.ts";
import { sumBy } from "../../base/sum.ts";
import {
  createSandboxDirectory,
  createVolume,
  createWorldReadableDirectory,
  type Enforcement,
  restoreOwnerPermissions,
} from "../../sandbox/index.ts";
import { attachFaultContext, ContractViolation } from "../faults.ts";
import { copyFiles, type EntryFile, listEntryFiles } from "../snapshot.ts";
import { createDeadline, startStopwatch } from "../timing.ts";
import { createExitErrorFactory } from "./exit-errors.ts";
import { launchTraining, OUTPUT_MOUNT, type RunOptions, TRAINING_DIRECTORIES, type TraceOptions } from "./launch.ts";
import { computeDiskAllowance, computeLimits, MIB, watchFreeSpace } from "./limits.ts";

/** The pauses and clock steps that a successful run tolerates: the greater of `minMs` and `fraction` of its budget. */
const MAX_INTERRUPTION = { minMs: 1000, fraction: 0.01 };
/** Ordinary contention, such as two jobs on the same CPUs, stays well below this. */
const MAX_STARVED_FRACTION = 0.75;

export interface Replay {
  exit_status: 0;
  limit_seconds: number;
  /** Excludes `stalled_seconds`. */
  train_seconds: number;
  /** The time for which the host was paused, or ran other work instead. */
  stalled_seconds: number;
  /** Null without a sandbox. */
  enforcement: Enforcement | null;
  log_tail: string;
  output_files: Record<string, number>;
  output_bytes: number;
  peak_memory_bytes: number | null;
}

/** Runs `train.sh` on the staged `corpus`, and copies the contents of OUTPUT_DIR to `output` as regular files. */
export async function runTraining(
  options: RunOptions & TraceOptions & { corpus: string; output: string },
): Promise<Replay> {
  const { config, output, isolated = true, signal, onProgress } = options;
  const timeoutSeconds = config.train_seconds;
  // Created next to `output`, because the system's temporary directory may be a tmpfs.
  await using replayDirectory = await createSandboxDirectory(dirname(await createWorldReadableDirectory(output)));
  for (const name of TRAINING_DIRECTORIES) await createWorldReadableDirectory(replayDirectory.path, name);

  const { limitMb, exceededError } = computeDiskAllowance(config.disk_mb, await statfs(replayDirectory.path));
  await using volume = isolated
    ? await createVolume(replayDirectory.path, TRAINING_DIRECTORIES, limitMb * MIB)
    : undefined;

  using freeSpace = watchFreeSpace(replayDirectory.path);
  // Started before the launch, which sets REPLAY_START.
  using clock = new RunClock();
  await using launchedScript = await launchTraining({
    ...options,
    config: { ...config, disk_mb: limitMb },
    replayDirectory: replayDirectory.path,
    volume,
  });
  clock.watchProcessTree(launchedScript.pid);
  const getElapsedSeconds = startStopwatch(clock);
  try {
    using deadline = createDeadline(
      timeoutSeconds,
      new ContractViolation(`train.sh did not finish within ${timeoutSeconds} s (train_seconds)`),
      signal,
      clock,
    );
    using _abortListener = addAbortListener(deadline.signal, () => launchedScript.stop().catch(() => {}));
    using _progressTimer = setInterval(() => {
      const message = launchedScript
        .getLog()
        .trimEnd()
        .split(/[\r\n]/)
        .at(-1)
        ?.slice(0, 200);
      onProgress?.({ stage: "train", done: getElapsedSeconds(), total: timeoutSeconds, message });
    }, 1000);
    const exitStatus = await launchedScript.exited;
    const elapsedSeconds = getElapsedSeconds();
    const stalls = clock.getStalls();
    signal?.throwIfAborted();
    const createExitError = async () => (await createExitErrorFactory("train.sh", options))(exitStatus);
    if (exitStatus.cause === "disk" && exceededError) throw exceededError;
    if (exitStatus.cause === "disk" || exitStatus.cause === "memory") throw await createExitError();
    const hasSucceeded = exitStatus.cause === "exit" && exitStatus.status === 0;
    // A volume's writes reach the disk asynchronously, so a full disk can also corrupt a successful run's output.
    if (!hasSucceeded || volume) await freeSpace.assertNeverFull();
    if (
      isInvalidatedByStalls(stalls, { budgetMs: timeoutSeconds * 1000, elapsedMs: elapsedSeconds * 1000, hasSucceeded })
    )
      throw createStallError(stalls);
    if (!hasSucceeded) throw exitStatus.cause === "stopped" ? deadline.signal.reason : await createExitError();

    if (volume && !(await volume.exportDirectory("output")))
      throw new ContractViolation("OUTPUT_DIR cannot be retained", "it contains a path that is too long");
    await restoreOwnerPermissions(replayDirectory.path);
    const files = await listOutputFiles(join(replayDirectory.path, "output"), options);
    await copyFiles(files, output, signal);
    await copyModificationTimes(files, output);
    return {
      exit_status: 0,
      limit_seconds: timeoutSeconds,
      train_seconds: elapsedSeconds,
      stalled_seconds: Math.round(stalls.pausedMs + stalls.starvedMs) / 1000,
      enforcement: launchedScript.enforcement,
      log_tail: launchedScript.getLog(),
      output_files: Object.fromEntries(files.map(({ path, bytes }) => [path, bytes])),
      output_bytes: sumBy(files, ({ bytes }) => bytes),
      peak_memory_bytes: launchedScript.getPeakMemoryBytes(),
    };
  } catch (error) {
    throw attachFaultContext(error, { log: launchedScript.getLog() });
  }
}

/**
 * An entry may pace itself by the clock, so extending its deadline does not compensate for a stall: it may have trained
 * less, or missed its own deadline. If only this process was paused, it may instead have exceeded its budget.
 */
export function isInvalidatedByStalls(
  { pausedMs, starvedMs, clockStepMs }: Stalls,
  { budgetMs, elapsedMs, hasSucceeded }: { budgetMs: number; elapsedMs: number; hasSucceeded: boolean },
): boolean {
  const maxInterruptionMs = Math.max(MAX_INTERRUPTION.minMs, hasSucceeded ? MAX_INTERRUPTION.fraction * budgetMs : 0);
  if (pausedMs + clockStepMs > maxInterruptionMs) return true;
  // An entry that timed out has already received its whole budget.
  return hasSucceeded && starvedMs > MAX_STARVED_FRACTION * Math.max(budgetMs, elapsedMs + starvedMs);
}

async function listOutputFiles(directory: string, { config, isolated = true, signal }: RunOptions) {
  const mountPath = isolated ? OUTPUT_MOUNT : resolve(directory);
  try {
    return await listEntryFiles(directory, { limitBytes: computeLimits(config).diskBytes, seenAt: mountPath, signal });
  } catch (error) {
    throw error instanceof EntrantFault ? new ContractViolation("OUTPUT_DIR cannot be retained", error.message) : error;
  }
}

/** A server may select its checkpoint by modification time. */
async function copyModificationTimes(files: EntryFile[], output: string): Promise<void> {
  for (const { path, source } of files) {
    const { mtime } = await stat(source);
    if (mtime.getTime() >= 0) await utimes(join(output, path), mtime, mtime);
  }
}
