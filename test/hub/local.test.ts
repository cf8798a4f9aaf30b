import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { HubOutage } from "../../src/hub/hub.ts";
import { openLocalHub } from "../../src/hub/local.ts";
import { openHub } from "../../src/hub/open.ts";
import { createTestDirectory } from "../support/index.ts";

const repo = "alice/entry";

const uploadEntry = (hub) =>
  hub.upload({ repo, directory: createTestDirectory({ "model.bin": "weights" }), paths: ["model.bin"] });

async function createFixture() {
  const directory = createTestDirectory();
  const hub = openLocalHub({ directory });
  const revision = await uploadEntry(hub);
  await hub.publish(repo);
  const entry = { repo, revision, files: await hub.listPublicFiles({ repo, revision }) };
  return { directory, root: join(directory, "local-hub"), hub, entry };
}

async function expectOutage(hub, entry) {
  const calls = [
    hub.listPublicFiles,
    hub.listFilesAsOwner,
    hub.getUploaderHotkey,
    hub.probeObjects,
    () => hub.probe(),
    () => hub.download({ ...entry, directory: createTestDirectory() }),
    () => hub.getVisibility(repo),
    () => hub.publish(repo),
    () => uploadEntry(hub),
  ];
  for (const call of calls) await expect(call(entry)).rejects.toThrow(HubOutage);
}

test("a new arena's hub is empty, and reading it writes nothing", async () => {
  const directory = createTestDirectory();
  const hub = openLocalHub({ directory });
  await hub.probe();
  expect(await hub.listPublicFiles({ repo, revision: "0".repeat(40) })).toBe("not-found");
  expect(readdirSync(directory)).toEqual([]);
});

test("a moved hub is an outage until it is restored, and an upload does not recreate it", async () => {
  const { directory, root, hub, entry } = await createFixture();
  renameSync(root, join(directory, "moved"));
  await expectOutage(hub, entry);
  await expectOutage(openLocalHub({ directory }), entry);
  expect(existsSync(root)).toBe(false);

  // An unmounted volume leaves an empty directory.
  mkdirSync(root);
  await expectOutage(openLocalHub({ directory }), entry);
  renameSync(join(directory, "moved"), root);
  expect(await hub.listPublicFiles(entry)).toEqual(entry.files);
});

test("a moved format version 1 hub is an outage if it was present at opening, or given mustExist", async () => {
  const parentDirectory = createTestDirectory();
  const archivePath = join(packageRoot, "test/fixtures/arena-format-1/arena.tar.gz");
  execFileSync("tar", ["-xzf", archivePath, "-C", parentDirectory, "arena/local-hub/repos"]);
  const directory = join(parentDirectory, "arena");
  const hub = await openHub({ url: "local", directory });
  expect(await hub.getVisibility("babylm1/entry")).toBe("public");
  renameSync(join(directory, "local-hub"), join(directory, "moved"));
  const entry = { repo: "babylm1/entry", revision: "0".repeat(40), files: [] };
  await expectOutage(hub, entry);
  await expectOutage(await openHub({ url: "local", directory, mustExist: true }), entry);
  expect(readdirSync(directory)).toEqual(["moved"]);
});

test("an object that the disk lost is an outage, and uploading again repairs it", async () => {
  const { root, hub, entry } = await createFixture();
  rmSync(join(root, "objects"), { recursive: true });
  await expect(hub.probeObjects(entry)).rejects.toThrow(HubOutage);
  await uploadEntry(hub);
  expect(await hub.probeObjects(entry)).toBe("available");
});
