import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFileAtomic } from "../../src/base/files/atomic.ts";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { serveDashboard } from "../../src/dashboard/server.ts";
import { verify } from "../../src/verify/verify.ts";
import { createSeason, publishSeason, validatorSigner } from "../records/season.ts";
import { createTestDirectory, requireDevelopmentData, runCli } from "../support/index.ts";

const season = createSeason();
const eventFile = `events/${season.events[1].event_id}.json`;

function replaceInFile(path, search, replacement) {
  const text = readFileSync(path, "utf8");
  expect(text).toContain(search);
  writeFileSync(path, text.replace(search, replacement));
}

test("the command exits 0 for a valid store, 1 for a falsified store and 2 for a missing store", async () => {
  const arena = createTestDirectory();
  const { dir: directory, head } = await publishSeason(arena, season);
  const validRun = await runCli(["verify", arena, "--signer", validatorSigner.address, "--head", head]);
  expect(validRun).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Verified.*Not checked:/s) });
  replaceInFile(join(directory, eventFile), '"dethroned": true', '"dethroned": false');
  expect(await runCli(["verify", directory, "--json"])).toMatchObject({
    code: 1,
    json: { ok: false, stores: [{ problem: { place: eventFile } }] },
  });
  expect(await runCli(["verify", createTestDirectory()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("contains no store"),
  });
});

test("a store is read from its own URL, or from its dashboard's", async () => {
  const arena = createTestDirectory();
  const { head } = await publishSeason(arena, season);
  await using dashboard = await serveDashboard({ records: arena, port: 0 });
  for (const store of [dashboard.url, `${dashboard.url}records/vector/`]) {
    expect(await verify({ store, getCompetition, head })).toMatchObject({ ok: true, stores: [{ head: { seq: 6 } }] });
  }
});

test("a store that is listed in competitions.json but missing fails verification", async () => {
  const records = createTestDirectory({ "competitions.json": '{"competitions": ["vector"]}' });
  expect((await verify({ store: records, getCompetition })).stores[0].problem.place).toBe("manifest.json");
});

test("an unreachable host throws instead of failing verification", async () => {
  const dashboard = await serveDashboard({ records: createTestDirectory(), port: 0 });
  await dashboard[Symbol.asyncDispose]();
  await expect(verify({ store: dashboard.url, getCompetition })).rejects.toThrow("cannot fetch");
});

test("--event checks one event by number, id or file, and no other", async () => {
  const { dir: directory } = await publishSeason(createTestDirectory(), season);
  const selectors = [
    { store: directory, event: "2" },
    { store: directory, event: season.events[1].event_id.slice(0, 8) },
    { event: join(directory, eventFile) },
  ];
  writeFileSync(join(directory, `events/${season.events[0].event_id}.json`), "{}");
  for (const selector of selectors)
    expect(await verify({ ...selector, getCompetition, signer: validatorSigner.address })).toMatchObject({ ok: true });
  replaceInFile(join(directory, eventFile), '"king_steps": 40', '"king_steps": 41');
  for (const selector of selectors)
    expect((await verify({ ...selector, getCompetition })).stores[0].problem.place).toBe(eventFile);
  await expect(verify({ store: directory, event: "7", getCompetition })).rejects.toThrow("has no event 7");
});

test("a standalone event file is recomputed, and rejects --signer", async () => {
  const event = join(createTestDirectory({ "duel.json": JSON.stringify(season.events[1]) }), "duel.json");
  expect((await verify({ event, getCompetition })).stores[0]).toMatchObject({
    status: "verified",
    not_checked: [expect.stringContaining("the event's author")],
  });
  await expect(verify({ event, getCompetition, signer: validatorSigner.address })).rejects.toThrow(
    "--signer requires the store",
  );
  replaceInFile(event, '"dethroned":true', '"dethroned":false');
  expect((await verify({ event, getCompetition })).status).toBe("failed");
});

test.each([
  [{ signer: "alice" }, "--signer must be an SS58 address"],
  [{ signer: "" }, "--signer must be an SS58 address"],
  [{ entries: ["."] }, "add --weights"],
  [{ head: "" }, "--head must be 64 hex digits"],
])("%j is rejected, not ignored", async (options, expectedMessage) => {
  await expect(verify({ store: createTestDirectory(), getCompetition, ...options })).rejects.toThrow(expectedMessage);
});

test("an unsigned Attune store verifies, and fails when modified", async (context) => {
  const original = requireDevelopmentData(context, "attune/store");
  const verifyStore = async (store, options) => (await verify({ store, getCompetition, ...options })).stores[0];
  expect(await verifyStore(original)).toMatchObject({
    status: "verified",
    signer: null,
    king: { repo: "robotensor/vector-replay-policy" },
  });
  expect((await verifyStore(original, { signer: validatorSigner.address })).status).toBe("failed");
  expect((await verifyStore(original, { replay: true })).status).toBe("incomplete");

  const duel = "events/2a3eb0fcdb192beef19161c430bfdbb4a4a6d53542d8ca2d573ca44f627a1339.json";
  for (const [path, search, replacement, expectedMessage] of [
    [duel, "811605880", "811605881", "differs from the one that the seed deals"],
    [duel, '"delta_points": 65.625', '"delta_points": 66.0', "verdict.delta_points"],
    ["index-0000.jsonl", '"wins":21', '"wins":22', "wins is 22"],
    ["index-0000.jsonl", '"king_score":0.0', '"king_score":0', "not canonical JSON"],
  ]) {
    const store = createTestDirectory();
    for (const name of await listFilesRecursively(original))
      await writeFileAtomic(join(store, name), readFileSync(join(original, name)));
    replaceInFile(join(store, path), search, replacement);
    expect((await verifyStore(store)).problem).toEqual({
      place: expect.stringContaining(path),
      message: expect.stringContaining(expectedMessage),
    });
  }
});
