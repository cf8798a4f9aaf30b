import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { createVector } from "../../src/competitions/vector/competition.ts";
import { loadManifest } from "../../src/competitions/vector/manifest.ts";
import { encodeSafetensors, storeArray } from "../../src/tensor/safetensors.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory, requireDevelopmentData, runCli } from "../support/index.ts";
import { createJobContext, dealTestUnits } from "./support.ts";

const PYTHON = join(packageRoot, "test/fixtures/robotwin/python.js");
const MANIFEST = JSON.stringify({ skill: { dtype: "F32", shape: [1] } });
const createEntry = (skill) =>
  createTestDirectory({ "model.safetensors": encodeSafetensors({ skill: storeArray(Float32Array.of(skill)) }) });

const VOID_REASONS = {
  demo_unsolved: "no seed was solved",
  demo_exit_4: "rejected the demonstration",
  demo_crash: "SIGSEGV",
  demo_no_result: "no readable result",
  demo_other_source: "another simulator source",
  demo_other_bytes: "not the one that its result names",
  demo_own_seed: "a seed not dealt",
  verify_exit_4: "`demo verify` rejected",
  eval_exit_4: "`eval run` rejected",
  eval_crash: "SIGSEGV",
  eval_no_result: "no readable result",
  eval_other_source: "another simulator source",
  eval_other_prompt: "bytes changed",
  eval_harness_void: "the rebuilt scene differs",
  policy_killed: "ended from outside",
  policy_gpu_full: "GPU ran out of memory",
};
const FAILURE_ERRORS = { policy_error: "not finite", policy_crash: "did not answer" };

function createInstallation(tasks, checkoutOverrides = {}) {
  const root = createTestDirectory({
    "checkout.json": JSON.stringify({ tasks, ...checkoutOverrides }),
    "tensors.json": MANIFEST,
  });
  return {
    host: {
      simulator_python: PYTHON,
      policy_python: PYTHON,
      simulator_root: root,
      manifest: join(root, "tensors.json"),
    },
    settings: { benchmark: "robotwin", tasks, runs_per_task: 1, tensors_sha256: computeSha256(MANIFEST) },
  };
}

test("a season handles each exit code and void cause, and simulator faults penalise no entrant", {
  timeout: 600_000,
}, async () => {
  const tasks = ["easy", "hard", ...Object.keys(VOID_REASONS), ...Object.keys(FAILURE_ERRORS)];
  const { host, settings } = createInstallation(tasks);
  const arena = createFastTestDirectory();
  const runCommand = (...args) => runCli([...args, "--arena", arena, "--json"], { env: { HF_TOKEN: "secret" } });
  const submitEntry = async (name, skill) => {
    const flags = ["--dir", createEntry(skill), "--repo", `${name}/policy`, "--wallet.hotkey", name];
    expect(await runCommand("miner", "submit", ...flags)).toMatchObject({ code: 0 });
  };
  const readPublishedFile = (path) => readFileSync(join(arena, "records/vector", path), "utf8");
  const readEvents = () =>
    readPublishedFile("index-0000.jsonl")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(readPublishedFile(`events/${JSON.parse(line).event_id}.json`)));
  const writeConfig = (vector) =>
    writeFileSync(
      join(arena, "tiltyard.toml"),
      stringify({
        validator: { poll_seconds: 0.01, max_faults: 1 },
        vector: { rule: "margin", ...host, ...settings, ...vector },
      }),
    );
  const drainQueue = async () => {
    const { code, stderr } = await runCommand("validator", "run", "--once");
    expect(code, stderr).toBe(0);
  };

  writeConfig({ max_void: 0.9 });
  await submitEntry("first", 1);
  await drainQueue();
  const [genesis] = readEvents();
  const findUnit = (task) => genesis.units.find((candidate) => candidate.task === task);
  for (const [task, reason] of Object.entries(VOID_REASONS)) {
    expect(findUnit(task)).toMatchObject({
      void: true,
      void_reason: expect.stringContaining(reason),
      king_success: null,
    });
  }
  for (const [task, error] of Object.entries(FAILURE_ERRORS)) {
    expect(findUnit(task)).toMatchObject({
      void: false,
      king_success: false,
      king_error: expect.stringContaining(error),
    });
  }
  expect(genesis).toMatchObject({ scores: { king: { average: 0.25 } }, benchmark: { source_sha256: "5".repeat(64) } });
  const clip = findUnit("easy").king_video;
  expect(readPublishedFile(`media/${clip.slice(0, 2)}/${clip}.mp4`)).toContain("skill 1");

  // Exit codes 2 and 3 would void every unit, so the duel is deferred until the operator fixes the host.
  writeConfig({ tasks: ["easy", "hard"] });
  await submitEntry("second", 2);
  const checkout = join(host.simulator_root, "checkout.json");
  writeFileSync(checkout, JSON.stringify({ tasks, exits: { "eval run": 3 } }));
  expect((await runCommand("validator", "run", "--once")).stderr).toContain("simulator is unavailable");
  expect(readEvents()).toHaveLength(1);
  writeFileSync(checkout, JSON.stringify({ tasks, exits: { "demo make": 2 } }));
  await submitEntry("third", 3);
  expect((await runCommand("validator", "run", "--once")).stderr).toContain("refused the input");
  expect(readEvents()).toHaveLength(1);

  writeFileSync(checkout, JSON.stringify({ tasks }));
  await drainQueue();
  expect(readEvents().slice(1)).toMatchObject([
    {
      challenger: { repo: "second/policy" },
      dethroned: true,
      scores: { king: { average: 0.5 }, challenger: { average: 1 } },
    },
    { challenger: { repo: "third/policy" }, dethroned: false },
  ]);
  expect(await runCli(["verify", join(arena, "records/vector")])).toMatchObject({ code: 0 });
});

async function playUnit(task, { skill = 1, budgets = {}, host: hostOverrides = {}, checkout } = {}) {
  const { host, settings } = createInstallation([task], checkout);
  const vector = createVector({ ...host, ...hostOverrides });
  const context = createJobContext({ ...settings, budgets });
  await vector.benchmark(context.settings);
  const { artifact } = await vector.admit(createEntry(skill), context);
  const unit = await vector.prepare(dealTestUnits(context.settings)[0], context);
  const outcome = "void" in unit ? unit : (await vector.play(artifact, [unit], context))[0];
  const countCalls = (name) =>
    readFileSync(join(host.simulator_root, "calls.log"), "utf8").split(`${name} `).length - 1;
  return { outcome, calls: countCalls };
}

test("an idle simulator is restarted twice, and then the unit is void", async () => {
  const repeatedStall = await playUnit("demo_stall", { budgets: { stall: 1 } });
  expect([repeatedStall.outcome, repeatedStall.calls("demo")]).toEqual([{ void: "the simulator stalled" }, 3]);
  const singleStall = await playUnit("demo_stall_once", { budgets: { stall: 2 } });
  expect([singleStall.outcome.success, singleStall.calls("demo")]).toEqual([true, 2]);
});

test.each([
  ["demo_slow", { demonstration: 0.5 }],
  ["eval_slow", { unit: 0.5 }],
])("%s exceeds its timeout, which voids the unit", async (task, budgets) => {
  expect((await playUnit(task, { budgets })).outcome.void).toContain("ran past");
});

test.each([
  ["hangs", "policy_hang", { budgets: { act: 0.5 } }, "did not answer"],
  ["exits as it starts", "easy", { skill: -1 }, "exited with code 1"],
  ["never listens", "easy", { skill: -2, budgets: { policy_start: 0.5 } }, "did not start"],
])("a policy that %s fails the unit", async (_, task, options, error) => {
  expect((await playUnit(task, options)).outcome).toMatchObject({
    success: false,
    error: expect.stringContaining(error),
  });
});

test.each([
  [{ checkout: { api: 2 } }, "contract 2, expected 3"],
  [{ checkout: { tasks: ["other"] } }, "no task easy"],
  [{ host: { simulator_python: undefined } }, "requires vector.simulator_python"],
  [{ host: { simulator_python: "/no/such/python" } }, "cannot be started"],
  [{ host: { manifest: join(packageRoot, "package.json") } }, "vector.tensors_sha256 is"],
  [{ host: { manifest: PYTHON } }, "python.js is not JSON"],
  [{ host: { policy_command: [PYTHON, "-m", "absent", "{address}"] } }, "No module named absent"],
])("a broken installation is a HarnessFault: %j", async (options, message) => {
  const error = await playUnit("easy", options).catch((caughtError) => caughtError);
  expect(error).toBeInstanceOf(HarnessFault);
  expect(error.message).toContain(message);
});

test.each([
  ["policy_no_torch", "not set up: hello: No module named 'torch'"],
  ["policy_no_gpu", "not set up: hello: No CUDA GPUs"],
  ["demo_disk_full", "disk is full"],
  ["eval_clip_unwritten", "disk is full"],
])("%s is a HarnessFault even when it occurs during a unit", async (task, message) => {
  const error = await playUnit(task).catch((caughtError) => caughtError);
  expect(error).toBeInstanceOf(HarnessFault);
  expect(error.message).toContain(message);
});

test("a result without a success value is a void, not a failure", async () => {
  expect((await playUnit("eval_undecided")).outcome.void).toContain("neither a success nor a failure");
});

test("the default settings pin Attune's manifest", async (context) => {
  const manifest = requireDevelopmentData(context, "attune/vector_v1.1.json");
  const { settings } = createJobContext({ benchmark: "robotwin" });
  expect(Object.keys(await loadManifest(settings, { manifest }))).toHaveLength(753);
});
