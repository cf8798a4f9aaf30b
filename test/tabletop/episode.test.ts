import * as fc from "fast-check";
import { expect, test } from "vitest";
import { EntrantFault } from "../../src/base/faults.ts";
import { getYaw } from "../../src/tabletop/episode/actions.ts";
import { createActionChunk, playExpert, playPolicy, replayTrace } from "../../src/tabletop/index.ts";
import { add, distance } from "../../src/tabletop/math.ts";
import { MAX_REACH, SHOULDER_POSITIONS, TCP_OFFSET } from "../../src/tabletop/simulation/arm.ts";
import { createRepeatedChunk, createTestTrial, dealTestUnit, openTestEpisode, playToEnd } from "./support.ts";

const LEFT = [-0.3, 0, 0.2, 1, 0, 0, 0, 1];
const RIGHT = [0.3, 0, 0.2, 1, 0, 0, 0, 1];
const unit = await dealTestUnit("press_button");
const expectedResult = await playExpert(unit);

test.each([
  ["NaN", createRepeatedChunk(LEFT.with(0, Number.NaN), RIGHT), /NaN or infinite/],
  ["an infinity", createRepeatedChunk(LEFT, RIGHT.with(7, -Infinity)), /NaN or infinite/],
  ["no rows", new Float32Array(0), /0 values/],
  ["half a row", Float32Array.from(LEFT), /8 values/],
  ["seventeen rows", createRepeatedChunk(LEFT, RIGHT, 17), /272 values/],
  ["a zero quaternion", createRepeatedChunk(LEFT, RIGHT.with(3, 0)), /quaternion is zero/],
  ["a plain array", [...LEFT, ...RIGHT], /not a Float32Array/],
  ["undefined", undefined, /not a Float32Array/],
])("a policy that returns %s fails only its own unit", async (_, invalidChunk, fault) => {
  const chunks = [createRepeatedChunk(LEFT, RIGHT), invalidChunk];
  const result = await playPolicy({ ...unit, policy: () => () => chunks.shift() });
  expect(result).toMatchObject({ ending: "fault", steps: 4, fault: expect.stringMatching(fault) });
  expect((await replayTrace(result.trace)).mismatch).toBeUndefined();
  expect(await playExpert(unit)).toEqual(expectedResult);
});

test("an EntrantFault fails the unit, and any other error is rethrown", async () => {
  const createThrowingPolicy = (error) => () => {
    throw error;
  };
  expect(await playPolicy({ ...unit, policy: createThrowingPolicy(new EntrantFault("too slow")) })).toMatchObject({
    ending: "fault",
    fault: "too slow",
  });
  await expect(playPolicy({ ...unit, policy: createThrowingPolicy(new Error("our bug")) })).rejects.toThrow("our bug");
});

test("a gripper reaches a tilted target pose, as measured by proprioception", async () => {
  using episode = await openTestEpisode("press_button");
  const rotation = [0.9, 0.2, -0.15, 0.3].map((component, _, components) => component / Math.hypot(...components));
  const target = [-0.1, 0.05, 0.22, ...rotation, 0.4];
  episode.act(createRepeatedChunk(target, RIGHT, 12));
  const { poses } = episode.observe();
  for (const [index, value] of [...target, ...RIGHT].entries()) expect(poses[index]).toBeCloseTo(value, 3);
  expect(getYaw(createActionChunk([{ position: [0, 0, 0], yaw: -1.9, grip: 0 }]), 0)).toBeCloseTo(-1.9, 6);
});

test("an unreachable target is clamped to MAX_REACH", async () => {
  using episode = await openTestEpisode("press_button");
  episode.act(createRepeatedChunk([-0.3, 3e38, 0.05, 1, 0, 0, 0, 1], RIGHT, 16));
  expect(distance(add(episode.world.grippers[0].position, [0, 0, TCP_OFFSET]), SHOULDER_POSITIONS[0])).toBeCloseTo(
    MAX_REACH,
    3,
  );
});

test("finite actions never exceed the reach, penetrate the table or cause divergence", async () => {
  const value = fc.oneof(
    fc.float({ min: -0.5, max: 0.5, noNaN: true }),
    fc.float({ noNaN: true, noDefaultInfinity: true }),
  );
  const pose = fc.array(value, { minLength: 8, maxLength: 8 }).filter((row) => row[3] !== 0);
  const property = fc.asyncProperty(fc.array(fc.tuple(pose, pose), { minLength: 5, maxLength: 5 }), async (targets) => {
    using episode = await openTestEpisode("fill_pan", { level: 4 });
    for (const [left, right] of targets) {
      episode.act(createRepeatedChunk(left, right, 10));
      for (const gripper of episode.world.grippers) {
        expect(distance(gripper.toWorld([0, 0, 0]), SHOULDER_POSITIONS[gripper.armIndex])).toBeLessThan(
          MAX_REACH + 0.011,
        );
        expect(gripper.position[2]).toBeGreaterThan(episode.world.layout.tableHeight - 0.005);
      }
    }
    expect(episode.outcome).toBeUndefined();
  });
  await fc.assert(property, { seed: 3, numRuns: 20 });
  expect(await playExpert(unit)).toEqual(expectedResult);
});

test("divergence terminates the episode instead of continuing from MuJoCo's reset", async () => {
  using episode = await openTestEpisode("place_block");
  episode.act(createRepeatedChunk(LEFT, RIGHT));
  episode.world.state.qvel[0] = 1e30;
  episode.act(createRepeatedChunk(LEFT, RIGHT));
  expect(episode.outcome).toEqual({ ending: "diverged", steps: 5 });
});

test("success terminates the episode, and counts at stepLimit but not after it", async () => {
  const trial = await createTestTrial("place_block");
  const steps = trial.stepLimit / 2;
  expect(await playExpert({ trial })).toMatchObject({ ending: "success", steps });
  expect((await playExpert({ trial: { ...trial, stepLimit: steps } })).ending).toBe("success");
  expect((await playExpert({ trial: { ...trial, stepLimit: steps - 1 } })).ending).toBe("out-of-steps");
});

test("an episode is unaffected when concurrent episodes grow MuJoCo's heap", async () => {
  using episode = await openTestEpisode(unit.trial.task, unit.trial);
  const view = episode.world.state.qpos;
  using otherEpisodes = new DisposableStack();
  while (view.length) otherEpisodes.use(await openTestEpisode("place_block"));
  playToEnd(episode, () => episode.getExpertCommands());
  expect(episode.finish()).toEqual(expectedResult);
});

test("disposed episodes free their MuJoCo memory", async () => {
  const measureHeapBytes = async () => {
    using episode = await openTestEpisode("open_drawer", { level: 4 });
    return episode.world.state.qpos.buffer.byteLength;
  };
  const initialHeapBytes = await measureHeapBytes();
  for (let count = 0; count < 60; count++) await measureHeapBytes();
  expect(await measureHeapBytes()).toBe(initialHeapBytes);
});

test("the expert labels its subject and destination, and recovers from a dropped object", async () => {
  using episode = await openTestEpisode("place_block", { goal: 5 });
  const getActiveCommand = () => episode.getExpertCommands().find(({ phase }) => phase !== "rest");
  expect(getActiveCommand()).toMatchObject({
    phase: "approach",
    subject: { colour: "green" },
    destination: { colour: "cyan" },
  });
  while (getActiveCommand().phase !== "carry") episode.act(createActionChunk(episode.getExpertCommands()));
  episode.act(createActionChunk(episode.world.grippers.map(({ position, yaw }) => ({ position, yaw, grip: 1 }))));
  expect(episode.world.findObject("block", "green").clearance).toBeLessThan(0.01);
  expect(playToEnd(episode, () => episode.getExpertCommands())).toBe("success");
});
