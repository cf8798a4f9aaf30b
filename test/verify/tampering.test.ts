// Modifications to a store made without the validator's signing key.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { formatCanonicalJson } from "../../src/records/json.ts";
import { signRecord } from "../../src/records/signing.ts";
import { verify } from "../../src/verify/verify.ts";
import { createRulebook, createSeason, createSigner, publishSeason, validatorSigner } from "../records/season.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";

const INDEX = "index-0000.jsonl";
const season = createSeason({
  rulebook: createRulebook({ settings: { tasks: ["place_block"], runs_per_task: 2 } }),
  steps: [0, 0.25, 0, "vacate", 1],
});

async function publishStore() {
  const { dir: directory, head } = await publishSeason(createFastTestDirectory(), season);
  const verifyStore = async (options = {}) =>
    (await verify({ store: directory, getCompetition, signer: validatorSigner.address, head, ...options })).stores[0];
  const editLines = (edit) => {
    const lines = readFileSync(join(directory, INDEX), "utf8").trimEnd().split("\n");
    writeFileSync(join(directory, INDEX), `${edit(lines).join("\n")}\n`);
  };
  return { directory, head, verifyStore, editLines };
}

test("an unmodified store verifies, and lists the skipped checks", async () => {
  const { verifyStore, head } = await publishStore();
  const result = await verifyStore();
  expect(result).toMatchObject({ status: "verified", head: { seq: 5, hash: head }, king: { repo: "team-5/policy" } });
  expect(result.checked).toContain("the reward split");
  expect(result.not_checked.join()).toMatch(/local chain.*--replay.*--weights/);
});

test("one changed byte in any file fails, and that file is named", async () => {
  const { directory, verifyStore } = await publishStore();
  const paths = await listFilesRecursively(directory);
  expect(paths.length).toBeGreaterThan(50);
  const positions = await fc.sample(fc.nat(), { seed: 8, numRuns: 3 * paths.length });
  for (const path of paths) {
    const original = readFileSync(join(directory, path));
    for (let remainingCount = /^(media|traces)/.test(path) ? 1 : 3; remainingCount > 0; remainingCount--) {
      const changed = Buffer.from(original);
      const index = positions.pop() % changed.length;
      changed[index] ^= 1;
      writeFileSync(join(directory, path), changed);
      expect((await verifyStore()).problem?.place, `byte ${index} of ${path}`).toContain(path);
    }
    writeFileSync(join(directory, path), original);
  }
});

test("a missing record, clip, trace or report fails with its path", async () => {
  const { directory, verifyStore } = await publishStore();
  const paths = await listFilesRecursively(directory);
  for (const kind of [
    "manifest",
    "head",
    "queue",
    "champions",
    "entries/count",
    "entries/page",
    "hotkeys",
    "events",
    "media",
    "traces",
    "reports",
  ]) {
    const path = paths.find((candidate) => candidate.startsWith(kind));
    const original = readFileSync(join(directory, path));
    rmSync(join(directory, path));
    expect((await verifyStore()).problem?.place).toBe(path);
    writeFileSync(join(directory, path), original);
  }
});

const signAsForger = (line) =>
  formatCanonicalJson(signRecord(createSigner("forger"), "vector", INDEX, JSON.parse(line)));

test.each([
  ["dropped", (lines) => lines.toSpliced(1, 1), 2],
  ["swapped", ([first, second, third, ...otherLines]) => [first, third, second, ...otherLines], 2],
  ["repeated", (lines) => lines.toSpliced(2, 0, lines[1]), 3],
  ["signed by another", (lines) => lines.with(3, signAsForger(lines[3])), 4],
])("an event that is %s fails with its line number", async (_, edit, line) => {
  const { verifyStore, editLines } = await publishStore();
  editLines(edit);
  expect((await verifyStore()).problem.place).toBe(`${INDEX} line ${line}`);
});

test("a truncated store is detected by head.json, or else by --head", async () => {
  const { verifyStore, editLines, head } = await publishStore();
  editLines((lines) => lines.slice(0, -1));
  expect((await verifyStore()).problem).toEqual({
    place: "head.json",
    message: "seq is 5, but the index ends at event 4",
  });

  const earlier = await publishSeason(createFastTestDirectory(), {
    ...season,
    events: season.events.slice(0, 4),
    entries: season.entries.slice(0, 3),
  });
  expect((await verifyStore({ store: earlier.dir, head: undefined })).status).toBe("verified");
  expect((await verifyStore({ store: earlier.dir, head })).problem).toEqual({
    place: INDEX,
    message: expect.stringContaining("truncated"),
  });
});

test("a store that has grown still contains an earlier head", async () => {
  const { verifyStore } = await publishStore();
  const earlier = await publishSeason(createFastTestDirectory(), {
    ...season,
    events: season.events.slice(0, 2),
    entries: [],
  });
  expect(await verifyStore({ head: earlier.head })).toMatchObject({
    status: "verified",
    notes: [expect.stringContaining("grown by 3")],
  });
});

test("a store fully re-signed with another key is detected by --signer, and by --head", async () => {
  const { verifyStore } = await publishStore();
  const { dir: store } = await publishSeason(createFastTestDirectory(), season, createSigner("forger"));
  expect((await verifyStore({ store, signer: undefined, head: undefined })).status).toBe("verified");
  expect((await verifyStore({ store, head: undefined })).problem.place).toBe("manifest.json");
  expect((await verifyStore({ store, signer: undefined })).problem.place).toBe(INDEX);
});

test("a signed store fails if its manifest is replaced with an unsigned one", async () => {
  const { directory, verifyStore } = await publishStore();
  writeFileSync(join(directory, "manifest.json"), '{"schema": 6}');
  expect((await verifyStore({ signer: undefined, head: undefined })).problem.place).toBe("manifest.json");
});

test("a competitions.json added to a store does not redirect verification", async () => {
  const { directory, verifyStore, editLines } = await publishStore();
  cpSync((await publishStore()).directory, join(directory, "valid"), { recursive: true });
  writeFileSync(join(directory, "competitions.json"), '{"competitions": ["valid"]}');
  editLines((lines) => lines.slice(1));
  expect((await verifyStore()).status).toBe("failed");
});

test("a signature is valid only for the file's original path", async () => {
  const { directory, verifyStore } = await publishStore();
  const [first, second] = season.entries.map(({ hotkey }) => `hotkeys/${hotkey}.json`);
  cpSync(join(directory, first), join(directory, second));
  expect((await verifyStore()).problem).toEqual({
    place: second,
    message: expect.stringContaining("the signature is invalid"),
  });
});
