import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getArenaPaths } from "../../src/arena/config.ts";
import { durableWriteChannel } from "../../src/base/files/atomic.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory } from "../support/index.ts";
import { EXPECTED_STATUSES, finishSeason, submitTenEntries } from "../support/ten-entries.ts";
import { createToyArena } from "../support/toy-arena.ts";

test("resuming from a snapshot at any durable write of a ten-entry season gives the same king, weights and records", {
  timeout: 600_000,
}, async () => {
  const root = createFastTestDirectory();
  const originalDirectory = join(root, "original");
  await submitTenEntries(originalDirectory);
  const snapshots = [];
  const captureSnapshot = () => {
    snapshots.push(join(root, String(snapshots.length)));
    // Copies in a subprocess, since closing a file in this process would release SQLite's POSIX locks on it.
    spawnSync("cp", ["-r", originalDirectory, snapshots.at(-1)]);
  };
  durableWriteChannel.subscribe(captureSnapshot);
  const expected = await finishSeason(originalDirectory).finally(() =>
    durableWriteChannel.unsubscribe(captureSnapshot),
  );
  expect(expected.statuses).toEqual(EXPECTED_STATUSES);
  expect(snapshots.length).toBeGreaterThan(100);
  for (const directory of snapshots) {
    expect(await finishSeason(directory), directory).toEqual(expected);
    rmSync(directory, { recursive: true });
  }
});

test("a process that is repeatedly killed with SIGKILL gives the same king, weights and records", async () => {
  const [killedDirectory, referenceDirectory] = [createFastTestDirectory(), createFastTestDirectory()];
  await submitTenEntries(killedDirectory);
  cpSync(killedDirectory, referenceDirectory, { recursive: true });
  const runCrashingProcess = () =>
    spawnSync(process.execPath, [join(import.meta.dirname, "crashing-process.ts"), killedDirectory, "23"], {
      stdio: "inherit",
    });
  let killCount = 0;
  while (runCrashingProcess().signal === "SIGKILL") killCount++;
  expect(killCount).toBeGreaterThan(4);
  expect(await finishSeason(killedDirectory)).toEqual(await finishSeason(referenceDirectory));
});

test("two validators cannot share an arena", async () => {
  const directory = createTestDirectory();
  await using first = createToyArena(directory);
  await using second = createToyArena(directory);
  await first.open();
  await expect(second.open()).rejects.toThrow("another validator is using this arena");
  await first.restart();
  await second.drain();
});

test.each([
  ["emptied", (path) => truncateSync(path)],
  ["truncated to half its size", (path) => truncateSync(path, statSync(path).size / 2)],
  ["overwritten", (path) => writeFileSync(path, "x".repeat(8192))],
  ["deleted", (path) => rmSync(path)],
])("a database that was %s stops the validator, and no record changes", async (_, corruptFile) => {
  await using arena = createToyArena(createTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  await arena.restart();
  const readChampions = () => readFileSync(join(arena.store, "champions.json"), "utf8");
  const before = readChampions();
  corruptFile(getArenaPaths(arena.dir).database);
  await expect(arena.open()).rejects.toThrow(/validator\.db is corrupt/);
  expect(readChampions()).toBe(before);
});
