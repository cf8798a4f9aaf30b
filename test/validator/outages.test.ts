import { expect, test } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { ChainOutage } from "../../src/chain/chain.ts";
import { HubOutage } from "../../src/hub/hub.ts";
import { publishEntries } from "../../src/validator/publishing/publish.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createToyArena } from "../support/toy-arena.ts";

const GRACE_PERIOD_CONFIG = { hub: { grace_seconds: 900 } };

async function createArenaWithKing(document = GRACE_PERIOD_CONFIG) {
  const arena = createToyArena(createFastTestDirectory(), document);
  await arena.submit("ann", { skill: 0.75 });
  await arena.drain();
  return arena;
}

test("an entry that appears on the Hub within the grace period is admitted", async () => {
  await using arena = createToyArena(createFastTestDirectory(), GRACE_PERIOD_CONFIG);
  await arena.commit("ann", await arena.upload("ann/entry", { skill: 0.5 }));
  for (const _ of [1, 2]) {
    await arena.step();
    arena.clock.ms += 449_000;
  }
  expect(arena.readPublished("entries/page-0000.json").entries[0].reason).toBe("waiting for the Hub to show ann/entry");
  await arena.hub.publish("ann/entry");
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned"]);
});

test("an entry not found within the grace period is missing, and its submission is spent", async () => {
  await using arena = createToyArena(createFastTestDirectory(), GRACE_PERIOD_CONFIG);
  await arena.commit("ann", await arena.upload("ann/entry", { skill: 0.5 }));
  const startMs = arena.clock.ms;
  await arena.drain();
  expect(arena.state.entries.get(1)).toMatchObject({ status: "missing", spent: 1 });
  expect(arena.clock.ms - startMs).toBeGreaterThanOrEqual(900_000);
});

test.each(["rate-limit", "server", "network", "token"])(
  "a %s outage of any length pauses the queue and changes no entry's status",
  async (reason) => {
    await using arena = await createArenaWithKing();
    await arena.submit("bob", { skill: 1 });
    await arena.hub.setOutage(reason);
    for (let hour = 0; hour < 8; hour++) {
      expect(await arena.step()).toMatchObject({ reason: expect.stringContaining(reason) });
      arena.clock.ms += 3_600_000;
    }
    expect(arena.readPublished("queue.json").paused).toContain(reason);
    expect(arena.getStatuses()).toEqual(["crowned", "queued"]);
    await arena.hub.setOutage(undefined);
    await arena.drain();
    expect(arena.getKingRepo()).toBe("bob/entry");
    expect(arena.readPublished("queue.json").paused).toBeNull();
  },
);

test("the Hub's retry delay is honoured, and --once fails on a persistent outage", async () => {
  await using arena = await createArenaWithKing();
  const requestTimesMs = [];
  arena.hub.listPublicFiles = async () => {
    requestTimesMs.push(arena.clock.ms);
    throw requestTimesMs.length === 1 ? new HubOutage("rate-limit", "429", 120_000) : new HubOutage("server", "503");
  };
  await expect(arena.drain()).rejects.toThrow("503");
  expect(requestTimesMs[1] - requestTimesMs[0]).toBe(120_000);
  expect(arena.getKingRepo()).toBe("ann/entry");
});

test("an outage resets the grace period", async () => {
  await using arena = await createArenaWithKing();
  await arena.hub.makePrivate("ann/entry");
  await arena.step();
  await arena.hub.setOutage("server");
  arena.clock.ms += 1_000_000;
  await arena.step();
  await arena.hub.setOutage(undefined);
  await arena.step();
  expect(arena.getKingRepo()).toBe("ann/entry");
});

test('with outage = "drop", an outage vacates the king and marks queued entries missing, as in the original', async () => {
  await using arena = await createArenaWithKing({ hub: { outage: "drop" } });
  await arena.submit("bob", { skill: 1 });
  await arena.hub.setOutage("server");
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["vacated", "missing"]);
});

test("a king not found within the grace period is vacated, its share is burned, and genesis follows", async () => {
  await using arena = await createArenaWithKing();
  await arena.hub.remove("ann/entry");
  await arena.submit("bob", { skill: 0.25 });
  await arena.step();
  arena.clock.ms += 899_000;
  await arena.step();
  expect(arena.getStatuses()).toEqual(["crowned", "queued"]);
  await arena.drain();
  expect(arena.readEvents().map((event) => [event.kind, event.dethroned])).toEqual([
    ["genesis", false],
    ["vacate", true],
    ["genesis", false],
  ]);
  expect(await arena.getWeights()).toEqual({
    weights: { [await arena.getAddress("bob")]: expect.closeTo(0.171429, 6) },
    burn: expect.closeTo(0.828571, 6),
  });
});

test.each([
  [0.25, "crowned"],
  [0, "duelled"],
])(
  "a king that is missing at the end of a duel forfeits, and a challenger of skill %d is %s",
  async (skill, status) => {
    await using arena = await createArenaWithKing();
    await arena.submit("bob", { skill });
    arena.beforeJob = async (job) => job.kind === "play" && arena.hub.makePrivate("ann/entry");
    await arena.drain();
    expect(arena.readEvents()[1]).toMatchObject({
      scores: { king: { average: 0 } },
      notes: [expect.stringMatching(/^king forfeit: /)],
    });
    expect(arena.state.entries.get(2).status).toBe(status);
  },
);

test("a king that reappears within the grace period keeps its score", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 0.25 });
  arena.beforeJob = async (job) => job.kind === "play" && arena.hub.makePrivate("ann/entry");
  expect(await arena.step()).toMatchObject({ reason: "waiting for the Hub to show ann/entry" });
  const jobCount = arena.jobs.length;
  await arena.hub.publish("ann/entry");
  await arena.drain();
  expect(arena.readEvents()[1].scores.king.average).toBe(0.75);
  expect(arena.jobs).toHaveLength(jobCount);
});

test("a chain outage pauses the queue", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  const { getBlockHash: blockHash } = arena.chain;
  arena.chain.getBlockHash = () => Promise.reject(new ChainOutage("the node did not answer"));
  for (let attempt = 0; attempt < 8; attempt++) await arena.step();
  expect(arena.state.entries.get(2)).toMatchObject({ status: "queued", faultCount: 0 });
  arena.chain.getBlockHash = blockHash;
  await arena.drain();
  expect(arena.getKingRepo()).toBe("bob/entry");
});

test("a full disk during a download keeps the entry and the king's files", async () => {
  await using arena = await createArenaWithKing({ validator: { keep_entries: 0 } });
  await arena.submit("bob", { skill: 0.25 });
  const { download } = arena.hub;
  arena.hub.download = () =>
    Promise.reject(Object.assign(new Error("ENOSPC: no space left on device"), { syscall: "write" }));
  await arena.step();
  expect(arena.state.entries.get(2)).toMatchObject({ status: "queued", reason: expect.stringContaining("ENOSPC") });
  arena.hub.download = download;
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
  expect(arena.state.entries.listWithArtifact().map((entry) => entry.repo)).toEqual(["ann/entry"]);
  const [file] = await arena.blobs.list(arena.state.getKing().artifact);
  expect((await arena.blobs.read(file.sha256)).toString()).toBe('{"skill":0.75}');
  expect(arena.blobs.has(arena.state.entries.get(2).digest)).toBe(false);
});

test("a worker crash during a duel publishes a reason, and the retry plays only the remaining units", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  arena.jobs.length = 0;
  arena.beforeJob = async () => {
    if (arena.jobs.length === 6) throw new HarnessFault("a worker thread ended");
  };
  await arena.step();
  expect(arena.readPublished("entries/page-0000.json").entries[1]).toMatchObject({
    status: "queued",
    reason: "to be retried: a worker thread ended",
  });
  const { seed } = arena.state.getOpenDuel();
  await arena.restart();
  arena.chain.advance(3);
  arena.beforeJob = async () => {};
  await arena.drain();
  expect(arena.jobs).toHaveLength(1 + 4 + 4);
  expect(arena.readEvents()[1]).toMatchObject({ seed, dethroned: true });
});

test("an entry that reaches max_faults is set aside unspent, blocks no other entry, and is requeued later", async () => {
  await using arena = await createArenaWithKing();
  const failingUpload = await arena.submit("bob", { skill: 1 });
  await arena.submit("cat", { skill: 0.25 });
  arena.beforeJob = async (job) => {
    if (job.tree && (await arena.blobs.list(job.tree)).some((file) => file.sha256 === failingUpload.digest))
      throw new TypeError("some private text");
  };
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "set-aside", "duelled"]);
  expect(arena.state.entries.get(2).spent).toBe(0);
  expect(JSON.stringify(arena.readPublished("entries/page-0000.json"))).not.toContain("private");
  arena.beforeJob = async () => {};
  arena.clock.ms += 3_600_000;
  await arena.drain();
  expect(arena.getKingRepo()).toBe("bob/entry");
});

test("no published entry references an unpublished event", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  const [context] = (await arena.open()).contexts;
  const { publishEvent } = context.store;
  context.store.publishEvent = () => Promise.reject(new HarnessFault("the disk is full"));
  await arena.step();
  await publishEntries(context);
  expect(arena.readPublished("entries/page-0000.json").entries[1]).toMatchObject({ status: "queued", event_id: null });
  context.store.publishEvent = publishEvent;
  await arena.drain();
  expect(arena.readPublished("entries/page-0000.json").entries[1].status).toBe("crowned");
});

test("units not played within duel_seconds are void", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { toy: { duel_seconds: 1e-9 } });
  await arena.submit("ann", { skill: 1 });
  await arena.drain();
  expect(arena.state.entries.get(1)).toMatchObject({
    status: "void",
    reason: expect.stringMatching(/^15 of 20 units are void, exceeding max_void = 0.2; .* exceeded duel_seconds$/),
  });
});
