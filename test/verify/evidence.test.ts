// Falsifications of a real duel that only --replay or --weights can detect.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { getCompetition } from "../../src/competitions/registry.ts";
import { vectorRules } from "../../src/competitions/vector/rules.ts";
import { findBetterSide } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { getTracePath } from "../../src/records/layout.ts";
import { openStoreWriter } from "../../src/records/writer.ts";
import { verify } from "../../src/verify/verify.ts";
import { validatorSigner } from "../records/season.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const root = mkdtempSync(join(tmpdir(), "tiltyard-test-"));
const entries = ["king", "challenger"].map((name) => join(root, name));
const validStore = join(root, "duel");
let playedEvent;

beforeAll(async () => {
  for (const [index, directory] of entries.entries()) {
    mkdirSync(directory);
    writeFileSync(join(directory, "model.safetensors"), createRandomWeights(index + 1));
  }
  writeFileSync(join(root, "tiltyard.toml"), '[vector]\ntasks = ["place_block"]\nruns_per_task = 2\nrule = "margin"\n');
  const duel = await runCli(["duel", ...entries, "--arena", root, "--out", validStore, "--no-clips", "--json"]);
  expect(duel.code, duel.stderr).toBe(0);
  playedEvent = duel.json;
});
afterAll(() => rmSync(root, { recursive: true, force: true }));

/** Applies `falsify` to the duel, recomputes its scores and verdict, and publishes it in a signed store. */
async function publishFalsifiedDuel(falsify) {
  const event = structuredClone(playedEvent);
  falsify(event);
  for (const unit of event.units) unit.outcome = findBetterSide(vectorRules, unit);
  const seed = { duelId: event.duel_id, entropy: event.seed };
  const { scores, dethroned, verdict } = judge({
    rules: vectorRules,
    rulebook: event.rules,
    kind: "duel",
    seed,
    units: event.units,
  });
  const store = createTestDirectory();
  const writer = await openStoreWriter(store, { signer: validatorSigner, competition: "vector" });
  await writer.publishManifest({ rules: event.rules, chain: null, hub: null });
  await writer.publishEvent(1, { ...event, scores, dethroned, verdict }, (digest) =>
    join(validStore, getTracePath(digest)),
  );
  expect((await verify({ store, getCompetition })).status).toBe("verified");
  return store;
}

const verifyStore = async (store, options) => (await verify({ store, getCompetition, ...options })).stores[0];

test("an unmodified duel passes --replay and --weights", async () => {
  const result = await verifyStore(validStore, { replay: true, weights: true, entries });
  expect(result).toMatchObject({ status: "verified", problem: null });
  expect(result.checked.join()).toMatch(/replayed.*actions/);
});

test.each([
  [
    "a failure recorded as a success",
    ({ units }) => Object.assign(units[1], { challenger_success: true }),
    "outcome is not its trace's",
  ],
  [
    "a success with no trace",
    ({ units }) => Object.assign(units[1], { king_success: true, king_trace: null }),
    "no trace",
  ],
  [
    "another scene's trace",
    ({ units }) => Object.assign(units[1], { king_trace: units[0].king_trace }),
    "another scene",
  ],
])("--replay names the unit with %s", async (_, falsify, expectedMessage) => {
  const { problem } = await verifyStore(await publishFalsifiedDuel(falsify), { replay: true });
  expect(problem).toEqual({
    place: `events/${playedEvent.event_id}.json, unit place_block-01`,
    message: expect.stringContaining(expectedMessage),
  });
});

test("--weights detects one side's actions attributed to the other", async () => {
  const store = await publishFalsifiedDuel(({ units: [unit] }) => {
    for (const field of ["trace", "success", "steps", "error"]) unit[`challenger_${field}`] = unit[`king_${field}`];
  });
  const { problem } = await verifyStore(store, { replay: true, weights: true, entries });
  expect(problem).toEqual({
    place: expect.stringContaining("place_block-00"),
    message: expect.stringContaining("the challenger's trace"),
  });
});

test("an unsupported benchmark version is incomplete, neither verified nor failed", async () => {
  const store = await publishFalsifiedDuel(({ benchmark }) => Object.assign(benchmark, { version: "tabletop-99" }));
  const { code, stdout } = await runCli(["verify", store, "--replay"]);
  expect(code).toBe(2);
  expect(stdout).toMatch(/cannot check here.*tabletop-99/);
  expect(stdout).not.toMatch(/false|fail/i);
});

test("an invalid --entry directory is an InputError, not a failed check", async () => {
  await expect(verifyStore(validStore, { weights: true, entries: [createTestDirectory()] })).rejects.toMatchObject({
    name: "InputError",
  });
});

test("unavailable entries make the result incomplete, and the message suggests --entry", async () => {
  expect(await verifyStore(validStore, { weights: true })).toMatchObject({
    status: "incomplete",
    cannot_check_here: [expect.stringContaining("--entry"), expect.stringContaining("--entry")],
  });
});
