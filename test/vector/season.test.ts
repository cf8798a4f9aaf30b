import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { MAX_ROUNDS } from "../../src/ladder/sequential-test.ts";
import { Random } from "../../src/tensor/random.ts";
import { decodeSafetensors, encodeSafetensors, readStoredValues, storeArray } from "../../src/tensor/safetensors.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const KING = join(packageRoot, "assets/checkpoints/best");
const TASKS = "place_block stack_blocks insert_peg align_bar push_puck strike_bell turn_dial carry_beam".split(" ");
const tensors = Object.entries(decodeSafetensors(readFileSync(join(KING, "model.safetensors"))).tensors);
const createEntry = (namedTensors, metadata) =>
  createTestDirectory({ "model.safetensors": encodeSafetensors(Object.fromEntries(namedTensors), metadata) });

function createPerturbedEntry(shouldPerturb) {
  const random = new Random(1);
  const addNoise = (tensor) =>
    storeArray(
      readStoredValues(tensor, "float32").map((value) => value + 1e-6 * random.normal()),
      tensor.shape,
    );
  return createEntry(tensors.map(([name, tensor]) => [name, shouldPerturb(name) ? addNoise(tensor) : tensor]));
}

test("the king is a duplicate when re-saved, or with only its training-only heads changed", {
  timeout: 600_000,
}, async () => {
  const entries = {
    king: KING,
    resaved: createEntry(tensors.toReversed(), { format: "pt" }),
    reheaded: createPerturbedEntry((name) => name === "demo.task.bias" || name === "scene.role.weight"),
  };
  const arena = createFastTestDirectory();
  writeFileSync(join(arena, "tiltyard.toml"), '[vector]\ntasks = ["press_button"]\nruns_per_task = 1\n');
  for (const [name, directory] of Object.entries(entries)) {
    const flags = ["--dir", directory, "--repo", `${name}/policy`, "--wallet.hotkey", name, "--arena", arena];
    expect(await runCli(["miner", "submit", ...flags])).toMatchObject({ code: 0 });
  }
  expect(await runCli(["validator", "run", "--once", "--arena", arena])).toMatchObject({ code: 0 });
  const store = join(arena, "records/vector");
  const publishedEntries = JSON.parse(readFileSync(join(store, "entries/page-0000.json"), "utf8")).entries;
  expect(Object.fromEntries(publishedEntries.map(({ repo, status }) => [repo, status]))).toEqual({
    "king/policy": "crowned",
    "resaved/policy": "duplicate",
    "reheaded/policy": "duplicate",
  });
  expect(await runCli(["verify", store, "--replay"])).toMatchObject({ code: 0 });
});

test("the king with noise added wins and loses where the king does, and is not crowned", {
  timeout: 600_000,
}, async () => {
  const arena = createTestDirectory({
    "tiltyard.toml": `[vector]\ntasks = ${JSON.stringify(TASKS)}\nruns_per_task = 2\nrule = "confirm"\n`,
  });
  const outputDirectory = join(arena, "duel");
  const flags = ["--arena", arena, "--out", outputDirectory, "--no-clips", "--json"];
  const { dethroned, verdict, units } = (await runCli(["duel", KING, createPerturbedEntry(() => true), ...flags])).json;
  expect(dethroned).toBe(false);
  // The sequential test stopped before `MAX_ROUNDS`, and the king both succeeded and failed on some units.
  expect(verdict.rounds).toBeLessThan(MAX_ROUNDS);
  expect(new Set(units.map((unit) => unit.king_success))).toEqual(new Set([true, false]));
  expect(units.filter((unit) => unit.king_trace === unit.challenger_trace)).toEqual([]);
  expect(units.filter((unit) => unit.outcome === "tie").length / units.length).toBeGreaterThan(0.9);
  expect(await runCli(["verify", outputDirectory, "--replay"])).toMatchObject({ code: 0 });
});

test("by default, `best` dethrones `early` over several rounds, which replay", { timeout: 600_000 }, async () => {
  // Eight wins of eight have a p-value of 0.0039, so one round cannot confirm a lead.
  const arena = createTestDirectory({
    "tiltyard.toml": `[vector]\ntasks = ${JSON.stringify(TASKS)}\nruns_per_task = 1\n`,
  });
  const outputDirectory = join(arena, "duel");
  const flags = ["--arena", arena, "--out", outputDirectory, "--no-clips", "--json"];
  const { json: event } = await runCli(["duel", join(packageRoot, "assets/checkpoints/early"), KING, ...flags]);
  expect(event).toMatchObject({ dethroned: true, rules: { rule: "confirm", formula: 2 } });
  expect(event.verdict.rounds).toBeGreaterThan(1);
  expect(await runCli(["verify", outputDirectory, "--replay"])).toMatchObject({ code: 0 });
});
