import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EntrantFault } from "../../src/base/faults.ts";
import { computeFileSha256, computeSha256 } from "../../src/base/hash.ts";
import { ChainOutage } from "../../src/chain/chain.ts";
import { openHub } from "../../src/hub/open.ts";
import { parseCommitment } from "../../src/ladder/commitment.ts";
import { refOf } from "../../src/ladder/ids.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { fetchEntryReports } from "../../src/miner/status.ts";
import { commitEntry, submitEntry, uploadEntry } from "../../src/miner/submit.ts";
import { readStore } from "../../src/records/reader.ts";
import { openStoreWriter } from "../../src/records/writer.ts";
import { createLocalChainFixture } from "../chain/adapters.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createTestDirectory } from "../support/index.ts";
import { toy } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const competition = {
  screen(listing, _, digest) {
    const model = listing.find(({ path }) => path === "model.bin");
    if (!model) return { refused: "no model" };
    return digest && model.sha256 !== digest ? { refused: "another digest" } : undefined;
  },
  async precheck(directory) {
    if (readFileSync(join(directory, "model.bin"), "utf8") === "broken") throw new EntrantFault("a broken model");
  },
  digest: (directory) => computeFileSha256(join(directory, "model.bin")),
};

/** Creates an arena with a local chain that reports `kind: "public"`, and a mock Hub server. */
async function createArenaFixture(terms = {}) {
  const controls = await createLocalChainFixture();
  const chain = { ...controls.chain, kind: "public" };
  const server = await startHubServer();
  const hub = await openHub({ url: server.url, directory: "", token: TOKEN });
  const records = createTestDirectory();
  const writer = await openStoreWriter(records, {
    signer: await controls.registerSigner("validator"),
    competition: "toy",
  });
  const stores = new Map([["toy", readStore(records)]]);
  const rulebook = { ...termsSchema.parse(terms), competition: "toy" };
  const createRequest = (hotkey) => ({
    chain,
    hub,
    competition,
    rulebook,
    stores,
    wallet: { hotkey },
    confirm: async () => true,
  });
  const submitModel = (hotkey, model, overrides) =>
    submitEntry({
      ...createRequest(hotkey),
      repo: `${hotkey}/${model}`,
      dir: createTestDirectory({ "model.bin": model }),
      ...overrides,
    });
  const publishEntry = (id, submission, status, overrides) => {
    const entry = {
      ...submission,
      ...refOf(submission.repo, submission.revision),
      id,
      status,
      spent: true,
      reason: null,
      event_id: null,
    };
    return writer.publishEntries([{ ...entry, updated_at: "2030-01-01T00:00:00Z", ...overrides }]);
  };
  const fetchReports = async ({ hotkey }) =>
    fetchEntryReports({ hotkey, stores, commitment: await chain.getCommitment(hotkey) });
  const countCommitments = async () => (await chain.listCommitments()).commitments.length;
  return {
    controls,
    chain,
    hub,
    server,
    writer,
    as: createRequest,
    submit: submitModel,
    record: publishEntry,
    reports: fetchReports,
    committed: countCommitments,
  };
}

test("uploads privately, commits, and only then publishes", async () => {
  const { chain, hub, submit: submitModel } = await createArenaFixture();
  const visibilities = [];
  const commit = async (...args) => visibilities.push(await hub.getVisibility("alice/one")) && chain.commit(...args);
  const submission = await submitModel("alice", "one", { chain: { ...chain, commit } });
  expect([...visibilities, await hub.getVisibility("alice/one")]).toEqual(["private", "public"]);
  const { text, block } = await chain.getCommitment(submission.hotkey);
  expect(submission).toMatchObject({
    ...parseCommitment(text),
    digest: computeSha256("one"),
    block,
    published: true,
    resumed: false,
  });
  expect(await hub.getUploaderHotkey(submission)).toBe(submission.hotkey);
});

test("resumes an interrupted submission, with one upload and one commitment", async () => {
  const { chain, hub, server, submit: submitModel } = await createArenaFixture();
  const unavailableChain = { ...chain, commit: () => Promise.reject(new ChainOutage("down")) };
  await expect(submitModel("alice", "one", { chain: unavailableChain })).rejects.toThrow("down");
  expect(await hub.getVisibility("alice/one")).toBe("private");

  server.intercept = ({ url }, response) => url.endsWith("/settings") && response.writeHead(503).end();
  await expect(submitModel("alice", "one")).rejects.toThrow(
    /committed in block \d+, but alice\/one may still be private/,
  );
  const head = await chain.getHead();
  server.intercept = undefined;
  const submission = await submitModel("alice", "one", { confirm: undefined });
  expect(submission).toMatchObject({ block: head.number, published: true, resumed: true });
  expect(await chain.getHead()).toEqual(head);
  expect(server.requests.filter(({ url }) => url.endsWith("/commit/main"))).toHaveLength(1);
});

test("excludes secrets and metadata files from the upload, and honours keepPrivate", async () => {
  const { hub, submit: submitModel } = await createArenaFixture();
  const directory = createTestDirectory({
    "model.bin": "one",
    "src/a.ts": "",
    ".env": "KEY=1",
    ".git/config": "",
    "src/.DS_Store": "",
  });
  const submission = await submitModel("alice", "one", { dir: directory, keepPrivate: true });
  expect(submission).toMatchObject({ published: false, excludedPaths: [".env", ".git", "src/.DS_Store"] });
  expect((await hub.listFilesAsOwner(submission)).map(({ path }) => path)).toEqual([
    ".gitattributes",
    "model.bin",
    "src/a.ts",
  ]);
  expect(await hub.listPublicFiles(submission)).toBe("not-found");
});

test("refuses before it uploads or spends anything", async () => {
  const {
    controls,
    server,
    submit: submitModel,
    as: createRequest,
    committed: countCommitments,
  } = await createArenaFixture();
  const symlinkDirectory = createTestDirectory({ "model.bin": "one" });
  symlinkSync(join(createTestDirectory({ secret: "" }), "secret"), join(symlinkDirectory, "link"));
  controls.deregister((await controls.registerSigner("gone")).address);
  const closedRulebook = { ...createRequest("alice").rulebook, closes_at: "2020-01-01T00:00:00.000Z" };
  for (const [overrides, name, message] of [
    [{ dir: createTestDirectory({ other: "" }) }, "EntrantFault", "no model"],
    [{ dir: createTestDirectory({ "model.bin": "broken" }) }, "EntrantFault", "a broken model"],
    [{ dir: symlinkDirectory }, "EntrantFault", "the link"],
    [{ rulebook: closedRulebook }, "EntrantFault", "toy closed at 2020"],
    [{ wallet: { hotkey: "gone" } }, "EntrantFault", "has no UID"],
    [{ repo: `alice/${"x".repeat(50)}` }, "InputError", "exceeding the limit of 52 in a commitment"],
    [{ repo: "someone/else" }, "InputError", "is public"],
    [{ confirm: async () => false }, "InputError", "nothing was committed"],
    [{ confirm: undefined }, "InputError", "--yes"],
  ]) {
    await expect(submitModel("alice", "one", overrides)).rejects.toMatchObject({
      name,
      message: expect.stringContaining(message),
    });
  }
  expect([await countCommitments(), server.requests.filter(({ method }) => method !== "GET")]).toEqual([0, []]);
});

test("counts a hotkey's submissions, and never overwrites a commitment that has not been ingested", async () => {
  const { submit: submitModel, record: publishEntry } = await createArenaFixture({ submissions_per_hotkey: 2 });
  const first = await submitModel("alice", "one");
  await expect(submitModel("alice", "two")).rejects.toThrow("would overwrite it");
  await publishEntry(1, first, "refused", { reason: "too slow" });
  await expect(submitModel("alice", "one")).rejects.toThrow("is refused: too slow");
  await publishEntry(2, await submitModel("alice", "two"), "duelled");
  await expect(submitModel("alice", "three")).rejects.toThrow(
    "has no submission left in toy (submissions_per_hotkey = 2)",
  );
});

test("commits an entry again after it was set aside", async () => {
  const { submit: submitModel, record: publishEntry } = await createArenaFixture();
  const first = await submitModel("alice", "one");
  await publishEntry(1, first, "set-aside", { spent: false });
  expect(await submitModel("alice", "one")).toMatchObject({ revision: first.revision, block: first.block + 1 });
});

test("refuses a copy of an admitted entry, but not of an unadmitted commitment", async () => {
  const { submit: submitModel, record: publishEntry } = await createArenaFixture();
  const first = await submitModel("alice", "one");
  await publishEntry(1, first, "missing");
  await publishEntry(2, await submitModel("bob", "one"), "crowned");
  await expect(submitModel("carol", "one")).rejects.toThrow("already entry 2, bob/one");
});

test("uploadEntry and commitEntry submit in two steps, and commitEntry checks the revision", async () => {
  const { hub, as: createRequest, committed: countCommitments } = await createArenaFixture();
  const { repo, revision, digest } = await uploadEntry({
    ...createRequest("alice"),
    repo: "a/b",
    dir: createTestDirectory({ "model.bin": "one" }),
  });
  const commit = (hotkey, overrides) => commitEntry({ ...createRequest(hotkey), repo, revision, digest, ...overrides });
  await expect(commit("alice", { digest: computeSha256("other") })).rejects.toThrow("another digest");
  await expect(commit("alice", { revision: "0".repeat(40) })).rejects.toThrow("was not found on the Hub");
  await expect(commit("alice", { revision: "main" })).rejects.toThrow("40 hex digits");
  await expect(commit("bob")).rejects.toThrow("was uploaded for hotkey");
  expect([await countCommitments(), await hub.getVisibility(repo)]).toEqual([0, "private"]);
  expect(await commit("alice", { revision: revision.toUpperCase() })).toMatchObject({ revision, published: true });
});

test("uploadEntry refuses a public repository", async () => {
  const { hub, as: createRequest } = await createArenaFixture();
  const uploadModel = (model) =>
    uploadEntry({ ...createRequest("alice"), repo: "a/b", dir: createTestDirectory({ "model.bin": model }) });
  await uploadModel("one");
  await hub.publish("a/b");
  await expect(uploadModel("two")).rejects.toThrow("a/b is public");
});

test("status follows an entry from the chain through the queue to its outcome", async () => {
  const { submit: submitModel, record: publishEntry, writer, reports: fetchReports } = await createArenaFixture();
  const [alice, bob] = [await submitModel("alice", "one"), await submitModel("bob", "two")];
  expect(await fetchReports(bob)).toMatchObject([{ repo: "bob/two", status: "committed", queue: null }]);

  const entries = [alice, bob].map((submission) => ({ ...submission, ...refOf(submission.repo, submission.revision) }));
  await publishEntry(1, alice, "queued");
  await publishEntry(2, bob, "queued");
  await writer.publishQueue({ entries, paused: "the Hub is down" });
  await writer.publishRunning({
    kind: "genesis",
    king: entries[0],
    phase: "evaluating",
    side: "king",
    progress: { units: 160, demonstrations: 160, challenger: 0, king: 40 },
    ...{ event_id: null, challenger: null, current: null, message: null, outcome: null },
    ...{ started_at: "2030-01-01T00:00:00Z", updated_at: "2030-01-01T00:00:00Z" },
  });
  expect(await fetchReports(alice)).toMatchObject([
    { queue: { position: 1 }, stage: "evaluating (king, 40 of 160 units)" },
  ]);
  const reason = "the queue is paused: the Hub is down";
  expect(await fetchReports(bob)).toMatchObject([
    { status: "queued", queue: { position: 2, length: 2 }, stage: null, reason },
  ]);

  await publishEntry(2, bob, "refused", { reason: "no model" });
  expect(await fetchReports(bob)).toMatchObject([{ status: "refused", reason: "no model", queue: null, share: 0 }]);
});

test.for(["without a hotkey", "by an earlier release"])(
  "commitEntry assigns an owner to a revision uploaded %s",
  async (variant) => {
    const { chain, hub, as: createRequest } = await createArenaFixture();
    const [repo, directory, digest] = ["a/b", createTestDirectory({ "model.bin": "one" }), computeSha256("one")];
    const { revision } =
      variant === "without a hotkey"
        ? await uploadEntry({ ...createRequest("alice"), wallet: undefined, repo, dir: directory })
        : { revision: await hub.upload({ repo, directory, paths: ["model.bin"] }) };
    const request = { ...createRequest("alice"), repo, revision, digest };
    const { hotkey, revision: ownedRevision } = await commitEntry(request);
    const commitment = parseCommitment((await chain.getCommitment(hotkey)).text);
    expect([commitment.digest, await hub.getUploaderHotkey(commitment)]).toEqual([digest, hotkey]);
    expect(await commitEntry(request)).toMatchObject({ revision: ownedRevision, resumed: true });
  },
);

test("commitEntry leaves another tool's repository unchanged", async () => {
  const { hub, server, as: createRequest } = await createArenaFixture();
  const revision = await hub.upload({
    repo: "a/b",
    directory: createTestDirectory({ "model.bin": "one" }),
    paths: ["model.bin"],
  });
  server.repos.get("a/b").revisions.get(revision).title = "Upload weights";
  const request = { ...createRequest("alice"), repo: "a/b", revision, digest: computeSha256("one") };
  expect(await commitEntry(request)).toMatchObject({ revision, published: true });
});

test("after an upload without a hotkey, a hotkey that repeats the commitment first is not crowned", async () => {
  await using arena = createToyArena(createTestDirectory());
  const rulebook = { ...termsSchema.parse({}), competition: "toy" };
  const destination = { chain: arena.chain, hub: arena.hub, competition: toy, rulebook, stores: new Map() };
  const directory = createTestDirectory({ "skill.json": '{"skill":0.5}' });
  const upload = await uploadEntry({ ...destination, repo: "alice/entry", dir: directory });
  expect(upload.commitment).toBeNull();
  const { repo, revision, digest } = upload;
  await arena.commit("early", { repo, revision, digest });
  async function commit(signer, text) {
    await arena.chain.commit(await arena.chain.loadSigner({ hotkey: "copier" }), text);
    return arena.chain.commit(signer, text);
  }
  const request = { ...destination, repo, revision, digest, wallet: { hotkey: "alice" } };
  const submission = await commitEntry({ ...request, chain: { ...arena.chain, commit } });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["refused", "refused", "crowned"]);
  await expect(commitEntry({ ...request, revision: submission.revision, wallet: { hotkey: "bob" } })).rejects.toThrow(
    "was uploaded for hotkey",
  );
});
