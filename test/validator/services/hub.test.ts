import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseConfig } from "../../../src/arena/config.ts";
import { openArenaHub } from "../../../src/arena/connections.ts";
import { computeSha256 } from "../../../src/base/hash.ts";
import { openLocalHub } from "../../../src/hub/local.ts";
import { findHubToken } from "../../../src/hub/token.ts";
import { startHubServer, TOKEN } from "../../hub/server.ts";
import { createFastTestDirectory } from "../../support/fast-directory.ts";
import { createTestDirectory } from "../../support/index.ts";
import { createToyArena } from "../../support/toy-arena.ts";

const OBJECT_DIGEST = computeSha256("weights");

async function createArenaWithLfsKing(document) {
  const arena = createToyArena(createFastTestDirectory(), document);
  const [repo, files] = ["ann/entry", { "skill.json": '{"skill":1}', "model.bin": "weights" }];
  const revision = await arena.hub.upload({ repo, directory: createTestDirectory(files), paths: Object.keys(files) });
  await arena.hub.publish(repo);
  await arena.commit("ann", { repo, revision, digest: computeSha256(files["skill.json"]) });
  await arena.drain();
  return arena;
}

test("a king whose LFS object was deleted is vacated after the grace period", async () => {
  await using arena = await createArenaWithLfsKing({ hub: { grace_seconds: 900 } });
  await arena.hub.deleteObject("ann/entry", OBJECT_DIGEST);
  await arena.step();
  expect(arena.getStatuses()).toEqual(["crowned"]);
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["vacated"]);
});

test("a remote Hub's objects are probed every 5 minutes, and at every step of a grace period", async () => {
  await using arena = await createArenaWithLfsKing({ hub: { grace_seconds: 900 } });
  arena.hub.kind = "huggingface";
  const probeObjects = vi.spyOn(arena.hub, "probeObjects");
  await arena.hub.deleteObject("ann/entry", OBJECT_DIGEST);
  const probeCounts = [];
  for (const elapsedMs of [1000, 300_000, 1000]) {
    arena.clock.ms += elapsedMs;
    await arena.step();
    probeCounts.push(probeObjects.mock.calls.length);
  }
  expect(probeCounts).toEqual([0, 1, 2]);
});

test.each([
  ["local-hub", {}],
  ["local-hub", { outage: "drop" }],
  [`local-hub/objects/${OBJECT_DIGEST}`, { outage: "drop" }],
  ["local-chain", { outage: "drop" }],
])("moving %s away for one run is an outage (hub: %j)", async (path, hub) => {
  await using arena = await createArenaWithLfsKing({ hub });
  await arena.submit("bob", { skill: 0.25 });
  renameSync(join(arena.dir, path), join(arena.dir, "moved"));
  await expect(arena.drain()).rejects.toThrow("restore it");
  renameSync(join(arena.dir, "moved"), join(arena.dir, path));
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
});

test("a hub without a marker that is moved before the first event is an outage", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { validator: { max_faults: 1 } });
  await arena.submit("ann", { skill: 0.25 });
  rmSync(join(arena.dir, "local-hub.created"));
  renameSync(join(arena.dir, "local-hub"), join(arena.dir, "moved"));
  Object.assign(arena.hub, openLocalHub({ directory: arena.dir }));
  await expect(arena.drain()).rejects.toThrow("is missing; restore it");
  renameSync(join(arena.dir, "moved"), join(arena.dir, "local-hub"));
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned"]);
});

test("an arena's Hub uses the token of `hf auth login`, and tests cannot read the developer's", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  const server = await startHubServer();
  const directory = createTestDirectory({ token: `${TOKEN}\n` });
  vi.stubEnv("HF_ENDPOINT", server.url);
  vi.stubEnv("HF_HOME", directory);
  expect(findHubToken(server.url)).toBeUndefined();

  vi.stubEnv("HF_TOKEN_PATH", "");
  const hub = await openArenaHub(parseConfig({ hub: { url: server.url } }, join(directory, "tiltyard.toml"), []));
  await hub.upload({ repo: "ann/entry", directory: createTestDirectory({ "a.txt": "a" }), paths: ["a.txt"] });
  expect(await hub.getVisibility("ann/entry")).toBe("private");
});
