import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { createVector } from "../../src/competitions/vector/competition.ts";
import { cannotReplay, checkActions, replayUnit } from "../../src/competitions/vector/evidence.ts";
import { vectorRules } from "../../src/competitions/vector/rules.ts";
import { createUnitRecord } from "../../src/ladder/units.ts";
import { MANIFEST } from "../../src/policy/architecture.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { countElements } from "../../src/tensor/dtypes.ts";
import { encodeSafetensors, storeArray } from "../../src/tensor/safetensors.ts";
import { createTestDirectory, runCli } from "../support/index.ts";
import { createJobContext, dealTestUnits } from "./support.ts";

const vector = createVector();
const [EARLY, BEST] = ["early", "best"].map((name) => join(packageRoot, "assets/checkpoints", name));
const createEntry = (bytes) => createTestDirectory({ "model.safetensors": bytes });

async function playUnit(directory, settings = {}) {
  const context = createJobContext({ tasks: ["press_pair"], runs_per_task: 2, ...settings });
  const [dealtUnit, otherUnit] = dealTestUnits(context.settings);
  const preparedUnit = await vector.prepare(dealtUnit, context);
  const [king] = await vector.play((await vector.admit(directory, context)).artifact, [preparedUnit], context);
  const unit = createUnitRecord(vectorRules, { round: 0, dealtUnit, preparedUnit, king });
  const evidence = { unit, dealt: dealtUnit, settings: context.settings, read: (digest) => context.blobs.read(digest) };
  return {
    outcome: king,
    evidence: { ...evidence, sides: ["king"], side: "king", dir: directory },
    other: otherUnit,
    context,
  };
}

test("finite weights that overflow fail the unit, and the trace proves it", async () => {
  const overflowingTensors = Object.entries(MANIFEST).map(([name, { shape }]) => [
    name,
    storeArray(new Float32Array(countElements(shape)).fill(3e38), shape),
  ]);
  const { outcome, evidence } = await playUnit(createEntry(encodeSafetensors(Object.fromEntries(overflowingTensors))));
  expect(outcome).toMatchObject({ success: false, steps: 0, error: "an action is NaN or infinite" });
  expect([await replayUnit(evidence), await checkActions(evidence)]).toEqual([undefined, undefined]);
});

test.each([
  [{ policy_start: 1e-9 }, { success: false, error: expect.stringContaining("to read the demonstration") }],
  [{ act: 1e-9 }, { success: false, error: expect.stringContaining("for one action") }],
  [{ policy: 1e-9 }, { success: false, error: expect.stringContaining("spent its budget") }],
  [{ unit: 1e-9 }, { void: "the unit's clock ran out" }],
])("exceeding the budget %j gives %j", async (budgets, expected) => {
  expect(
    (await playUnit(createEntry(createRandomWeights(1)), { tasks: ["build_tower"], budgets })).outcome,
  ).toMatchObject(expected);
});

test("a thread reads an entry's weights once, even if their file is modified", async () => {
  const weights = createRandomWeights(2);
  const context = createJobContext({ tasks: ["press_button"], runs_per_task: 1 });
  const preparedUnit = await vector.prepare(dealTestUnits(context.settings)[0], context);
  const { artifact } = await vector.admit(createEntry(weights), context);
  const firstOutcomes = await vector.play(artifact, [preparedUnit], context);
  const path = await context.blobs.path(computeSha256(weights));
  rmSync(path);
  writeFileSync(path, "not read again");
  expect(await vector.play(artifact, [preparedUnit], context)).toEqual(firstOutcomes);
});

test("a valid unit replays, and each tampered field is reported", async () => {
  const { evidence, other: otherUnit, context } = await playUnit(createEntry(createRandomWeights(1)));
  const replayTampered = (overrides) => replayUnit({ ...evidence, unit: { ...evidence.unit, ...overrides } });
  expect(await replayTampered({})).toBeUndefined();
  expect(await replayTampered({ king_success: true })).toContain("outcome is not its trace's");
  expect(await replayTampered({ king_success: true, king_trace: null })).toContain("no trace");
  expect(await replayTampered({ king_trace: evidence.unit.demo_trace })).toContain("another scene");
  expect(await replayTampered({ goal: evidence.unit.goal + 1 })).toContain("its goal is");
  expect(await replayTampered({ step_limit: 1 })).toContain("its step_limit is");
  expect(await replayTampered({ scene_seed: evidence.dealt.scene_seeds[19] })).toContain("its scene_seed is");
  expect(await replayTampered({ void: true, void_reason: "the expert solved none of 20 scene seeds" })).toContain(
    "the expert solves it",
  );
  expect(await replayTampered({ king_trace: await context.blobs.put(Buffer.from("no trace")) })).toContain(
    "the king's trace",
  );
  expect(await replayUnit({ ...evidence, dealt: otherUnit })).toContain("its unit_id is");
});

test("recorded actions match only the weights that produced them", async () => {
  const { evidence } = await playUnit(BEST);
  expect(await checkActions(evidence)).toBeUndefined();
  expect(await checkActions({ ...evidence, dir: createEntry(createRandomWeights(1)) })).toContain("actions differ");
});

test("reports why a benchmark cannot be replayed on this machine", async () => {
  const { settings } = createJobContext();
  expect(await cannotReplay(await vector.benchmark(settings), settings)).toBeUndefined();
  expect(await cannotReplay({ version: "tabletop-0" }, settings)).toContain("tabletop-0");
  expect(await cannotReplay({}, createJobContext({ benchmark: "robotwin" }).settings)).toContain("RoboTwin");
});

test("policy eval distinguishes the expert from the baselines, and a correct demonstration from a wrong one", async () => {
  const runEval = async (...args) =>
    (await runCli(["policy", "eval", ...args, "--tasks", "drop_ball,place_block", "--runs-per-task", "3", "--json"]))
      .json;
  expect(await runEval("expert")).toMatchObject({
    score: 1,
    tasks: { drop_ball: 1, place_block: 1 },
    void: 0,
    units: 6,
  });
  expect((await runEval("still")).score).toBe(0);
  expect((await runEval("replay")).score).toBe(0);
  expect((await runEval(BEST)).score).toBeGreaterThanOrEqual(0.5);
  expect((await runEval(BEST, "--wrong-demo")).score).toBe(0);
  expect(await runCli(["policy", "eval", "expret"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("expret is not"),
  });
});

test("a duel without a video encoder fails before it starts", async () => {
  const hook = `import { registerHooks } from "node:module";
    registerHooks({ resolve: (name, context, next) => next(name.replace("@napi-rs/webcodecs", "absent"), context) });`;
  const cwd = createTestDirectory({ "hook.mjs": hook });
  const env = { PATH: cwd, NODE_OPTIONS: "--import ./hook.mjs" };
  expect(await runCli(["duel", EARLY, BEST, "--out", "out"], { cwd, env })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: clips need an H.264 encoder/),
  });
});

test("miner new vector writes a checkpoint that passes miner check, and overwrites nothing", async () => {
  const directory = join(createTestDirectory(), "entry");
  expect(await runCli(["miner", "new", "vector", directory, "--checkpoint", "early"])).toMatchObject({ code: 0 });
  expect(await runCli(["miner", "check", "--dir", directory])).toMatchObject({ code: 0 });
  expect(await runCli(["miner", "new", "vector", directory])).toMatchObject({ code: 2 });
  expect(
    readFileSync(join(directory, "model.safetensors")).equals(readFileSync(join(EARLY, "model.safetensors"))),
  ).toBe(true);
});
