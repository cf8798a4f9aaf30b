import { once as waitForEvent } from "node:events";
import { Worker } from "node:worker_threads";
import type { Logger } from "pino";
import { getChainOptions, getTimingConfig, getValidatorWallet } from "../arena/config.ts";
import { getErrorMessage, HarnessFault } from "../base/faults.ts";
import { Mutex } from "../base/mutex.ts";
import { resolveModuleUrl } from "../base/paths.ts";
import { computeBackoffMs } from "../base/retry.ts";
import { IncompatibleRuntimeError } from "../chain/chain.ts";
import { CorruptRecordError } from "../records/reader.ts";
import type { CompetitionContext } from "./context.ts";
import { publishEntries } from "./publishing/publish.ts";
import { createRecordRepairer } from "./publishing/repair.ts";
import { ingestCommitments } from "./queue/intake.ts";
import { getRewardConfigs } from "./state/competition-state.ts";
import { evictArtifacts } from "./state/eviction.ts";
import { isHostStall, runStep, type StepResult } from "./step.ts";
import type { Validator } from "./validator.ts";
import { updateWeightsHealth, type WeightsHealth } from "./weights/setter.ts";
import type { WeightsThreadData, WeightsThreadMessage } from "./weights/thread.ts";

export interface RunOptions {
  once: boolean;
  /** If false, no weights are set on the chain. */
  weights: boolean;
  /** Must abort the validator's `signal` with `error`. */
  onFatalError(error: Error): void;
}

const WARNING_EVENT_TYPES = ["error", "reveal-failed", "uid-changed-hands"];

/** Runs the main loop together with the mirrors, the weights thread and the metrics server. */
export async function runValidator(validator: Validator, options: RunOptions): Promise<void> {
  const hasMirror = validator.config.competitions.some(({ mirror }) => mirror);
  await using mirrors = hasMirror ? (await import("./publishing/mirror.ts")).startMirroring(validator) : undefined;
  await runWithWeights(validator, options);
  await mirrors?.flush();
}

async function runWithWeights(
  validator: Validator,
  { once, weights: shouldSetWeights, onFatalError }: RunOptions,
): Promise<void> {
  const { config, log, database } = validator;
  const weightsHealth: WeightsHealth = {};
  const { metrics_host: host, metrics_port: port } = config.validator;
  await using _metrics =
    port === undefined
      ? undefined
      : await (await import("./metrics.ts")).serveMetrics(validator, weightsHealth, { host, port });
  if (!shouldSetWeights) return await runLoop(validator, { once });

  const { pollMs, weightsBlocks } = getTimingConfig(config);
  const workerData: WeightsThreadData = {
    chain: { ...getChainOptions(config), mustExist: true },
    wallet: getValidatorWallet(config),
    databasePath: database.path,
    rewardConfigs: getRewardConfigs(config),
    intervalBlocks: weightsBlocks,
    pollMs,
  };
  const thread = new Worker(resolveModuleUrl("./weights/thread", import.meta.url), { workerData });
  thread.on("error", (error) => onFatalError(new HarnessFault(`the weights thread failed: ${getErrorMessage(error)}`)));
  thread.on("message", (event: WeightsThreadMessage) => {
    if (event.type === "incompatible-runtime") return onFatalError(new IncompatibleRuntimeError(event.message));
    const { type, ...details } = event;
    // Operators filter logs by the key `news`.
    log[WARNING_EVENT_TYPES.includes(type) ? "warn" : "info"]({ news: type, ...details }, "weights");
    updateWeightsHealth(weightsHealth, event);
  });
  try {
    await runLoop(validator, { once });
    thread.postMessage("finish");
    await waitForEvent(thread, "exit", { signal: validator.signal });
    validator.signal.throwIfAborted();
    if (weightsHealth.error)
      throw new HarnessFault(`the queue is drained, but weights were not set: ${weightsHealth.error}`);
  } finally {
    await thread.terminate();
  }
}

const INTAKE_INTERVAL_MS = 60_000;
const REPAIR_INTERVAL_MS = 60_000;
const EVICTION_INTERVAL_MS = 60_000;
const MAX_BACKOFF_MS = 300_000;
/** With `once`, this many consecutive outages end the run with an error. */
const MAX_OUTAGE_COUNT_WITH_ONCE = 3;
/** The limit for host stalls, which is higher: a stall has already ended when it is reported. */
const MAX_STALL_COUNT_WITH_ONCE = 10;

/** For start-up, which may try the king under new settings before the loop exists. */
export async function retryAfterHostStall<Result>(operation: () => Promise<Result>, log: Logger): Promise<Result> {
  for (let stallCount = 1; ; stallCount++) {
    try {
      return await operation();
    } catch (error) {
      if (!isHostStall(error) || stallCount >= MAX_STALL_COUNT_WITH_ONCE) throw error;
      log.warn({ err: error }, "retrying after a host stall");
    }
  }
}

interface StepSchedule {
  context: CompetitionContext;
  nextStepAtMs: number;
  outageCount: number;
  stallCount: number;
  lastResult?: StepResult;
}

/** Runs steps round-robin over the competitions until `signal` aborts or, with `once`, every queue is empty. */
export async function runLoop(validator: Validator, { once }: { once: boolean }): Promise<void> {
  const { contexts, config, clock, signal, watchdog } = validator;
  const schedules: StepSchedule[] = contexts.map((context) => ({
    context,
    nextStepAtMs: 0,
    outageCount: 0,
    stallCount: 0,
  }));
  const { pollMs } = getTimingConfig(config);
  const repairers = contexts.map((context) => createRecordRepairer(context, validator.signer));
  let lastRepairAtMs = clock.getMonotonicMs();
  const tryRepairRecords = async () => {
    lastRepairAtMs = clock.getMonotonicMs();
    for (const repairRecords of repairers)
      await repairRecords().catch((error) => validator.log.error({ err: error }, "record repair failed"));
  };
  await using _intake = startPeriodicIntake(contexts, tryRepairRecords);
  let lastEvictionAtMs = clock.getMonotonicMs();
  let needsEviction = true;
  const tryEvictArtifacts = async () => {
    await evictArtifacts(contexts, config.validator).catch((error) =>
      validator.log.warn({ err: error }, "artifact eviction failed"),
    );
    lastEvictionAtMs = clock.getMonotonicMs();
    needsEviction = false;
  };

  for (;;) {
    for (const schedule of schedules.filter(({ nextStepAtMs }) => nextStepAtMs <= clock.getMonotonicMs())) {
      signal.throwIfAborted();
      const result = await runStep(schedule.context);
      watchdog.recordProgress();
      const retryDelay = typeof result === "string" ? undefined : result;
      if (retryDelay?.outage instanceof CorruptRecordError) await tryRepairRecords();
      if (!retryDelay?.outage) schedule.outageCount = schedule.stallCount = 0;
      else if (isHostStall(retryDelay.outage)) schedule.stallCount++;
      else schedule.outageCount++;
      const { outageCount, stallCount } = schedule;
      if (once && (outageCount >= MAX_OUTAGE_COUNT_WITH_ONCE || stallCount >= MAX_STALL_COUNT_WITH_ONCE))
        throw retryDelay?.outage;
      const backoffMs = computeBackoffMs(outageCount + stallCount, { initialMs: pollMs, maxMs: MAX_BACKOFF_MS });
      schedule.nextStepAtMs =
        clock.getMonotonicMs() + (result === "worked" ? 0 : Math.max(retryDelay?.waitMs ?? pollMs, backoffMs));
      schedule.lastResult = result;
      needsEviction ||= result !== "idle";
    }
    const isDrained = once && schedules.every(({ lastResult }) => lastResult === "idle");
    // Precedes eviction, which deletes the blobs of published traces and clips.
    if (isDrained || clock.getMonotonicMs() - lastRepairAtMs >= REPAIR_INTERVAL_MS) await tryRepairRecords();
    if (needsEviction && (isDrained || clock.getMonotonicMs() - lastEvictionAtMs >= EVICTION_INTERVAL_MS))
      await tryEvictArtifacts();
    if (isDrained) return;
    const sleepMs = Math.min(...schedules.map(({ nextStepAtMs }) => nextStepAtMs)) - clock.getMonotonicMs();
    watchdog.recordProgress(Math.max(0, sleepMs));
    if (sleepMs > 0) await clock.sleep(sleepMs, signal);
  }
}

/** Runs beside the main loop: a step can last hours, and a commitment overwritten before it is ingested is lost. */
function startPeriodicIntake(contexts: CompetitionContext[], tryRepairRecords: () => Promise<void>): AsyncDisposable {
  const mutex = new Mutex();
  const ingestAndPublish = (context: CompetitionContext) =>
    ingestCommitments(context)
      .then(() => publishEntries(context))
      .catch((error) => context.log.warn({ err: error }, "commitment ingestion failed"));
  const timer = setInterval(
    () => mutex.runExclusive(() => Promise.all(contexts.map(ingestAndPublish)).then(tryRepairRecords)),
    INTAKE_INTERVAL_MS,
  );
  return {
    async [Symbol.asyncDispose]() {
      clearInterval(timer);
      await mutex.waitUntilIdle();
    },
  };
}
