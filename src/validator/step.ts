import { getTimingConfig } from "../arena/config.ts";
import { isStallError } from "../base/clock/run-clock.ts";
import { blameOf, getErrorMessage, HarnessFault } from "../base/faults.ts";
import { computeBackoffMs } from "../base/retry.ts";
import { findFaultyDigest } from "../blobs/integrity.ts";
import { ChainOutage, IncompatibleRuntimeError } from "../chain/chain.ts";
import { HubOutage } from "../hub/hub.ts";
import { WorkOutage } from "../work/work.ts";
import { applyOperatorRequests } from "./approval.ts";
import { type CompetitionContext, type RetryDelay, StateOutage } from "./context.ts";
import { ProgressReporter } from "./publishing/progress-report.ts";
import { publishState } from "./publishing/publish.ts";
import { fetchAndCheckEntry, findCurrentArtifact, hasCurrentBasis, storeAdmissionResult } from "./queue/admission.ts";
import { discardDamagedResults, restorePinnedBlobs } from "./queue/blob-recovery.ts";
import { runChallenge } from "./queue/challenge.ts";
import { probeHub } from "./queue/hub-availability.ts";
import { ingestCommitments, requeueEntry } from "./queue/intake.ts";
import { checkKing } from "./queue/king.ts";
import { ChainMismatchError } from "./state/chain-identity.ts";
import { CorruptDatabaseError } from "./state/database.ts";
import type { Entry } from "./state/entries.ts";

/** Uncapped, so that a few entries that fail slowly cannot starve the rest of the queue. */
const SET_ASIDE_BACKOFF = { initialMs: 3_600_000, maxMs: Infinity };
const MAX_BACKOFF_MS = 300_000;

/**
 * `awaiting-hub`: every queued entry is in its grace period, which does not pause the queue. `outage` is the error from
 * the chain, Hub, worker, host or disk that paused it; no entry is charged for it.
 */
export type StepResult = "worked" | "idle" | "awaiting-hub" | (RetryDelay & { outage?: unknown });

/** Ingests commitments, checks the king, then admits and duels the oldest due entry. */
export async function runStep(context: CompetitionContext): Promise<StepResult> {
  let result: StepResult;
  try {
    await ingestCommitments(context);
    await publishState(context, { requireChampions: true });
    await applyOperatorRequests(context);
    result = await processNextEntry(context);
  } catch (error) {
    result = pauseQueue(context, error);
  }
  try {
    const pauseReason = typeof result === "string" ? null : result.reason;
    if (context.state.row.paused !== pauseReason) context.state.update({ paused: pauseReason });
    await publishState(context);
    return result;
  } catch (error) {
    return pauseQueue(context, error);
  }
}

async function processNextEntry(context: CompetitionContext): Promise<StepResult> {
  const { state, clock, config } = context;
  const openDuel = state.getOpenDuel();
  // `runChallenge` checks the king of an open duel before publishing.
  const kingRetryDelay = openDuel ? undefined : await checkKing(context);
  if (kingRetryDelay) return kingRetryDelay;
  for (const entry of state.entries.listByStatus("set-aside"))
    if (entry.notBeforeMs <= clock.getMonotonicMs()) requeueEntry(context, entry, entry.faultCount);

  const dueEntries = openDuel
    ? [state.entries.get(openDuel.entrant)]
    : state.entries.listDue(clock.getMonotonicMs(), config.work.admit_at_once);
  const firstEntry = dueEntries[0];
  if (!firstEntry) return state.entries.listDue(Number.MAX_SAFE_INTEGER, 1).length > 0 ? "awaiting-hub" : "idle";
  const reporter = new ProgressReporter(context, firstEntry, state.getKing());
  const initialWorkMs = state.row.workMs;
  try {
    await restorePinnedBlobs(context);
    if (!(await findCurrentArtifact(context, firstEntry)))
      await admitEntries(context, dueEntries, reporter).catch((error) => reclassifyRepositoryOutage(context, error));
    const entry = state.entries.get(firstEntry.id);
    const artifact = entry.status === "queued" && (await findCurrentArtifact(context, entry));
    const retryDelay = artifact ? await runChallenge(context, { ...entry, artifact }, reporter) : undefined;
    await publishState(context);
    await reporter.finish("done", retryDelay?.reason ?? state.entries.get(firstEntry.id).status);
    return retryDelay ?? "worked";
  } catch (error) {
    await reporter.finish(
      "failed",
      context.signal.aborted ? "the validator was stopped" : formatPublicReason(context, error),
    );
    const faultyDigest = findFaultyDigest(error);
    if (faultyDigest) {
      // The next step rebuilds the blob. No entry is charged for it.
      await discardDamagedResults(context, faultyDigest);
      throw error;
    }
    return recordHarnessFault(context, firstEntry.id, error, state.row.workMs > initialWorkMs);
  }
}

/** Checks the entries concurrently and stores the results in queue order. Only the first entry's fault is thrown. */
async function admitEntries(
  context: CompetitionContext,
  dueEntries: Entry[],
  reporter: ProgressReporter,
): Promise<void> {
  // The open duel's rules need an artifact that the current settings no longer build.
  if (context.state.getOpenDuel() && !hasCurrentBasis(context, dueEntries[0]!)) context.state.closeDuel();
  const recordProgress = () => context.watchdog.recordProgress();
  const backgroundProgress = { onFetchProgress: recordProgress, onCheckProgress: recordProgress };
  const entries: Entry[] = [];
  for (const entry of dueEntries) if (!(await findCurrentArtifact(context, entry))) entries.push(entry);
  const pendingResults = entries.map((entry, index) =>
    fetchAndCheckEntry(context, entry, index === 0 ? reporter.admissionProgress : backgroundProgress),
  );
  const completion = Promise.allSettled(pendingResults);
  try {
    for (const [index, entry] of entries.entries()) {
      try {
        await storeAdmissionResult(context, entry, await pendingResults[index]!);
      } catch (error) {
        // This entry is retried when it is first in the queue; no entry behind it may be admitted before then.
        if (index > 0) break;
        throw error;
      }
    }
  } finally {
    await completion;
  }
}

/**
 * If the Hub's health probe succeeds, the failure is specific to one repository. It is rethrown as a plain
 * `HarnessFault`, which counts toward `max_faults`, so that it cannot block the queue indefinitely.
 */
async function reclassifyRepositoryOutage(context: CompetitionContext, error: unknown): Promise<never> {
  const mayBeRepositorySpecific =
    error instanceof HubOutage && ["server", "network"].includes(error.reason) && !error.retryAfterMs;
  if (!mayBeRepositorySpecific) throw error;
  await probeHub(context);
  throw new HarnessFault(error.message, { cause: error.cause });
}

/** Schedules a retry. At `max_faults` consecutive faults the entry is set aside and its submission is refunded. */
function recordHarnessFault(
  context: CompetitionContext,
  entryId: number,
  error: unknown,
  hasProgressed: boolean,
): StepResult {
  const { state, config, clock, log } = context;
  const entry = state.entries.get(entryId);
  const isOutage = [HubOutage, ChainOutage, WorkOutage, StateOutage].some((errorClass) => error instanceof errorClass);
  if (isFatal(context, error) || isOutage || isHostStall(error) || entry.status !== "queued") throw error;
  const faultCount = hasProgressed ? 1 : entry.faultCount + 1;
  const reason = formatPublicReason(context, error);
  log.error({ entry: entryId, faults: faultCount, err: error }, "harness fault");
  if (faultCount < config.validator.max_faults) {
    state.entries.update(entryId, { faultCount, reason: `to be retried: ${reason}` });
    return {
      waitMs: computeBackoffMs(faultCount, { initialMs: getTimingConfig(config).pollMs, maxMs: MAX_BACKOFF_MS }),
      reason,
    };
  }
  const notBeforeMs =
    clock.getMonotonicMs() + computeBackoffMs(faultCount - config.validator.max_faults + 1, SET_ASIDE_BACKOFF);
  state.database.transaction(() => {
    state.entries.applyEvent(entryId, { type: "fault-limit-reached" }, { reason, faultCount, notBeforeMs });
    state.closeDuel();
  });
  return "worked";
}

function pauseQueue(context: CompetitionContext, error: unknown): StepResult {
  if (isFatal(context, error)) throw error;
  context.log.warn({ err: error }, "the queue is paused");
  const retryAfterMs = error instanceof HubOutage ? (error.retryAfterMs ?? 0) : 0;
  return {
    waitMs: Math.max(retryAfterMs, getTimingConfig(context.config).pollMs),
    reason: formatPublicReason(context, error),
    outage: error,
  };
}

function isFatal({ signal }: CompetitionContext, error: unknown): boolean {
  const fatalClasses = [CorruptDatabaseError, IncompatibleRuntimeError, ChainMismatchError];
  return signal.aborted || fatalClasses.some((errorClass) => error instanceof errorClass);
}

export function isHostStall(error: unknown): boolean {
  return error instanceof StateOutage ? isHostStall(error.cause) : isStallError(error);
}

/** An unexpected error's message, and any error's `cause`, could contain held-out text, so they are only logged. */
function formatPublicReason({ config }: CompetitionContext, error: unknown): string {
  // The digest could identify a held-out document.
  if (findFaultyDigest(error)) return "a stored file is missing or corrupt, and is being rebuilt";
  return blameOf(error) === "bug"
    ? "a bug in Tiltyard; see the validator's log"
    : getErrorMessage(error).replaceAll(config.dir, "ARENA");
}
