import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { InputError } from "../../src/base/faults.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { encodeTrace } from "../../src/tabletop/episode/trace.ts";
import {
  BENCHMARK_VERSION,
  canReplayHere,
  checkTraceActions,
  decodeTrace,
  playExpert,
  playPolicy,
  replayPolicy,
  replayTrace,
  stillPolicy,
} from "../../src/tabletop/index.ts";
import { TASKS } from "../../src/tabletop/tasks/index.ts";
import { dealTestUnit } from "./support.ts";

const unit = await dealTestUnit("place_block");
const successResult = await playExpert(unit);
const failureResult = await playPolicy({ ...unit, policy: replayPolicy });

function mutateTrace({ trace }, mutate) {
  const decoded = decodeTrace(trace);
  mutate(decoded);
  return encodeTrace(decoded);
}

// If this fails after a change to the benchmark, increment BENCHMARK_VERSION and update REFERENCE_UNIT's digests.
test("canReplayHere is true only if the reference unit's digests are reproduced", async () => {
  expect(await canReplayHere()).toBe(true);
  const { goals } = TASKS.hand_over;
  TASKS.hand_over.goals = goals.toReversed();
  expect(await canReplayHere()).toBe(false);
  TASKS.hand_over.goals = goals;
});

test("BENCHMARK_VERSION contains the pinned MuJoCo version", () => {
  const { dependencies } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
  expect(BENCHMARK_VERSION.split("+mujoco-")[1]).toBe(dependencies["@mujoco/mujoco"]);
});

test("unmodified traces replay to their recorded outcomes", async () => {
  for (const { trace, ...outcome } of [successResult, failureResult])
    expect(await replayTrace(trace)).toEqual({ trial: unit.trial, outcome, mismatch: undefined });
});

test.each([
  ["a failure recorded as success", failureResult, (trace) => (trace.outcome.ending = "success"), /records success/],
  ["a success recorded as a fault", successResult, (trace) => (trace.outcome.ending = "fault"), /gives success/],
  [
    "a failure recorded as divergence",
    failureResult,
    (trace) => (trace.outcome.ending = "diverged"),
    /records diverged/,
  ],
  ["the wrong step count", successResult, (trace) => trace.outcome.steps--, /records success/],
  ["a modified seed", successResult, (trace) => trace.trial.seed++, /state hash differs from the trace's at step 4/],
  ["a modified goal", successResult, (trace) => (trace.trial.goal = (trace.trial.goal + 1) % 9), /no termination/],
  ["an out-of-range goal", successResult, (trace) => (trace.trial.goal = 9), /goal 9 is out of range/],
  [
    "an action offset by 1e-6",
    successResult,
    (trace) => (trace.entries[1].chunk[50] += 1e-6),
    /state hash differs from the trace's at step 8/,
  ],
  ["a NaN action", successResult, (trace) => (trace.entries[1].chunk[0] = Number.NaN), /at step 4 .*NaN/],
  ["a missing chunk", failureResult, (trace) => trace.entries.pop(), /no termination/],
  ["an extra chunk", successResult, (trace) => trace.entries.push(trace.entries[0]), /contains actions after/],
])("a trace with %s fails replay", async (_, result, mutate, expectedMessage) => {
  const message = await replayTrace(mutateTrace(result, mutate)).then(({ mismatch }) => mismatch, String);
  expect(message).toMatch(expectedMessage);
});

test("a trace from another benchmark version reports the version mismatch", async () => {
  const olderTrace = Buffer.from(
    Buffer.from(successResult.trace).toString("latin1").replace("tabletop-1+", "tabletop-0+"),
    "latin1",
  );
  expect((await replayTrace(olderTrace)).mismatch).toMatch(/benchmark version is tabletop-0/);
});

test("decodeTrace throws InputError for truncated or malformed bytes", async () => {
  const truncated = fc.nat(successResult.trace.length - 1).map((length) => successResult.trace.subarray(0, length));
  const malformed = fc.oneof(
    truncated,
    fc.uint8Array(),
    fc.constant(Uint8Array.from([...successResult.trace, 0])),
    fc.constant(unit.bytes),
  );
  await fc.assert(
    fc.property(malformed, (bytes) => {
      expect(() => decodeTrace(bytes)).toThrow(InputError);
    }),
    { seed: 2 },
  );
});

test("checkTraceActions accepts only a policy that reproduces the actions within the tolerance", async () => {
  const createOffsetPolicy = (offset) => (demonstration) => {
    const act = replayPolicy(demonstration);
    return (observation) => act(observation).map((value) => value + offset);
  };
  const checkPolicy = (policy, trace = failureResult.trace) =>
    checkTraceActions({ ...unit, trace, policy, tolerance: 1e-4 });
  expect(await checkPolicy(createOffsetPolicy(5e-5))).toBeUndefined();
  expect(await checkPolicy(createOffsetPolicy(2e-4))).toMatch(/at step 0 the policy's actions differ/);
  expect(await checkPolicy(createOffsetPolicy(Number.NaN))).toMatch(/does not return a valid chunk/);
  expect(await checkPolicy(stillPolicy)).toMatch(/differ/);

  const falseFaultTrace = mutateTrace(failureResult, (trace) => {
    trace.entries.length = 2;
    trace.outcome = { ending: "fault", steps: 8, fault: "an action is NaN or infinite" };
  });
  expect(await checkPolicy(replayPolicy, falseFaultTrace)).toMatch(/at step 8 the policy returns a valid chunk/);
  const faultResult = await playPolicy({ ...unit, policy: createOffsetPolicy(Number.NaN) });
  expect(await checkPolicy(createOffsetPolicy(Number.NaN), faultResult.trace)).toBeUndefined();
});
