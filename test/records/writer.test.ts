import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { durableWriteChannel } from "../../src/base/files/atomic.ts";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { computeFileSha256 } from "../../src/base/hash.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { readStore } from "../../src/records/reader.ts";
import { openStoreWriter } from "../../src/records/writer.ts";
import { verify } from "../../src/verify/verify.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory } from "../support/index.ts";
import {
  createContender,
  createRulebook,
  createSeason,
  createSigner,
  publishSeason,
  validatorSigner,
  writeHistory,
} from "./season.ts";

const minimalRulebook = createRulebook({ settings: { tasks: ["place_block"], runs_per_task: 1 } });

async function computeFileDigests(directory) {
  const paths = (await listFilesRecursively(directory)).filter((path) => !path.endsWith(".tmp"));
  return Object.fromEntries(
    await Promise.all(paths.map(async (path) => [path, await computeFileSha256(join(directory, path))])),
  );
}

function subscribeToDurableWrites(listener) {
  durableWriteChannel.subscribe(listener);
  const unsubscribe = () => durableWriteChannel.unsubscribe(listener);
  onTestFinished(unsubscribe);
  return unsubscribe;
}

test("resuming after any durable write produces identical files", async () => {
  const season = createSeason({ steps: [0, 1, "vacate"], rulebook: minimalRulebook, files: false });
  const arena = createFastTestDirectory();
  const snapshots = [];
  const unsubscribe = subscribeToDurableWrites(() => {
    snapshots.push(createFastTestDirectory());
    cpSync(join(arena, "records"), join(snapshots.at(-1), "records"), { recursive: true });
  });
  const { dir: directory } = await publishSeason(arena, season);
  unsubscribe();
  expect(snapshots.length).toBeGreaterThan(15);
  const expectedDigests = await computeFileDigests(directory);
  for (const snapshot of snapshots)
    expect(await computeFileDigests((await publishSeason(snapshot, season)).dir)).toEqual(expectedDigests);
});

test("the write order is blobs, event file, index line, head", async () => {
  const writtenPaths = [];
  subscribeToDurableWrites((path) =>
    writtenPaths.push(/(media|traces|events|index|head)[^/]*(\/..)?(\/\w+\.\w+)?$/.exec(path)?.[1]),
  );
  await publishSeason(createFastTestDirectory(), createSeason({ steps: [1], rulebook: minimalRulebook }));
  const order = writtenPaths.filter(Boolean).map((kind) => (kind === "traces" ? "media" : kind));
  expect(order).toEqual(["head", "media", "media", "media", "events", "index", "head"]);
});

test("republishing identical content performs no writes", async () => {
  const [arena, season] = [createFastTestDirectory(), createSeason()];
  await publishSeason(arena, season);
  const writtenPaths = [];
  subscribeToDurableWrites((path) => writtenPaths.push(path));
  const { writer } = await publishSeason(arena, season);
  await writer.publishEvent(2, season.events[1]);
  expect(writtenPaths).toEqual([]);
});

test.each([
  ["lacks only its newline is completed on open", 1, 2],
  ["is truncated is discarded on open", 40, 1],
])("a last index line that %s", async (_, truncatedByteCount, seq) => {
  const [arena, season] = [createFastTestDirectory(), createSeason({ steps: [0, 1], rulebook: minimalRulebook })];
  const { dir: directory } = await publishSeason(arena, season);
  const indexFilePath = join(directory, "index-0000.jsonl");
  const originalBytes = readFileSync(indexFilePath);
  truncateSync(indexFilePath, originalBytes.length - truncatedByteCount);
  expect((await openStoreWriter(directory, { signer: validatorSigner, competition: "vector" })).getHead().seq).toBe(
    seq,
  );
  await publishSeason(arena, season);
  expect(readFileSync(indexFilePath)).toEqual(originalBytes);
});

test("event 1,001 starts a second index file, even after an interrupted append", async () => {
  const season = createSeason({
    steps: Array(1001).fill(0),
    rulebook: minimalRulebook,
    files: false,
    entrant: { hotkey: "one" },
  });
  const arena = createFastTestDirectory();
  const directory = writeHistory(arena, season.events.slice(0, 1000));
  appendFileSync(join(directory, "index-0001.jsonl"), '{"block":10');
  const entries = season.entries.map((entry) => ({ ...entry, report: null }));
  await publishSeason(arena, { ...season, entries });
  expect((await readStore(directory).index(1)).lines).toHaveLength(1);
  expect((await verify({ store: directory, getCompetition })).stores[0]).toMatchObject({
    problem: null,
    head: { seq: 1001 },
  });
});

test("the writer rejects a replaced event, a seq gap and a different signer", async () => {
  const season = createSeason({ steps: [0, 1], rulebook: minimalRulebook, files: false });
  const { dir: directory, writer } = await publishSeason(createFastTestDirectory(), season);
  const digestsBefore = await computeFileDigests(directory);
  await expect(writer.publishEvent(1, season.events[1])).rejects.toThrow("already contains a different event 1");
  await expect(writer.publishEvent(4, season.events[1])).rejects.toThrow(
    /cannot publish event 4 to .*: the next seq is 3/,
  );
  await expect(openStoreWriter(directory, { signer: createSigner("other"), competition: "vector" })).rejects.toThrow(
    validatorSigner.address,
  );
  expect(await computeFileDigests(directory)).toEqual(digestsBefore);
});

test("a corrupt blob prevents publication of its event", async () => {
  const directory = createFastTestDirectory();
  const corruptBlobPath = join(createTestDirectory({ blob: "other bytes" }), "blob");
  const writer = await openStoreWriter(directory, { signer: validatorSigner, competition: "vector" });
  await expect(writer.publishEvent(1, createSeason().events[0], () => corruptBlobPath)).rejects.toThrow("is corrupt");
  expect(readdirSync(directory)).toEqual(["head.json"]);
});

test("the writer's head advances only after head.json is written", async () => {
  const directory = createFastTestDirectory();
  const [event] = createSeason({ steps: [0], rulebook: minimalRulebook, files: false }).events;
  const writer = await openStoreWriter(directory, { signer: validatorSigner, competition: "vector" });
  rmSync(join(directory, "head.json"));
  mkdirSync(join(directory, "head.json"));
  await expect(writer.publishEvent(1, event)).rejects.toThrow();
  expect(writer.getHead().seq).toBe(0);
  rmSync(join(directory, "head.json"), { recursive: true });
  await writer.publishEvent(1, event);
  expect(await readStore(directory).head()).toEqual({ ...writer.getHead(), seq: 1 });
  expect((await readStore(directory).index(0)).lines).toHaveLength(1);
});

test("opening a corrupt index fails with the file name and line number", async () => {
  const { dir: directory } = await publishSeason(
    createFastTestDirectory(),
    createSeason({ steps: [0], rulebook: minimalRulebook }),
  );
  writeFileSync(join(directory, "index-0000.jsonl"), "nonsense\n");
  await expect(openStoreWriter(directory, { signer: validatorSigner, competition: "vector" })).rejects.toThrow(
    "index-0000.jsonl line 1: not JSON",
  );
});

test("updating an entry rewrites only its page, and a hotkey lookup spans pages", async () => {
  const directory = createFastTestDirectory();
  const writer = await openStoreWriter(directory, { signer: validatorSigner, competition: "vector" });
  const state = { status: "queued", reason: null, event_id: null, updated_at: "2026-01-01T00:00:00Z" };
  const entries = Array.from({ length: 250 }, (_, index) => ({
    ...createContender(`a/${index}`, index),
    ...state,
    id: index + 1,
    hotkey: `key${index % 5}`,
  }));
  await writer.publishEntries(entries);
  const writtenPaths = [];
  subscribeToDurableWrites((path) => writtenPaths.push(path));
  await writer.publishEntries([{ ...entries[100], status: "refused", reason: "too large" }]);
  expect(writtenPaths).toEqual([join(directory, "entries/page-0001.json")]);
  const hotkeyEntries = await readStore(directory).entriesOf("key0");
  expect(hotkeyEntries).toHaveLength(50);
  expect(hotkeyEntries.filter(({ status }) => status === "refused")).toMatchObject([{ id: 101, reason: "too large" }]);
  await expect(writer.publishEntries([{ ...entries[0], hotkey: "../outside" }])).rejects.toThrow(
    "expected a hotkey address",
  );
});
