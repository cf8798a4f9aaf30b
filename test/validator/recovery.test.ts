// Faults limited to one entry or one component, none of which may cost an entrant a submission.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { ChainOutage } from "../../src/chain/chain.ts";
import { readSeasonResult } from "../../src/cli/output/season.ts";
import { HubOutage } from "../../src/hub/hub.ts";
import { hasDeferredEntries, ingestCommitments } from "../../src/validator/queue/intake.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createToyArena } from "../support/toy-arena.ts";

const HOUR_MS = 3_600_000;

async function createArenaWithKing() {
  const arena = createToyArena(createFastTestDirectory(), { hub: { grace_seconds: 900 } });
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  return arena;
}

async function runSteps(arena, stepCount) {
  for (let index = 0; index < stepCount; index++) await arena.step();
}

const throwWorkerFault = async () => {
  throw new HarnessFault("a worker died");
};

test.each([
  [
    "the Hub",
    async (arena) => {
      await arena.hub.setOutage("server");
      await arena.step();
      await arena.hub.setOutage(undefined);
    },
  ],
  ["the validator", (arena) => arena.restart()],
])("downtime of %s does not count toward a challenger's grace period", async (_, simulateDowntime) => {
  await using arena = await createArenaWithKing();
  await arena.commit("bob", await arena.upload("bob/entry", { skill: 1 }));
  await arena.step();
  await simulateDowntime(arena);
  arena.clock.ms += HOUR_MS;
  await arena.step();
  await arena.hub.publish("bob/entry");
  await arena.drain();
  expect(arena.getKingRepo()).toBe("bob/entry");
});

test("finding the revision resets the grace period, even if admission then has a harness fault", async () => {
  await using arena = await createArenaWithKing();
  await arena.commit("bob", await arena.upload("bob/entry", { skill: 1 }));
  await arena.step();
  await arena.hub.publish("bob/entry");
  arena.clock.ms += HOUR_MS;
  arena.beforeJob = throwWorkerFault;
  await arena.step();
  await arena.hub.makePrivate("bob/entry");
  await arena.step();
  expect(arena.getStatuses()).toEqual(["crowned", "queued"]);
});

test("an entry published just after its commitment is rechecked at the next poll", async () => {
  await using arena = await createArenaWithKing();
  await arena.commit("bob", await arena.upload("bob/entry", { skill: 1 }));
  await arena.step();
  await arena.hub.publish("bob/entry");
  arena.clock.ms += 1000;
  await arena.step();
  expect(arena.getKingRepo()).toBe("bob/entry");
});

test("at most 100 refusals are recorded for a hotkey with no submission left", async () => {
  await using arena = await createArenaWithKing();
  const [context] = (await arena.open()).contexts;
  const king = arena.state.getKing();
  for (let index = 0; index < 105; index++) {
    await arena.commit("ann", { ...king, repo: `ann/again${index}` });
    await ingestCommitments(context);
  }
  expect(arena.state.entries.countByStatus()).toEqual({ crowned: 1, refused: 100 });
});

test("a challenger in its grace period does not pause the queue", async () => {
  await using arena = await createArenaWithKing();
  await arena.commit("bob", await arena.upload("bob/entry", { skill: 1 }));
  await runSteps(arena, 2);
  expect(arena.readPublished("queue.json")).toMatchObject({ entries: [{ repo: "bob/entry" }], paused: null });
});

test("an entry whose download keeps failing is set aside, and does not block the queue", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 0.75 });
  await arena.submit("cat", { skill: 1 });
  const { download } = arena.hub;
  arena.hub.download = (request) =>
    request.repo === "bob/entry" ? Promise.reject(new HubOutage("server", "500")) : download(request);
  await runSteps(arena, 6);
  expect(arena.getStatuses()).toEqual(["crowned", "set-aside", "crowned"]);
  expect(arena.state.entries.get(2).spent).toBe(0);
});

test("an outage that begins during a download does not count toward max_faults", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.hub.setOutage("server");
  await runSteps(arena, 6);
  expect(arena.state.entries.get(1)).toMatchObject({ status: "queued", faultCount: 0 });
});

test("entries that each take hours to fail do not starve the rest of the queue", async () => {
  await using arena = await createArenaWithKing();
  const failingUploads = [await arena.submit("bob", { skill: 0.1 }), await arena.submit("cat", { skill: 0.2 })];
  await arena.submit("dan", { skill: 1 });
  arena.beforeJob = async ({ tree }) => {
    const files = tree ? await arena.blobs.list(tree) : [];
    if (!files.some(({ sha256 }) => failingUploads.some(({ digest }) => digest === sha256))) return;
    arena.clock.ms += HOUR_MS;
    await throwWorkerFault();
  };
  await runSteps(arena, 15);
  expect(arena.getKingRepo()).toBe("dan/entry");
});

test("resubmitting a set-aside entry from a new repository does not prevent its requeueing", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  arena.beforeJob = async ({ kind }) => kind === "play" && throwWorkerFault();
  await arena.drain();
  arena.beforeJob = async () => {};
  await arena.submit("bob", { skill: 1 }, "bob/again");
  await arena.drain();
  arena.clock.ms += HOUR_MS;
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "crowned", "duplicate"]);
});

test("an entry set aside before admission can be resubmitted from a new repository, and is then not requeued", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  arena.beforeJob = throwWorkerFault;
  await arena.drain();
  expect((await arena.open()).contexts.some(hasDeferredEntries)).toBe(true);
  arena.beforeJob = async () => {};
  await arena.hub.remove("bob/entry");
  await arena.submit("bob", { skill: 1 }, "bob/again");
  await arena.drain();
  expect(arena.getKingRepo()).toBe("bob/again");
  expect((await arena.open()).contexts.some(hasDeferredEntries)).toBe(false);
});

test.each([
  ["is a duplicate", {}, ["crowned", 1], ["duplicate", 1]],
  [
    "with a different digest does not spend the original's submission",
    { comment: "mine" },
    ["duplicate", 0],
    ["crowned", 1],
  ],
])("a copy of an entry that was set aside before admission %s", async (_, change, original, copy) => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  arena.beforeJob = throwWorkerFault;
  await arena.drain();
  arena.beforeJob = async () => {};
  await arena.submit("cat", { skill: 1, ...change });
  await arena.drain();
  arena.clock.ms += HOUR_MS;
  await arena.drain();
  expect([2, 3].map((id) => arena.state.entries.get(id)).map(({ status, spent }) => [status, spent])).toEqual([
    original,
    copy,
  ]);
});

test("committing a digest without the matching files does not reserve it", async () => {
  await using arena = await createArenaWithKing();
  const genuineUpload = await arena.upload("cat/entry", { skill: 1 });
  await arena.commit("bob", { ...(await arena.upload("bob/entry", { skill: 0 })), digest: genuineUpload.digest });
  await arena.commit("cat", genuineUpload);
  await Promise.all(["bob/entry", "cat/entry"].map(arena.hub.publish));
  const { download } = arena.hub;
  arena.hub.download = (request) =>
    request.repo === "bob/entry" ? Promise.reject(new HubOutage("server", "500")) : download(request);
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "set-aside", "crowned"]);
});

test("no new event is created while the champions cannot be published", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  arena.chain.getMetagraph = () => Promise.reject(new ChainOutage("the chain did not answer"));
  await arena.step();
  expect(arena.readPublished("queue.json")).toMatchObject({ entries: [{}], paused: "the chain did not answer" });
});

test("a vacate event is published before the following genesis is played", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  await arena.hub.remove("ann/entry");
  await arena.submit("bob", { skill: 1 });
  const kings = new Set();
  arena.beforeJob = async () => kings.add(arena.readPublished("head.json").king);
  await arena.drain();
  expect([...kings]).toEqual([null]);
});

test("a restart republishes a deleted page of entries", async () => {
  await using arena = await createArenaWithKing();
  const page = arena.readPublished("entries/page-0000.json");
  await arena.restart();
  rmSync(join(arena.store, "entries"), { recursive: true });
  await arena.open();
  expect(arena.readPublished("entries/page-0000.json")).toEqual(page);
});

test("a grace period may be any fraction of a second", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { hub: { grace_seconds: 0.0125 } });
  await arena.commit("ann", await arena.upload("ann/entry", { skill: 0.5 }));
  await arena.step();
  expect(arena.state.entries.get(1).reason).toBe("waiting for the Hub to show ann/entry");
});

test("a king whose artifact lacks a blob is fetched again", async () => {
  await using arena = await createArenaWithKing();
  rmSync(await arena.blobs.path(arena.state.getKing().digest));
  await arena.submit("bob", { skill: 0.25 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
  expect(arena.readEvents()[1].scores.king.average).toBe(0.5);
});

test("deleted records are republished completely, or opening fails with the reason", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { refuse: "no" });
  await arena.drain();
  const page = arena.readPublished("entries/page-0000.json");
  const reopenWithoutRecords = async () => {
    await arena.restart();
    rmSync(join(arena.dir, "records"), { recursive: true });
    await arena.open();
  };
  await reopenWithoutRecords();
  expect(arena.readPublished("entries/page-0000.json")).toEqual(page);
  await arena.submit("bob", { skill: 1 });
  await arena.drain();
  await expect(reopenWithoutRecords()).rejects.toThrow("restore the records from a backup");
});

test("an arena with entries refuses a different chain or subnet", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { network: "test", netuid: 1, hub: { url: "local" } });
  const reopenOnChain = async (network, netuid) => {
    await arena.restart();
    Object.assign(arena.document, { network, netuid });
    await arena.open();
  };
  await arena.open();
  await reopenOnChain("finney", 2);
  await arena.submit("ann", { skill: 1 });
  await arena.drain();
  await expect(reopenOnChain("test", 2)).rejects.toThrow("belongs to finney, subnet 2");
  await expect(reopenOnChain("finney", 3)).rejects.toThrow("belongs to finney, subnet 2");
  await reopenOnChain("archive", 2);
  await reopenOnChain("wss://node.example", 2);
  await expect(reopenOnChain("local", 2)).rejects.toThrow("belongs to wss://node.example, subnet 2");
});

test("the status can be read while the chain is down", async () => {
  await using arena = await createArenaWithKing();
  arena.chain.getMetagraph = () => Promise.reject(new ChainOutage("the chain did not answer"));
  const { text } = await readSeasonResult((await arena.open()).config, arena.chain);
  expect(text).toMatch(/ann\/entry is king.*the chain did not answer/s);
});
