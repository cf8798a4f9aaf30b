import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { sum } from "../../src/base/sum.ts";
import * as sizes from "../../src/policy/architecture.ts";
import { createPolicy, createWaypointPredictor, loadNetwork } from "../../src/policy/policy.ts";
import { collectRollouts } from "../../src/policy/training/rollouts.ts";
import { encodeShard } from "../../src/policy/training/shards.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { PHASES, playPolicy, recordDemonstration, TASK_NAMES } from "../../src/tabletop/index.ts";
import { liveTensors, noGrad, scope } from "../../src/tensor/index.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const BEST_CHECKPOINT = join(packageRoot, "assets/checkpoints/best");
const readWeights = (directory) => readFileSync(join(directory, "model.safetensors"));
/** The predictor takes a step in shard form, whose object features are stored as `things`. */
function createPredictor(network, group) {
  const predictWaypoints = createWaypointPredictor(network, {
    objects: group.demo_things,
    interactions: group.demo_visits,
  });
  return ({ things, arms }) => predictWaypoints({ objects: things, arms });
}

test("the published manifest lists the network's tensors", () => {
  using network = loadNetwork(createRandomWeights(0));
  const tensors = Object.entries(network.parameters.named).map(([name, { shape }]) => [name, { dtype: "F32", shape }]);
  const published = JSON.parse(readFileSync(join(packageRoot, "assets/tabletop_v1.json"), "utf8"));
  expect(published).toEqual(Object.fromEntries(tensors));
  expect([sizes.MODE_COUNT, sizes.TASK_CLASS_COUNT]).toEqual([PHASES.length, TASK_NAMES.length]);
});

test("the network is within 4 MB and 200 MFLOP per call", () => {
  expect(createRandomWeights(0).length).toBeLessThan(4e6);
  // An upper bound on each layer's input rows, including the demonstration encoding of the first call.
  const getMaxRowCount = (name) =>
    name.startsWith("hand")
      ? 2
      : /visit|moment/.test(name)
        ? sizes.MAX_OBJECT_COUNT * sizes.DEMO_FRAME_COUNT
        : sizes.MAX_OBJECT_COUNT + 2;
  const flops = Object.entries(sizes.LINEAR_LAYERS).map(
    ([name, [inputs, outputs]]) => 2 * getMaxRowCount(name) * inputs * outputs,
  );
  expect(sum(flops)).toBeLessThan(7e6);
});

test("waypoints are invariant to the order of object rows", async () => {
  using network = loadNetwork(readWeights(BEST_CHECKPOINT));
  const { group } = await collectRollouts({ task: "place_block", level: 1, seed: 1 });
  const { things: objects, arms } = group.steps[0];
  const rowSize = sizes.OBJECT_FEATURE_COUNT;
  const rotated = Float32Array.of(...objects.subarray(3 * rowSize), ...objects.subarray(0, 3 * rowSize));
  const predictWaypoints = createPredictor(network, group);
  expect([...predictWaypoints({ things: rotated, arms })]).toEqual(
    [...predictWaypoints({ things: objects, arms })].map((value) => expect.closeTo(value, 3)),
  );
});

test("inference uses every tensor except the training-only tensors", async () => {
  const { group } = await collectRollouts({ task: "place_block", level: 1, seed: 1 });
  using network = loadNetwork(readWeights(BEST_CHECKPOINT));
  const hasFiniteOutput = () => createPredictor(network, group)(group.steps[0]).every(Number.isFinite);
  const unusedTensors = Object.entries(network.parameters.named).filter(([, parameter]) =>
    scope(() =>
      noGrad(() => {
        const before = parameter.clone();
        parameter.mul_(Number.NaN);
        const isOutputFinite = hasFiniteOutput();
        parameter.copy_(before);
        return isOutputFinite;
      }),
    ),
  );
  expect(unusedTensors.map(([name]) => name)).toEqual(
    Object.keys(sizes.MANIFEST).filter((name) => sizes.TRAINING_ONLY_TENSORS.test(name)),
  );
});

test("an episode leaks no tensors", async () => {
  using network = loadNetwork(readWeights(BEST_CHECKPOINT));
  const scene = { task: "press_button", level: 1, seed: 1, goal: 0 };
  const demonstration = await recordDemonstration(scene);
  const before = liveTensors();
  const { steps } = await playPolicy({
    trial: { ...scene, seed: 2, stepLimit: 40 },
    demonstration,
    policy: createPolicy(network),
  });
  expect(steps).toBeGreaterThan(4);
  expect(liveTensors()).toBe(before);
});

const PYTHON_ACTIONS = `
import json, sys, torch
from train_vector import *
data = load_shards(sys.argv[1])
inputs = get_inputs(select_batch(data, torch.arange(len(data["lesson"]))))
print(json.dumps(Policy(load_file(sys.argv[2] + "/model.safetensors")).act(*inputs).flatten().tolist()))
`;

test("the PyTorch example trains on shards, passes miner check and matches actions within 1e-4", async ({ skip }) => {
  const { LD_PRELOAD: _, ...env } = process.env;
  const options = { cwd: join(packageRoot, "examples"), env: { ...env, OMP_NUM_THREADS: "1" }, encoding: "utf8" };
  const runPython = (...args) => execFileSync(process.env.TILTYARD_TEST_PYTHON ?? "python3", ["-B", ...args], options);
  try {
    runPython("-c", "import importlib.util as u; assert u.find_spec('torch') and u.find_spec('safetensors')");
  } catch {
    skip("needs a Python with torch and safetensors (TILTYARD_TEST_PYTHON)");
  }
  const groups = [];
  for (const task of ["fill_pan", "turn_dial"]) groups.push((await collectRollouts({ task, level: 1, seed: 1 })).group);
  const [shardDirectory, outputDirectory] = [createTestDirectory(), createTestDirectory()];
  for (const [index, group] of groups.entries())
    writeFileSync(join(shardDirectory, `${index}.safetensors`), encodeShard([group]));
  const stdout = runPython("train_vector.py", shardDirectory, outputDirectory, "--steps", "40", "--batch", "16");
  const [firstLoss, lastLoss] = [...stdout.matchAll(/loss (\S+)/g)].map((match) => Number(match[1]));
  expect(lastLoss).toBeLessThan(0.8 * firstLoss);
  expect(await runCli(["miner", "check", "--dir", outputDirectory])).toMatchObject({ code: 0 });
  expect(() => runPython("train_vector.py", shardDirectory, outputDirectory)).toThrow("already contains weights");

  for (const directory of [outputDirectory, BEST_CHECKPOINT]) {
    using network = loadNetwork(readWeights(directory));
    const actual = groups.flatMap((group) =>
      group.steps.map(createPredictor(network, group)).flatMap((waypoints) => [...waypoints]),
    );
    const expected = JSON.parse(runPython("-c", PYTHON_ACTIONS, shardDirectory, directory));
    expect(expected).toHaveLength(actual.length);
    expect(Math.max(...actual.map((value, index) => Math.abs(value - expected[index])))).toBeLessThan(1e-4);
  }
});
