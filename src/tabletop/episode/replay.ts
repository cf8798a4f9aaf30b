import { EntrantFault } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import {
  ACTION_SIZE,
  type ActionChunk,
  BENCHMARK_VERSION,
  type Demonstration,
  type Outcome,
  type Policy,
  type Trial,
} from "../types.ts";
import { findChunkError } from "./actions.ts";
import { dealUnit } from "./deal.ts";
import { type Episode, openEpisode } from "./episode.ts";
import { decodeTrace, type Trace } from "./trace.ts";

/** A determinism check: a machine can replay traces only if it reproduces this unit's digests. */
const REFERENCE_UNIT = {
  candidates: { task: "hand_over", level: 4, sceneSeeds: [1], demoSeeds: [2] },
  traceSha256: "6788d6c6942b075a8de2c7e25dd2a43fb118d839cf5481eaad3ea8d6a0eff99e",
  demonstrationSha256: "741f90686b919bc80bdbc33508645bd9b487db92e03bcc94b246691280f46745",
} as const;

/** False if this machine's physics or rendering differs from the reference, making replay mismatches meaningless. */
export async function canReplayHere(): Promise<boolean> {
  const unit = await dealUnit(REFERENCE_UNIT.candidates);
  if ("void" in unit) return false;
  return (
    computeSha256(unit.demoTrace) === REFERENCE_UNIT.traceSha256 &&
    unit.demonstrationSha256 === REFERENCE_UNIT.demonstrationSha256
  );
}

export interface ReplayResult {
  /** `trial` and `outcome` are as recorded in the trace, and are verified only if `mismatch` is undefined. */
  trial: Trial;
  outcome: Outcome;
  /** The first difference between the simulation and the trace. */
  mismatch?: string;
}

/** Re-simulates a trace's actions. A recorded `fault` is not verified here; `checkTraceActions` verifies it. */
export async function replayTrace(bytes: Uint8Array): Promise<ReplayResult> {
  const trace = decodeTrace(bytes);
  using episode = await openEpisode(trace.trial);
  return { trial: trace.trial, outcome: trace.outcome, mismatch: findReplayMismatch(episode, trace) };
}

/**
 * Returns the first mismatch between a trace's actions and the outputs of `policy`, with `tolerance` per value.
 * The recorded actions are the ones executed, so floating-point differences do not accumulate.
 */
export async function checkTraceActions(options: {
  trace: Uint8Array;
  demonstration: Demonstration;
  policy: Policy;
  tolerance: number;
}): Promise<string | undefined> {
  const trace = decodeTrace(options.trace);
  using episode = await openEpisode(trace.trial);
  let act: ReturnType<Policy> | undefined;
  const queryPolicy = (): ActionChunk | undefined => {
    try {
      act ??= options.policy(options.demonstration);
      const chunk = act(episode.observe());
      return findChunkError(chunk) ? undefined : chunk;
    } catch (error) {
      if (error instanceof EntrantFault) return undefined;
      throw error;
    }
  };
  const checkChunk = (recordedChunk: ActionChunk) => {
    const policyChunk = queryPolicy();
    if (policyChunk?.length !== recordedChunk.length)
      return `the policy does not return a valid chunk of the recorded length (${recordedChunk.length / ACTION_SIZE} rows)`;
    const maxError = Math.max(...recordedChunk.map((value, index) => Math.abs(value - policyChunk[index]!)));
    return maxError <= options.tolerance
      ? undefined
      : `the policy's actions differ from the recorded actions by ${maxError.toPrecision(3)}, exceeding tolerance = ${options.tolerance}`;
  };
  const mismatch = findReplayMismatch(episode, trace, { checkChunk });
  if (mismatch || trace.outcome.ending !== "fault") return mismatch;
  return (
    queryPolicy() && `at step ${episode.stepCount} the policy returns a valid chunk, but the trace records a fault`
  );
}

interface ReplayHooks {
  /** Called before each chunk is executed. A returned message stops the replay as a mismatch. */
  checkChunk?(recordedChunk: ActionChunk): string | undefined;
  afterPhysicsStep?(): void;
}

/** Replays `trace` in a newly opened `episode`, and returns the first mismatch, if any. */
export function findReplayMismatch(
  episode: Episode,
  trace: Trace,
  { checkChunk, afterPhysicsStep }: ReplayHooks = {},
): string | undefined {
  if (trace.benchmark !== BENCHMARK_VERSION)
    return `the trace's benchmark version is ${trace.benchmark}, expected ${BENCHMARK_VERSION}`;
  for (const { chunk, stateHash } of trace.entries) {
    if (episode.outcome) return `the trace contains actions after the episode terminated at step ${episode.stepCount}`;
    const chunkError = findChunkError(chunk) ?? checkChunk?.(chunk);
    if (chunkError) return `at step ${episode.stepCount} ${chunkError}`;
    episode.act(chunk, afterPhysicsStep);
    if (!episode.computeStateHash().equals(stateHash))
      return `the state hash differs from the trace's at step ${episode.stepCount}`;
  }
  const recordedOutcome = trace.outcome;
  const ending = episode.outcome?.ending ?? (recordedOutcome.ending === "fault" ? "fault" : "no termination");
  if (ending === recordedOutcome.ending && episode.stepCount === recordedOutcome.steps) return undefined;
  return `the trace records ${recordedOutcome.ending} at step ${recordedOutcome.steps}, but replaying its actions gives ${ending} at step ${episode.stepCount}`;
}
