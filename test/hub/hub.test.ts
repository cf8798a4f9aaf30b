import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { EntrantFault, InputError } from "../../src/base/faults.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { openLocalHub } from "../../src/hub/local.ts";
import { openHub } from "../../src/hub/open.ts";
import { createTestDirectory } from "../support/index.ts";
import { startHubServer, TOKEN } from "./server.ts";

const repo = "alice/entry";
const FILES = {
  "model.safetensors": "w".repeat(300_000),
  "src/a b#é%.ts": "code\r\n",
  "src/empty": "",
  "train.sh": "sh",
};

async function createLocalHubFixture() {
  const hub = openLocalHub({ directory: createTestDirectory() });
  return { ...hub, hub };
}

async function createHuggingFaceFixture() {
  const server = await startHubServer();
  const outageResponses = {
    "rate-limit": (response) => response.writeHead(429).end(),
    server: (response) => response.writeHead(503).end(),
    network: (response) => response.destroy(),
    token: (response) =>
      response.writeHead(401, { "x-error-message": "Invalid credentials in Authorization header" }).end(),
  };
  return {
    hub: await openHub({ url: server.url, directory: "", token: TOKEN }),
    makePrivate: (name) => Object.assign(server.repos.get(name), { private: true }),
    remove: (name) => server.repos.delete(name),
    deleteObject: (_, sha256) => server.lfsObjects.delete(sha256),
    setOutage: (reason) => Object.assign(server, { intercept: (_, response) => outageResponses[reason]?.(response) }),
  };
}

const uploadFiles = (hub, files, uploaderHotkey) =>
  hub.upload({ repo, directory: createTestDirectory(files), paths: Object.keys(files), uploaderHotkey });

async function publishEntry(hub) {
  const revision = await uploadFiles(hub, FILES);
  await hub.publish(repo);
  return { repo, revision, files: await hub.listPublicFiles({ repo, revision }) };
}

describe.for([
  ["the local hub", createLocalHubFixture],
  ["Hugging Face", createHuggingFaceFixture],
])("%s", ([, createFixture]) => {
  test("omits an upload from public listings, even with its owner's token, until it is published", async () => {
    const { hub } = await createFixture();
    expect(await hub.getVisibility(repo)).toBe("absent");
    await expect(hub.publish(repo)).rejects.toThrow(InputError);
    const revision = await uploadFiles(hub, FILES);
    expect([await hub.getVisibility(repo), await hub.listPublicFiles({ repo, revision })]).toEqual([
      "private",
      "not-found",
    ]);
    expect(await hub.listFilesAsOwner({ repo, revision })).toHaveLength(5);
    await hub.publish(repo);
    expect(await hub.getVisibility(repo)).toBe("public");
    expect(await hub.listPublicFiles({ repo, revision })).toEqual([
      { path: ".gitattributes", size: expect.any(Number) },
      { path: "model.safetensors", size: 300_000, sha256: computeSha256(FILES["model.safetensors"]) },
      { path: "src/a b#é%.ts", size: 6 },
      { path: "src/empty", size: 0 },
      { path: "train.sh", size: 2 },
    ]);
  });

  test("returns the same revision for an identical upload, and retains the old revision after a change", async () => {
    const { hub } = await createFixture();
    const first = await publishEntry(hub);
    expect(await uploadFiles(hub, { ...FILES, ".gitattributes": "mine" })).toBe(first.revision);
    expect(await uploadFiles(hub, { ...FILES, "train.sh": "SH" })).not.toBe(first.revision);
    const revision = await uploadFiles(hub, { "serve.sh": "sh" });
    expect((await hub.listPublicFiles({ repo, revision })).map(({ path }) => path)).toEqual([
      ".gitattributes",
      "serve.sh",
    ]);
    expect(await hub.listPublicFiles(first)).toEqual(first.files);
  });

  test("records a revision's uploader hotkey", async () => {
    const { hub } = await createFixture();
    const anonymousEntry = await publishEntry(hub);
    const revision = await uploadFiles(hub, FILES, "5Alice");
    expect([await hub.getUploaderHotkey(anonymousEntry), await hub.getUploaderHotkey({ repo, revision })]).toEqual([
      undefined,
      "5Alice",
    ]);
  });

  test("downloads every file with the hash of its bytes", async () => {
    const { hub } = await createFixture();
    const directory = createTestDirectory();
    const savedFiles = await hub.download({ ...(await publishEntry(hub)), directory });
    const expected = Object.entries(FILES).map(([path, text]) => ({
      path,
      size: text.length,
      sha256: computeSha256(text),
    }));
    expect(savedFiles.slice(1)).toEqual(expected);
    for (const [path, text] of Object.entries(FILES)) expect(readFileSync(join(directory, path), "utf8")).toBe(text);
  });

  test("returns not-found for a private, deleted, malformed or nonexistent revision, while the probe succeeds", async () => {
    const { hub, makePrivate, remove } = await createFixture();
    const entry = await publishEntry(hub);
    for (const override of [
      { revision: "0".repeat(40) },
      { revision: "main" },
      { repo: "bob/entry" },
      { repo: "a/../b" },
    ])
      expect(await hub.listPublicFiles({ ...entry, ...override })).toBe("not-found");
    await makePrivate(repo);
    expect(await hub.listPublicFiles(entry)).toBe("not-found");
    await remove(repo);
    expect([
      await hub.listPublicFiles(entry),
      await hub.download({ ...entry, directory: createTestDirectory() }),
    ]).toEqual(["not-found", "not-found"]);
    await expect(hub.probe()).resolves.toBeUndefined();
    await expect(hub.upload({ repo: "../escape", directory: createTestDirectory(), paths: [] })).rejects.toThrow(
      InputError,
    );
  });

  test("returns not-found for a deleted LFS object whose pointer is still listed", async () => {
    const { hub, deleteObject } = await createFixture();
    const entry = await publishEntry(hub);
    expect(await hub.probeObjects(entry)).toBe("available");
    await deleteObject(repo, computeSha256(FILES["model.safetensors"]));
    expect(await hub.listPublicFiles(entry)).toEqual(entry.files);
    expect(await hub.probeObjects(entry)).toBe("not-found");
    expect(await hub.download({ ...entry, directory: createTestDirectory() })).toBe("not-found");
  });

  test.for(["rate-limit", "server", "network", "token"])(
    "reports a %s outage as HubOutage, never as not-found",
    async (reason) => {
      const { hub, setOutage } = await createFixture();
      const entry = await publishEntry(hub);
      await setOutage(reason);
      const calls = [
        hub.listPublicFiles,
        hub.getUploaderHotkey,
        hub.probeObjects,
        () => hub.probe(),
        () => hub.download({ ...entry, directory: createTestDirectory() }),
      ];
      for (const call of calls) await expect(call(entry)).rejects.toMatchObject({ name: "HubOutage", reason });
      await setOutage(undefined);
      expect(await hub.listPublicFiles(entry)).toEqual(entry.files);
    },
  );

  test("validates a download's sizes, digests and paths against the listing", async () => {
    const { hub } = await createFixture();
    const entry = await publishEntry(hub);
    const directory = createTestDirectory();
    const download = (override) => hub.download({ ...entry, directory, files: [{ ...entry.files[1], ...override }] });
    await expect(download({ size: 10 })).rejects.toThrow("lists 10 bytes for model.safetensors, but sent more");
    await expect(download({ size: 300_001 })).rejects.toMatchObject({ name: "HubOutage" });
    await expect(download({ sha256: computeSha256("other") })).rejects.toThrow(EntrantFault);
    for (const path of ["../x", "/x", "a//b", "a/./b", "a\\b", "a\0", "x".repeat(256), ""])
      await expect(download({ path })).rejects.toThrow(EntrantFault);
    const conflictingFiles = [entry.files[1], { path: "model.safetensors/x", size: 1 }];
    await expect(hub.download({ ...entry, directory, files: conflictingFiles })).rejects.toThrow(EntrantFault);
    expect(readdirSync(directory)).toEqual([]);
  });

  test.skipIf(!existsSync("/dev/full"))("a full disk throws HarnessFault", async () => {
    const { hub } = await createFixture();
    const directory = createTestDirectory();
    symlinkSync("/dev/full", join(directory, "model.safetensors"));
    const error = await hub.download({ ...(await publishEntry(hub)), directory }).catch((error) => error);
    expect(error).toMatchObject({ name: "HarnessFault", message: expect.stringContaining("is full") });
  });

  test("an aborted download rejects with the signal's reason", async () => {
    const { hub } = await createFixture();
    const abortController = new AbortController();
    const onProgress = () => abortController.abort(new Error("aborted by the test"));
    const download = hub.download({
      ...(await publishEntry(hub)),
      directory: createTestDirectory(),
      signal: abortController.signal,
      onProgress,
    });
    await expect(download).rejects.toThrow("aborted by the test");
  });
});
