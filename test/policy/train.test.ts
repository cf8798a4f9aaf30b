import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Interrupted } from "../../src/base/faults.ts";
import { collectShards } from "../../src/policy/training/collect.ts";
import { Learner } from "../../src/policy/training/learner.ts";
import { ReplayBuffer } from "../../src/policy/training/replay-buffer.ts";
import { collectRollouts } from "../../src/policy/training/rollouts.ts";
import { decodeShard, encodeShard, readShard } from "../../src/policy/training/shards.ts";
import { trainPolicy } from "../../src/policy/training/train.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { decodeSafetensors, liveTensors, Random, readStoredValues, scope, setThreads } from "../../src/tensor/index.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const { group } = await collectRollouts({ task: "press_button", level: 1, seed: 1 });
const shard = encodeShard([group]);
const defaults = { level: 1, seed: 0, signal: new AbortController().signal, onProgress() {} };

test("the learner fits one demonstration group and leaks no tensors", () => {
  setThreads(1);
  using learner = new Learner({ device: "cpu", seed: 0 });
  const replayBuffer = new ReplayBuffer(100);
  replayBuffer.add(decodeShard(shard));
  const [before, random] = [liveTensors(), new Random(0)];
  const runStep = () =>
    scope(() =>
      learner.trainStep(replayBuffer.sampleBatch(random, { groupCount: 1, stepsPerGroup: 16, device: "cpu" }), 0.3),
    );
  const losses = Array.from({ length: 25 }, runStep);
  expect(losses.at(-1)).toBeLessThan(losses[0] / 2);
  expect(liveTensors()).toBe(before);
});

test("the replay buffer evicts its oldest shards at capacity", () => {
  const replayBuffer = new ReplayBuffer(2 * group.steps.length);
  for (const task of [1, 2, 3]) replayBuffer.add(decodeShard(encodeShard([{ ...group, demo_task: [task] }])));
  const sampledTasks = scope(() =>
    replayBuffer.sampleBatch(new Random(0), { groupCount: 30, stepsPerGroup: 1, device: "cpu" }).demo_task.toArray(),
  );
  expect(new Set(sampledTasks)).toEqual(new Set([2, 3]));
});

test("a non-finite gradient throws and leaves the weights finite", () => {
  using learner = new Learner({ device: "cpu", seed: 0 });
  const replayBuffer = new ReplayBuffer(100);
  replayBuffer.add(decodeShard(encodeShard([{ ...group, demo_visits: group.demo_visits.map(() => Number.NaN) }])));
  const runStep = () =>
    learner.trainStep(replayBuffer.sampleBatch(new Random(0), { groupCount: 1, stepsPerGroup: 2, device: "cpu" }), 1);
  expect(() => scope(runStep)).toThrow("not finite");
  expect(learner.network.parameters.all.every((parameter) => parameter.toFloat32Array().every(Number.isFinite))).toBe(
    true,
  );
});

test("collect writes one demonstration group per task, and reuses existing shards", async () => {
  const outputDirectory = createTestDirectory();
  const runCollect = () => runCli(["policy", "collect", "--out", outputDirectory, "--episodes", "3", "--json"]);
  expect((await runCollect()).json).toMatchObject({ shards: 1, episodes: 48 });
  const path = join(outputDirectory, readdirSync(outputDirectory)[0]);
  expect(new Set((await readShard(path)).demo_task).size).toBe(16);
  const { ino } = statSync(path);
  await runCollect();
  expect([readdirSync(outputDirectory).length, statSync(path).ino]).toEqual([1, ino]);
});

test("an interrupted run resumes at its step, and writes an entry that passes miner check", async () => {
  const [outputDirectory, data] = [
    join(createTestDirectory(), "entry"),
    createTestDirectory({ "0.safetensors": shard }),
  ];
  const controller = new AbortController();
  const onProgress = ({ done }) => done === 2 && controller.abort(new Interrupted("stopped"));
  await expect(
    trainPolicy({ ...defaults, out: outputDirectory, data, steps: 4, signal: controller.signal, onProgress }),
  ).rejects.toThrow("stopped");
  const { code, json, stderr } = await runCli([
    "policy",
    "train",
    "--out",
    outputDirectory,
    "--data",
    data,
    "--steps",
    "4",
    "--json",
  ]);
  expect([code, json.steps]).toEqual([0, 4]);
  expect(stderr).toMatch(/^training, steps 3\/4/);
  expect(readdirSync(outputDirectory)).toEqual(["model.safetensors"]);
  expect(await runCli(["miner", "check", "--dir", outputDirectory])).toMatchObject({ code: 0 });

  truncateSync(`${outputDirectory}.training/state.safetensors`, 1000);
  await expect(trainPolicy({ ...defaults, out: outputDirectory, steps: 5 })).rejects.toThrow("cannot be resumed");
});

test("starts from an entry's weights, and never overwrites weights that it did not train", async () => {
  const initialEntry = createTestDirectory({ "model.safetensors": createRandomWeights(1) });
  const [outputDirectory, data] = [
    join(createTestDirectory(), "entry"),
    createTestDirectory({ "0.safetensors": shard }),
  ];
  await trainPolicy({
    ...defaults,
    out: outputDirectory,
    data,
    steps: 1,
    from: join(initialEntry, "model.safetensors"),
  });
  const readFirstWeight = (directory) =>
    readStoredValues(
      decodeSafetensors(readFileSync(join(directory, "model.safetensors"))).tensors["hand.in.weight"],
      "float32",
    )[0];
  expect(readFirstWeight(outputDirectory)).toBeCloseTo(readFirstWeight(initialEntry), 3);
  await expect(trainPolicy({ ...defaults, out: initialEntry, steps: 1 })).rejects.toThrow("already contains weights");
  await expect(trainPolicy({ ...defaults, out: outputDirectory, steps: 1 })).resolves.toMatchObject({ steps: 1 });
  await expect(trainPolicy({ ...defaults, out: outputDirectory, steps: 1, seed: 1 })).rejects.toThrow("with --seed 0");
  const foreignWeightsPath = join(outputDirectory, "model.safetensors");
  writeFileSync(foreignWeightsPath, createRandomWeights(2));
  await expect(trainPolicy({ ...defaults, out: outputDirectory, steps: 1, from: foreignWeightsPath })).rejects.toThrow(
    "did not start from",
  );
  await expect(trainPolicy({ ...defaults, out: outputDirectory, steps: 1 })).rejects.toThrow(
    "already contains weights",
  );
});

test("an invalid --data is rejected with its cause", async () => {
  const trainOnData = (data) => trainPolicy({ ...defaults, out: join(createTestDirectory(), "entry"), steps: 1, data });
  await expect(trainOnData(createTestDirectory())).rejects.toThrow("contains no shards");
  await expect(trainOnData(join(createTestDirectory(), "absent"))).rejects.toThrow("is not a directory");
  await expect(trainOnData(createTestDirectory({ "a.safetensors": createRandomWeights(0) }))).rejects.toThrow(
    "is not a shard",
  );
  const oversizedDirectory = createTestDirectory({ "a.safetensors": "" });
  truncateSync(join(oversizedDirectory, "a.safetensors"), 2 ** 30 + 1);
  await expect(trainOnData(oversizedDirectory)).rejects.toThrow("limit of 1 GiB");
});

test.each([
  ["lesson", 1, "lesson contains 1"],
  ["lesson", -1, "lesson contains -1"],
  ["demo_task", 16, "demo_task contains 16"],
  ["modes", -100, "modes contains -100"],
  ["roles", 4, "roles contains 4"],
  ["pointers", 13, "not in use"],
  ["pointers", 12, "not in use"],
])("rejects a shard whose %s contains %i", (field, value, reason) => {
  const bytes = Buffer.from(shard);
  decodeSafetensors(bytes).tensors[field].bytes.writeInt32LE(value);
  expect(() => decodeShard(bytes)).toThrow(reason);
});

test("a group's steps need not be contiguous in a shard", () => {
  const steps = group.steps.slice(0, 2);
  const interleaved = decodeShard(encodeShard([0, 1].map((task) => ({ ...group, demo_task: [task], steps }))));
  for (const step of [0, 1, 2, 3]) interleaved.lesson[step] = interleaved.actions[10 * step + 4] = step % 2;
  const replayBuffer = new ReplayBuffer(100);
  replayBuffer.add(interleaved);
  scope(() => {
    const { demo_task, actions } = replayBuffer.sampleBatch(new Random(0), {
      groupCount: 30,
      stepsPerGroup: 1,
      device: "cpu",
    });
    expect(actions.flatten(1).select(1, 4).toArray()).toEqual(demo_task.toArray());
  });
});

test("an --out that is a file is rejected before training or collection starts", async () => {
  const outputDirectory = join(createTestDirectory({ file: "" }), "file");
  await expect(trainPolicy({ ...defaults, out: outputDirectory, seconds: 600 })).rejects.toThrow("is a file");
  await expect(collectShards({ ...defaults, out: outputDirectory, seconds: 600 })).rejects.toThrow("is a file");
});
