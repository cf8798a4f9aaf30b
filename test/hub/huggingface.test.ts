import { inspect } from "node:util";
import { expect, test } from "vitest";
import { createHubHttp } from "../../src/hub/http.ts";
import { openHub } from "../../src/hub/open.ts";
import { createTestDirectory } from "../support/index.ts";
import { startHubServer, TOKEN } from "./server.ts";

const repo = "alice/entry";

async function createFixture() {
  const server = await startHubServer();
  const openClient = (options) => openHub({ url: `${server.url}/`, directory: "", ...options });
  const hub = await openClient({ token: `${TOKEN}\n` });
  const revision = await hub.upload({
    repo,
    directory: createTestDirectory({ "model.bin": "weights" }),
    paths: ["model.bin"],
  });
  await hub.publish(repo);
  const files = (await hub.listPublicFiles({ repo, revision })).slice(1);
  const interceptResponses = (reply, urlSubstring = "/") => {
    server.intercept = (request, response) => request.url.includes(urlSubstring) && reply(response);
  };
  return { server, hub, openClient, interceptResponses, entry: { repo, revision, files } };
}

test.for([
  [429, { "retry-after": "7" }, { reason: "rate-limit", retryAfterMs: 7000 }],
  [429, { ratelimit: '"api";r=0;t=55' }, { reason: "rate-limit", retryAfterMs: 55_000 }],
  [503, { "retry-after": "Thu, 01 Jan 1970 00:00:00 GMT" }, { reason: "server", retryAfterMs: 0 }],
  [500, { "x-error-code": "RepoNotFound" }, { reason: "server", retryAfterMs: undefined }],
  [403, {}, { reason: "server" }],
  [200, { "content-type": "text/html" }, { reason: "server" }],
  [401, { "x-error-message": `User Access Token ${TOKEN} is expired` }, { reason: "token" }],
])("%i with %j is an outage", async ([status, headers, expected]) => {
  const { hub, interceptResponses, entry } = await createFixture();
  interceptResponses((response) => response.writeHead(status, headers).end("<html>"));
  const error = await hub.listPublicFiles(entry).catch((error) => error);
  expect(error).toMatchObject({ name: "HubOutage", ...expected });
  expect(inspect(error)).not.toContain(TOKEN);
});

test.for([
  [401, { "x-error-message": "Invalid username or password." }],
  [403, { "x-error-code": "GatedRepo" }],
  [403, { "x-error-message": "Access to this resource is disabled." }],
  [404, {}],
])("%i with %j is not-found, and fails the probe if every repository returns it", async ([status, headers]) => {
  const { hub, interceptResponses, entry } = await createFixture();
  interceptResponses((response) => response.writeHead(status, headers).end(), "/revision/");
  expect(await hub.listPublicFiles(entry)).toBe("not-found");
  await expect(hub.probe()).rejects.toThrow("returns not-found for every probed repository");
});

test("rejects an upload to a repository that is not an entry", async () => {
  const { server, hub, entry } = await createFixture();
  server.repos.get(repo).revisions.get(entry.revision).title = "My research";
  const upload = hub.upload({ repo, directory: createTestDirectory({ "train.sh": "" }), paths: ["train.sh"] });
  await expect(upload).rejects.toThrow("is not an entry repository (contains model.bin)");
  expect(server.repos.get(repo).head).toBe(entry.revision);
});

test("reads without a token, but not a gated repository", async () => {
  const { server, openClient, entry } = await createFixture();
  const anonymous = await openClient();
  expect(await anonymous.download({ ...entry, directory: createTestDirectory() })).toEqual(entry.files);
  server.repos.get(repo).gated = "auto";
  expect(await anonymous.listPublicFiles(entry)).toBe("not-found");
});

test("reports a malformed, missing, expired or unauthorised token without quoting it", async () => {
  const { hub, openClient, entry } = await createFixture();
  const emptyUpload = { repo, directory: createTestDirectory(), paths: [] };
  await expect(openClient({ token: "secret\nword" })).rejects.toThrow(
    /^HF_TOKEN must be a token that starts with "hf_"$/,
  );
  await expect((await openClient()).upload(emptyUpload)).rejects.toThrow("set HF_TOKEN");
  await expect((await openClient({ token: "hf_stale" })).listPublicFiles(entry)).rejects.toMatchObject({
    reason: "token",
  });
  await expect(hub.upload({ ...emptyUpload, repo: "forbidden/entry" })).rejects.toThrow("must allow writing");
});

test("sends no token to the LFS server, and treats that server's 404 as an outage", async () => {
  const { server, hub, interceptResponses, entry } = await createFixture();
  await hub.download({ ...entry, directory: createTestDirectory() });
  const storageRequests = server.requests.filter(({ url }) => url.startsWith("/lfs/"));
  expect(storageRequests.map(({ method, headers }) => [method, headers.authorization])).toEqual([
    ["PUT", undefined],
    ["GET", undefined],
  ]);
  interceptResponses((response) => response.writeHead(404).end(), "/lfs/");
  await expect(hub.download({ ...entry, directory: createTestDirectory() })).rejects.toMatchObject({
    reason: "server",
  });
});

test("retries a corrupt download, and reports differing corruption as an outage", async () => {
  const { hub, interceptResponses, entry } = await createFixture();
  const corruptBodies = ["wXights", "weXghts", "weiXhts"];
  interceptResponses((response) => corruptBodies.length && response.end(corruptBodies.pop()), "/lfs/");
  await expect(hub.download({ ...entry, directory: createTestDirectory() })).rejects.toMatchObject({
    reason: "network",
  });
  expect(await hub.download({ ...entry, directory: createTestDirectory() })).toEqual(entry.files);
});

test("times out if the Hub stalls before or during a response", async () => {
  const { openClient, interceptResponses, entry } = await createFixture();
  const hub = await openClient({ timeoutMs: 100 });
  for (const reply of [() => true, (response) => response.write("wei") || true]) {
    interceptResponses(reply);
    await expect(hub.listPublicFiles(entry)).rejects.toThrow("timed out after 0.1 s");
    await expect(hub.download({ ...entry, directory: createTestDirectory() })).rejects.toThrow("timed out after 0.1 s");
  }
});

test.each(["hf_secret@", "user:hf_secret@"])(
  "rejects a URL that contains %s, since records publish the URL",
  async (userInfo) => {
    await expect(openHub({ url: `http://${userInfo}127.0.0.1`, directory: "" })).rejects.toThrow(
      "put the token in HF_TOKEN",
    );
  },
);

/** Sends the first `byteCount` bytes of the LFS file and drops the connection, then uses `resume` if provided. */
function dropFirstDownload(server, byteCount, resume) {
  let requestCount = 0;
  server.requests.length = 0;
  server.intercept = (request, response) => {
    if (!request.url.startsWith("/lfs/")) return false;
    if (requestCount++ > 0) return resume?.(response);
    response.writeHead(200, { "content-length": 7 }).write("weights".slice(0, byteCount));
    server.dropConnection = () => response.destroy();
    return true;
  };
}

const listStorageRanges = (server) =>
  server.requests
    .filter(({ url, method }) => method === "GET" && url.startsWith("/lfs/"))
    .map(({ headers }) => headers.range);

test.for([
  ["honours", undefined],
  ["ignores", (response) => response.end("weights")],
])("resumes a dropped download from a server that %s Range", async ([, resume]) => {
  const { server, hub, entry } = await createFixture();
  dropFirstDownload(server, 3, resume);
  const onProgress = () => server.dropConnection();
  expect(await hub.download({ ...entry, directory: createTestDirectory(), onProgress })).toEqual(entry.files);
  expect(listStorageRanges(server)).toEqual([undefined, "bytes=3-"]);
});

test("rejects a resumed response that skips bytes, after a bounded number of attempts", async () => {
  const { server, hub, entry } = await createFixture();
  dropFirstDownload(server, 3, (response) => response.writeHead(206, { "content-range": "bytes 4-6/7" }).end("hts"));
  const download = hub.download({
    ...entry,
    directory: createTestDirectory(),
    onProgress: () => server.dropConnection(),
  });
  await expect(download).rejects.toThrow("invalid Content-Range");
  expect(listStorageRanges(server)).toHaveLength(5);
});

test("probes one byte per LFS object, and reports an outage if the storage server denies every object", async () => {
  const { server, hub, interceptResponses, entry } = await createFixture();
  expect(await hub.probeObjects(entry)).toBe("available");
  expect(listStorageRanges(server)).toEqual(["bytes=0-0"]);
  interceptResponses((response) => response.writeHead(403).end(), "/lfs/");
  await expect(hub.probeObjects(entry)).rejects.toMatchObject({ name: "HubOutage", reason: "server" });
});

test("a commit's timeout is four times that of other requests", async () => {
  const server = await startHubServer();
  server.intercept = () => true;
  const fetchFromHub = createHubHttp({ url: server.url, timeoutMs: 50 }).createFetch();
  const postAction = (action) => fetchFromHub(`${server.url}/api/datasets/${repo}/${action}/main`, { method: "POST" });
  await expect(postAction("preupload")).rejects.toThrow("timed out after 0.05 s");
  await expect(postAction("commit")).rejects.toThrow("timed out after 0.2 s");
});
