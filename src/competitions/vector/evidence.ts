// `verify`'s checks of a published unit. Each returns a description of the first mismatch, or undefined.
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { getSideOutcome, type Side, type UnitRecord } from "../../ladder/units.ts";
import { WEIGHTS_FILE } from "../../policy/architecture.ts";
import {
  BENCHMARK_VERSION,
  canReplayHere,
  checkTraceActions,
  decodeTrace,
  recordDemonstration,
  replayTrace,
} from "../../tabletop/index.ts";
import { loadFilePolicy } from "./network-cache.ts";
import type { DealtUnit, VectorOutcome } from "./rules.ts";
import type { VectorSettings } from "./settings.ts";
import { getRecordedFields, getTrial, prepareTabletopUnit, type TabletopUnit } from "./tabletop.ts";

/** In metres and quaternion components. CPUs differ in the low-order bits, and the network amplifies the difference. */
const ACTION_TOLERANCE = 1e-3;

interface Evidence {
  unit: UnitRecord;
  settings: VectorSettings;
  read(digest: string): Promise<Uint8Array>;
}

/** Returns the reason why a duel played on `benchmark` cannot be replayed on this machine, or undefined. */
export async function cannotReplay(benchmark: Record<string, string>, settings: VectorSettings) {
  if (settings.benchmark === "robotwin")
    return "RoboTwin publishes no actions, and is not deterministic for a given seed";
  if (benchmark.version !== BENCHMARK_VERSION)
    return `the duel used benchmark version ${benchmark.version}, but this installation has ${BENCHMARK_VERSION}`;
  return (await canReplayHere()) ? undefined : "this machine does not reproduce a known trace";
}

/**
 * Prepares the dealt unit again, which verifies that the goal is the one drawn and that the seeds are the first that
 * the expert solves. Then replays each side's trace.
 */
export async function replayUnit(
  evidence: Evidence & { sides: Side[]; dealt: DealtUnit },
): Promise<string | undefined> {
  const { unit, settings, sides, dealt: dealtUnit } = evidence;
  const prepared = await prepareTabletopUnit(dealtUnit, settings);
  if ("void" in prepared) return unit.void ? undefined : `the unit should be void: ${prepared.void}`;
  if (unit.void)
    return unit.void_reason?.startsWith("the expert") ? "the unit is void, but the expert solves it" : undefined;
  for (const [field, value] of Object.entries(prepared.unit)) {
    if (field !== "demo_video" && unit[field] !== value)
      return `its ${field} is ${unit[field]}, but the deal gives ${value}`;
  }
  for (const side of sides) {
    const mismatch = await checkSideTrace(evidence, side, async (bytes) => (await replayTrace(bytes)).mismatch);
    if (mismatch) return mismatch;
  }
  return undefined;
}

/** Checks that the weights in `evidence.dir` reproduce the recorded actions of `side`. */
export async function checkActions(evidence: Evidence & { side: Side; dir: string }): Promise<string | undefined> {
  const { unit, side, dir: directory } = evidence;
  if (unit.void) return undefined;
  return checkSideTrace(evidence, side, async (trace) => {
    const scene = { ...decodeTrace(trace).trial, seed: unit.demo_seed as number };
    const demonstration = await recordDemonstration(scene);
    if (!demonstration) return "the expert does not solve the demonstration's scene";
    const policy = await loadFilePolicy(join(directory, WEIGHTS_FILE));
    return checkTraceActions({ trace, demonstration, policy, tolerance: ACTION_TOLERANCE });
  });
}

/** Checks that the trace of `side` matches the unit and the published outcome, then calls `findMismatch` on it. */
async function checkSideTrace(
  { unit, settings, read: readBlob }: Evidence,
  side: Side,
  findMismatch: (trace: Uint8Array) => Promise<string | undefined>,
): Promise<string | undefined> {
  const { trace: digest, success, steps, error } = getSideOutcome(unit, side) as VectorOutcome;
  if (!digest) return !success && error === "forfeit" ? undefined : `the ${side} has an outcome but no trace`;
  const bytes = await readBlob(digest);
  if (computeSha256(bytes) !== digest) return `the ${side}'s trace does not hash to ${digest}`;
  try {
    const { trial, outcome } = decodeTrace(bytes);
    if (!isDeepStrictEqual(trial, getTrial(unit as unknown as TabletopUnit, settings)))
      return `the ${side}'s trace is of another scene`;
    if (outcome.ending === "diverged") return `the ${side}'s simulation diverged, so the unit should be void`;
    if (!isDeepStrictEqual(getRecordedFields(outcome), { success, steps, error }))
      return `the ${side}'s outcome is not its trace's`;
    const mismatch = await findMismatch(bytes);
    return mismatch && `the ${side}'s trace: ${mismatch}`;
  } catch (error) {
    if (error instanceof InputError) return `the ${side}'s trace: ${error.message}`;
    throw error;
  }
}
