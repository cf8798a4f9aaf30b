import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { listFilesRecursively } from "../../src/base/files/directories.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { exportDashboard } from "../../src/dashboard/export.ts";
import { serveDashboard } from "../../src/dashboard/server.ts";
import { getClipPath, isPublishedPath } from "../../src/records/layout.ts";
import { verify } from "../../src/verify/verify.ts";
import { createSeason, publishSeason } from "../records/season.ts";
import { createTestDirectory, LAUNCHER_PATH, runCli } from "../support/index.ts";

const season = createSeason({ steps: [0.5] });

/** Sends `path` verbatim; `fetch` would normalise it. */
function sendRawRequest({ url }, path) {
  return new Promise((resolve, reject) => {
    const handleResponse = async (response) => resolve({ status: response.statusCode, body: await text(response) });
    get(url, { path, agent: false }, handleResponse).on("error", reject);
  });
}

test("the server listens on loopback before the arena exists, and discovers a store created later", async () => {
  const arena = join(createTestDirectory(), "later");
  await using dashboard = await serveDashboard({ records: arena, port: 0 });
  expect(new URL(dashboard.url).hostname).toBe("127.0.0.1");
  expect((await sendRawRequest(dashboard, "/")).body).toContain("<title>Tiltyard</title>");
  expect((await sendRawRequest(dashboard, "/records/competitions.json")).body).toBe('{"competitions":[]}');
  await publishSeason(arena, season);
  expect(JSON.parse((await sendRawRequest(dashboard, "/records/vector/head.json")).body).seq).toBe(1);
});

test("a standalone store is served under its competition's name", async () => {
  const { dir: directory } = await publishSeason(createTestDirectory(), season);
  await using dashboard = await serveDashboard({ records: directory, port: 0 });
  expect((await sendRawRequest(dashboard, "/records/competitions.json")).body).toBe('{"competitions":["vector"]}');
});

test("only published files are served or exported", async () => {
  const arena = createTestDirectory({ "tiltyard.toml": "secret", "private/pool.json": "secret" });
  const { dir: directory } = await publishSeason(arena, season);
  for (const name of ["notes.txt", ".head.json.tmp", "../stray.json"]) writeFileSync(join(directory, name), "secret");
  symlinkSync(join(arena, "tiltyard.toml"), join(directory, "running.json"));
  symlinkSync(join(arena, "tiltyard.toml"), join(directory, "events/link.json"));
  rmSync(join(directory, "hotkeys"), { recursive: true });
  symlinkSync(join(arena, "private"), join(directory, "hotkeys"));
  await using dashboard = await serveDashboard({ records: arena, port: 0 });
  const unpublishedPaths = [
    "notes.txt",
    ".head.json.tmp",
    "running.json",
    "events/link.json",
    "hotkeys/pool.json",
    "events/",
    "head.json%00",
  ];
  const traversalPaths = [
    "../../tiltyard.toml",
    "..%2f..%2ftiltyard.toml",
    "%2e%2e/%2e%2e/tiltyard.toml",
    "..\\..\\tiltyard.toml",
    "%252e%252e%252fstray.json",
  ];
  const outsidePaths = [
    "/tiltyard.toml",
    "/records/stray.json",
    "/records/..%2fprivate/pool.json",
    "/assets/..%2f..%2fpackage.json",
    "/%",
  ];
  for (const path of [
    ...[...unpublishedPaths, ...traversalPaths].map((suffix) => `/records/vector/${suffix}`),
    ...outsidePaths,
  ]) {
    expect(await sendRawRequest(dashboard, path), path).toEqual({
      status: expect.toBeOneOf([400, 404]),
      body: expect.not.stringContaining("secret"),
    });
  }
  expect((await fetch(`${dashboard.url}records/vector/head.json`, { method: "PUT", body: "{}" })).status).toBe(404);

  const outputDirectory = createTestDirectory();
  await exportDashboard({ records: arena, out: outputDirectory });
  for (const path of await listFilesRecursively(outputDirectory))
    expect(readFileSync(join(outputDirectory, path), "utf8"), path).not.toBe("secret");
});

test("every kind of file in the store layout is served and exported", async () => {
  const [arena, outputDirectory] = [createTestDirectory(), createTestDirectory()];
  const { dir: directory } = await publishSeason(arena, season);
  const poolPath = join(directory, `pools/${"ab".repeat(32)}.json`);
  mkdirSync(dirname(poolPath));
  writeFileSync(poolPath, '{"documents":[]}');
  await using dashboard = await serveDashboard({ records: arena, port: 0 });
  await exportDashboard({ records: arena, out: outputDirectory });
  const publishedPaths = (await listFilesRecursively(directory)).filter(isPublishedPath);
  expect(await listFilesRecursively(join(outputDirectory, "records/vector"))).toEqual(publishedPaths);
  for (const path of publishedPaths) {
    const { body } = await sendRawRequest(dashboard, `/records/vector/${path}`);
    expect(body, path).toBe(readFileSync(join(directory, path), "utf8"));
  }
});

test("a clip supports range requests, and a matching ETag returns 304", async () => {
  const arena = createTestDirectory();
  await publishSeason(arena, season);
  await using dashboard = await serveDashboard({ records: arena, port: 0 });
  const store = `${dashboard.url}records/vector/`;
  const clip = await fetch(store + getClipPath(season.events[0].units[0].demo_video), {
    headers: { range: "bytes=2-5" },
  });
  expect([clip.status, clip.headers.get("content-type"), await clip.text()]).toEqual([206, "video/mp4", "mons"]);
  const etag = (await fetch(`${store}head.json`)).headers.get("etag");
  expect((await fetch(`${store}head.json`, { headers: { "if-none-match": etag } })).status).toBe(304);
});

test("a port in use fails with a descriptive error", async () => {
  await using firstDashboard = await serveDashboard({ records: createTestDirectory(), port: 0 });
  await expect(
    serveDashboard({ records: createTestDirectory(), port: Number(new URL(firstDashboard.url).port) }),
  ).rejects.toThrow("is in use; choose another");
});

test("an export verifies, and a repeated export adds new events", async () => {
  const [arena, outputDirectory] = [createTestDirectory(), createTestDirectory()];
  for (const steps of [[0.5], [0.5, 1]]) {
    const { head } = await publishSeason(arena, createSeason({ steps }));
    await exportDashboard({ records: arena, out: outputDirectory });
    expect(await verify({ store: outputDirectory, getCompetition, head })).toMatchObject({
      ok: true,
      stores: [{ head: { seq: steps.length } }],
    });
  }
});

test("an export never replaces another site's page", async () => {
  const [arena, outputDirectory] = [createTestDirectory(), createTestDirectory({ "index.html": "mine" })];
  await publishSeason(arena, season);
  mkdirSync(join(outputDirectory, "records"));
  await expect(exportDashboard({ records: arena, out: outputDirectory })).rejects.toThrow("another site's index.html");
  expect(readFileSync(join(outputDirectory, "index.html"), "utf8")).toBe("mine");
});

test("an export never overwrites events missing from the source store", async () => {
  const [arena, otherArena, outputDirectory] = [createTestDirectory(), createTestDirectory(), createTestDirectory()];
  const { head } = await publishSeason(arena, season);
  await publishSeason(otherArena, createSeason({ steps: [0.25, 1], files: false }));
  await exportDashboard({ records: arena, out: outputDirectory });
  await expect(exportDashboard({ records: otherArena, out: outputDirectory })).rejects.toThrow(
    "contains events that are not in",
  );
  expect((await verify({ store: outputDirectory, getCompetition, head })).ok).toBe(true);
});

test("an export rejects path traversal in the manifest's competition name", async () => {
  const root = createTestDirectory();
  const { dir: directory } = await publishSeason(createTestDirectory(), season);
  const manifest = JSON.parse(readFileSync(join(directory, "manifest.json"), "utf8"));
  writeFileSync(join(directory, "manifest.json"), JSON.stringify({ ...manifest, competition: "../../outside" }));
  await expect(exportDashboard({ records: directory, out: join(root, "site") })).rejects.toThrow(
    "expected a competition name",
  );
  expect(await listFilesRecursively(root)).toEqual([]);
});

test("an export never writes into an arena", async () => {
  const [arena, otherArena] = [createTestDirectory(), createTestDirectory()];
  await publishSeason(arena, season);
  const { head } = await publishSeason(otherArena, createSeason({ steps: [0.25, 1] }));
  for (const outputDirectory of [arena, otherArena])
    await expect(exportDashboard({ records: arena, out: outputDirectory })).rejects.toThrow(
      "contains an arena's records",
    );
  expect((await verify({ store: otherArena, getCompetition, head })).ok).toBe(true);
});

test("the command prints its URL and keeps serving", async () => {
  const arena = createTestDirectory();
  await publishSeason(arena, season);
  const server = spawn(process.execPath, [LAUNCHER_PATH, "dashboard", "--arena", arena, "--port", "0", "--json"]);
  onTestFinished(() => (server.kill() ? once(server, "exit") : undefined));
  const { url } = JSON.parse((await once(server.stdout, "data"))[0]);
  expect((await fetch(`${url}records/vector/head.json`)).status).toBe(200);
  expect(await runCli(["dashboard", arena, "--export", createTestDirectory(), "--json"])).toMatchObject({
    code: 0,
    json: { competitions: ["vector"] },
  });
  expect(await runCli(["dashboard", join(arena, "typo")])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is not a directory"),
  });
});
