import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseConfig } from "../../src/arena/config.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { COMPETITIONS } from "../../src/competitions/registry.ts";
import { openDataset } from "../../src/hub/dataset.ts";
import { getReportPath, getVolumeName } from "../../src/records/layout.ts";
import { readStore } from "../../src/records/reader.ts";
import { Mirror } from "../../src/validator/publishing/mirror.ts";
import { runValidator } from "../../src/validator/run.ts";
import { verify } from "../../src/verify/verify.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toyPlugin } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const DATASET_NAME = "lab/records";
const createMirror = (arena, { url }) =>
  new Mirror(arena.store, openDataset(DATASET_NAME, { url, token: TOKEN }, new AbortController().signal));
const getDataset = (hub) => hub.repos.get(`datasets/${DATASET_NAME}`);

function writeStoreFile(directory, path, bytes) {
  mkdirSync(dirname(join(directory, path)), { recursive: true });
  writeFileSync(join(directory, path), bytes);
}

/** Verifies each revision as a store, and returns their event counts. */
async function verifyRevisions(hub) {
  const heads = [];
  for (const { files } of getDataset(hub).revisions.values()) {
    if (![...files.keys()].some((path) => !/^(traces|reports|events)\/|^\.git/.test(path))) continue;
    const store = createFastTestDirectory();
    for (const [path, { bytes }] of files) writeStoreFile(store, path, bytes);
    const [{ problem, head }] = (await verify({ store, getCompetition: () => toyPlugin })).stores;
    expect(problem).toBeNull();
    heads.push(head.seq);
  }
  return heads;
}

async function submitAndDrain(arena, hotkey, skill) {
  await arena.submit(hotkey, { skill });
  await arena.drain();
}

test("every revision is a complete store, despite failed requests and concurrent publishing", async () => {
  const hub = await startHubServer();
  await using arena = createToyArena(createFastTestDirectory());
  await submitAndDrain(arena, "ann", 0.2);
  const mirror = createMirror(arena, hub);
  await mirror.update();
  expect(getDataset(hub).private).toBe(true);

  await submitAndDrain(arena, "bob", 0.4);
  let failingWriteIndex = 0;
  for (let isDone = false; !isDone; failingWriteIndex++) {
    let writeCount = 0;
    hub.intercept = ({ method }, response) =>
      method !== "GET" && writeCount++ === failingWriteIndex && response.writeHead(503).end();
    isDone = await mirror.update().then(Boolean, () => false);
  }
  expect(failingWriteIndex).toBeGreaterThan(4);
  hub.intercept = undefined;

  let isPublishing = true;
  const mirrorLoop = (async () => {
    while (isPublishing) await mirror.update();
  })();
  for (const [hotkey, skill] of Object.entries({ cy: 0.6, di: 0.8 })) await submitAndDrain(arena, hotkey, skill);
  isPublishing = false;
  await mirrorLoop;
  await mirror.update();
  const heads = [...new Set(await verifyRevisions(hub))];
  expect([heads[0], heads[1], heads.at(-1)]).toEqual([1, 2, 4]);
});

test("only new, published files are uploaded, in commits of bounded size, also after a restart", async () => {
  const hub = await startHubServer();
  await using arena = createToyArena(createFastTestDirectory());
  await submitAndDrain(arena, "ann", 0.2);
  for (let index = 0; index < 260; index++)
    writeStoreFile(arena.store, getReportPath(computeSha256(`${index}`)), `${index}`);
  writeStoreFile(arena.store, "private-notes.txt", "not for the public");
  const mirror = createMirror(arena, hub);
  await mirror.update();
  const sizes = [...getDataset(hub).revisions.values()].map(({ files }) => files.size);
  expect(sizes.slice(0, 2)).toEqual([1, 101]);
  expect([...getDataset(hub).revisions.values()].at(-1).files.has("private-notes.txt")).toBe(false);

  const requestCount = hub.requests.length;
  expect([await mirror.update(), hub.requests.length]).toEqual([0, requestCount]);
  expect(await createMirror(arena, hub).update()).toBe(0);
  await submitAndDrain(arena, "bob", 0.4);
  // An event, a trace and a report; then the index, head, champions, and the entry's page, count and hotkey.
  expect(await mirror.update()).toBe(9);
});

test("another store's records are never overwritten, and a deleted dataset is uploaded again", async () => {
  const hub = await startHubServer();
  await using arena = createToyArena(createFastTestDirectory());
  await using other = createToyArena(createFastTestDirectory());
  await Promise.all([submitAndDrain(arena, "ann", 0.2), submitAndDrain(other, "bob", 0.9)]);
  const mirror = createMirror(arena, hub);
  await mirror.update();
  await expect(createMirror(other, hub).update()).rejects.toThrow("contains events that are not in this store");
  expect(await verifyRevisions(hub)).toEqual([1]);

  hub.repos.clear();
  await submitAndDrain(arena, "cy", 0.6);
  await expect(mirror.update()).rejects.toThrow("HF_TOKEN must allow writing");
  await mirror.update();
  expect(await verifyRevisions(hub)).toEqual([2]);
});

test("an unresponsive Hub blocks no duel, and the mirror is flushed when the queue is drained", async () => {
  const hub = await startHubServer();
  vi.stubEnv("HF_TOKEN", TOKEN);
  onTestFinished(() => vi.unstubAllEnvs());
  await using arena = createToyArena(createFastTestDirectory(), {
    hub: { url: hub.url },
    toy: { mirror: DATASET_NAME },
  });
  const pendingResponse = Promise.withResolvers();
  hub.intercept = (_request, response) => pendingResponse.resolve(response) ?? true;
  await arena.submit("ann", { skill: 0.5 });
  const validatorRun = runValidator(await arena.open(), { once: true, weights: false });
  await expect.poll(arena.getStatuses, { timeout: 20_000 }).toEqual(["crowned"]);
  const response = await pendingResponse.promise;
  hub.intercept = undefined;
  response.writeHead(500).end();
  await validatorRun;
  expect(await verifyRevisions(hub)).toEqual([1]);
  expect(JSON.stringify(arena.readPublished("manifest.json"))).not.toContain(DATASET_NAME);
});

test("mirror must be a dataset name that is unique among the competitions", () => {
  const createConfigParser = (document) => () => parseConfig(document, "tiltyard.toml", COMPETITIONS);
  expect(createConfigParser({ vector: { mirror: "https://example.org/a/b" } })).toThrow("OWNER/NAME");
  expect(createConfigParser({ vector: { mirror: "a/b" }, babylm: { mirror: "A/b" } })).toThrow(
    "two competitions have the same mirror",
  );
});

test("a full dataset rolls over to volumes, from which a reader fetches the files", async () => {
  const hub = await startHubServer();
  await using arena = createToyArena(createFastTestDirectory());
  await submitAndDrain(arena, "ann", 0.2);
  const paths = Array.from({ length: 40 }, (_, index) => getReportPath(computeSha256(`${index}`)));
  for (const [index, path] of paths.entries()) writeStoreFile(arena.store, path, `${index}`);
  const open = (name) => openDataset(name, { url: hub.url, token: TOKEN }, new AbortController().signal);
  const rollover = { maxFileCount: 16, openVolume: (volumeNumber) => open(getVolumeName(DATASET_NAME, volumeNumber)) };
  const updateMirror = () => new Mirror(arena.store, open(DATASET_NAME), rollover).update();
  await updateMirror();
  const countEvidence = ({ revisions, head }) =>
    [...revisions.get(head).files.keys()].filter((path) => /^(reports|traces)/.test(path)).length;
  expect([...hub.repos.values()].slice(-3).map(countEvidence)).toEqual([15, 15, 12]);
  expect(await updateMirror()).toBe(0);

  for (const repo of hub.repos.values()) repo.private = false;
  const store = readStore(`${hub.url}/datasets/${DATASET_NAME}/resolve/${getDataset(hub).head}`);
  for (const [index, path] of paths.entries()) expect(String(await store.bytes(path))).toBe(`${index}`);
  expect(await store.bytes(getReportPath(computeSha256("absent")))).toBeUndefined();
});
