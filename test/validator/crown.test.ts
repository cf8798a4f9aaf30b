import { expect, onTestFinished, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

test("genesis, a defence and a win are published in order, and the champions are paid", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { skill: 0.5, salt: 1 });
  await arena.submit("cat", { skill: 0.75 });
  await arena.drain();

  expect(arena.getStatuses()).toEqual(["crowned", "duelled", "crowned"]);
  expect(arena.readEvents().map((event) => [event.kind, event.block, event.dethroned, event.verdict.reason])).toEqual([
    ["genesis", 1, false, "genesis"],
    ["duel", 2, false, "short-of-margin"],
    ["duel", 3, true, "margin-met"],
  ]);
  expect(arena.readEvents()[0]).toMatchObject({
    king: { repo: "ann/entry" },
    challenger: null,
    scores: { king: { average: 0.5 } },
  });
  const { weights, burn } = await arena.getWeights();
  expect(weights[await arena.getAddress("cat")]).toBeCloseTo(0.171429, 6);
  expect(weights[await arena.getAddress("ann")]).toBeCloseTo(0.128571, 6);
  expect(burn).toBeCloseTo(0.7, 12);
  expect(arena.readPublished("queue.json").entries).toEqual([]);
});

test("a winner is king in the next duel, the store and the weights, before and after a restart", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  await arena.submit("bob", { skill: 0.75 });
  await arena.drain();
  const before = await arena.getWeights();
  await arena.restart();
  await arena.submit("cat", { skill: 0.5 });
  await arena.drain();
  expect(arena.readEvents()[2].king.repo).toBe("bob/entry");
  expect(arena.readPublished("head.json").king.repo).toBe("bob/entry");
  expect(arena.readPublished("champions.json").champions.map((champion) => champion.repo)).toEqual([
    "bob/entry",
    "ann/entry",
  ]);
  expect(await arena.getWeights()).toEqual(before);
});

test("genesis crowns an entry with any score, but refuses one that forfeits", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 1, forfeits: "it never started" });
  await arena.submit("bob", { skill: 0 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["refused", "crowned"]);
  expect(arena.state.entries.get(1).reason).toBe("it never started");
  expect(arena.readEvents().map((event) => event.block)).toEqual([2]);
});

test("a challenger that forfeits fails every unit, and none is void", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  await arena.submit("bob", { skill: 1, forfeits: "it crashed" });
  await arena.drain();
  const duel = arena.readEvents()[1];
  expect(duel).toMatchObject({ scores: { challenger: { average: 0 } }, notes: ["challenger forfeit: it crashed"] });
  expect(duel.units.some((unit) => unit.void)).toBe(false);
});

test.each([
  [32, "crowned", 2],
  [33, "void", 1],
])("with %i of 160 units void the challenger is %s", async (voidCount, status, eventCount) => {
  await using arena = createToyArena(createFastTestDirectory(), { toy: { units: 160 } });
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { skill: 1, voidsBelow: voidCount / 160 });
  await arena.drain();
  expect(arena.state.entries.get(2)).toMatchObject({ status, spent: 1 });
  expect(arena.readEvents()).toHaveLength(eventCount);
  expect(arena.readPublished("entries/page-0000.json").entries[1].status).toBe(status);
});

test("a unit void on one side is void for both", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { skill: 1, voidsBelow: 0.05 });
  await arena.drain();
  expect(arena.readEvents()[1].units[0]).toMatchObject({
    void: true,
    outcome: "tie",
    king_success: null,
    challenger_success: null,
  });
  expect(arena.readEvents()[1].scores.king.average).toBeCloseTo(9 / 19, 12);
});

test("a duel waits for a finalized block later than the commitment, and is seeded by the first", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.open();
  await arena.submit("ann", { skill: 0.5 });
  const { number } = await arena.chain.getHead();
  arena.chain.holdFinality(true);
  const drainPromise = arena.drain();
  await expect.poll(() => arena.state.entries.get(1)?.artifact, { timeout: 60_000 }).toBeTruthy();
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect(arena.jobs.map((job) => job.kind)).toEqual(["admit"]);
  arena.chain.advance(5);
  arena.chain.holdFinality(false);
  await drainPromise;
  expect(arena.readEvents()[0].seed).toEqual({ block: number + 1, hash: await arena.chain.getBlockHash(number + 1) });
});

test("the seed block is later than the publication of the rules", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  arena.chain.advance(10);
  const { number } = await arena.chain.getHead();
  await arena.drain();
  expect(arena.readEvents()[0].seed.block).toBe(number + 1);
});

test("a hotkey has one submission, and an unparseable or repeated commitment does not spend it", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.chain.commit(await arena.chain.loadSigner({ hotkey: "ann" }), "hello");
  await arena.drain();
  const first = await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  await arena.commit("ann", first);
  await arena.drain();
  await arena.submit("ann", { skill: 1 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "refused"]);
  expect(arena.state.entries.get(2).reason).toBe("this hotkey has no submission left (submissions_per_hotkey = 1)");
});

test("submissions_per_hotkey raises the limit, and closes_at is compared with the block's timestamp", async () => {
  await using arena = createToyArena(createFastTestDirectory(), {
    toy: { submissions_per_hotkey: 2, closes_at: "2999-01-01T00:00:00Z" },
  });
  for (const skill of [0.25, 0.5, 0.75]) {
    await arena.submit("ann", { skill });
    await arena.drain();
  }
  await arena.submit("bob", { skill: 0 });
  await arena.restart();
  // The validator was down from before the commitment until long after the deadline.
  arena.clock.ms = Date.parse("3000-01-01T00:00:00Z");
  await arena.drain();
  await arena.restart();
  arena.document = { toy: { closes_at: "2001-01-01T02:00:00+02:00" } };
  await arena.submit("cat", { skill: 1 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "crowned", "refused", "duelled", "refused"]);
  expect(arena.state.entries.get(5).reason).toBe("the competition closed at 2001-01-01T00:00:00.000Z");
});

test("files that do not match the committed digest are refused before any job runs", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  const upload = await arena.upload("ann/entry", { skill: 1 });
  await arena.commit("ann", { ...upload, digest: computeSha256("something else") });
  await arena.hub.publish("ann/entry");
  await arena.drain();
  expect(arena.state.entries.get(1)).toMatchObject({
    status: "refused",
    reason: expect.stringContaining("does not match the committed digest"),
  });
  expect(arena.jobs).toEqual([]);
});

test("an entry with the same digest or fingerprint is a duplicate, also after a restart", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  await arena.restart();
  await arena.submit("bob", { skill: 0.5 });
  await arena.submit("cat", { comment: "mine", skill: 0.5 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duplicate", "duplicate"]);
  expect(arena.getKingRepo()).toBe("ann/entry");
});

test("the later of two hotkeys naming one revision is a duplicate, is paid nothing and keeps its submission", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.commit("bob", await arena.submit("ann", { skill: 0.5 }));
  await arena.drain();
  expect(arena.state.entries.get(2)).toMatchObject({ status: "duplicate", spent: 0 });
  expect(Object.keys((await arena.getWeights()).weights)).toEqual([await arena.getAddress("ann")]);
});

test("committing another hotkey's revision first is refused, and does not affect the uploader's entry", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  const upload = await arena.upload("ann/entry", { skill: 0.5 }, await arena.getAddress("ann"));
  await arena.commit("spoiler", { ...upload, digest: computeSha256("wrong") });
  await arena.commit("taker", upload);
  await arena.commit("ann", upload);
  await arena.hub.publish("ann/entry");
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["refused", "refused", "crowned"]);
});

test("an earlier commitment whose copy of the king is published later is a duplicate", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { hub: { grace_seconds: 900 } });
  await arena.commit("squatter", await arena.upload("squatter/entry", { skill: 0.5 }));
  await arena.submit("ann", { skill: 0.5 });
  await arena.step();
  await arena.step();
  expect(arena.getKingRepo()).toBe("ann/entry");
  await arena.hub.publish("squatter/entry");
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["duplicate", "crowned"]);
});

test("under confirm a duel takes more rounds, and an equal copy is not crowned", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { toy: { rule: "confirm" } });
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { skill: 0.5, salt: 1 });
  await arena.submit("cat", { skill: 0.7 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled", "crowned"]);
  // Four wins a round give a sign test p of 2^-4, 2^-8 and 2^-12; only the third is below a later round's 0.05%.
  expect(arena.readEvents().map((event) => event.verdict.rounds)).toEqual([1, 1, 3]);
  expect(new Set(arena.readEvents()[2].units.map((unit) => unit.unit_id)).size).toBe(60);
});

test("the king is admitted again when the settings that made its artifact change", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.75 });
  await arena.drain();
  await arena.restart();
  arena.document = { toy: { edition: 2 } };
  arena.jobs.length = 0;
  await arena.submit("bob", { skill: 0.5 });
  await arena.drain();
  expect(arena.jobs.filter((job) => job.kind === "admit")).toHaveLength(2);
  expect(arena.readEvents().map((event) => event.rules.settings.edition)).toEqual([1, 2]);
  expect(arena.getKingRepo()).toBe("ann/entry");
});

test("entries admitted together are still decided in the queue's order", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { work: { admit_at_once: 3 } });
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { comment: "mine", skill: 0.5 });
  await arena.submit("cat", { skill: 1 });
  let first = true;
  arena.beforeJob = async () => {
    if (!first) return;
    first = false;
    await new Promise((resolve) => setTimeout(resolve, 200));
  };
  await arena.drain();
  expect(arena.jobs.slice(0, 3).map((job) => job.kind)).toEqual(["admit", "admit", "admit"]);
  expect(arena.getStatuses()).toEqual(["crowned", "duplicate", "crowned"]);
});

test("each trace of a counted unit is rendered to a clip exactly once", async () => {
  toy.illustrate = async (trace, { blobs }) => blobs.put(Buffer.from(`clip: ${await blobs.read(trace)}`));
  onTestFinished(() => delete toy.illustrate);
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.submit("bob", { skill: 1, voidsBelow: 0.05 });
  await arena.drain();
  const [voidUnit, countedUnit] = arena.readEvents()[1].units;
  expect(voidUnit).not.toHaveProperty("king_video");
  expect(countedUnit).toMatchObject({
    king_video: computeSha256("clip: played with 0.5"),
    challenger_video: computeSha256("clip: played with 1"),
  });
  // The toy competition produces one trace per player.
  expect(arena.jobs.filter(({ kind }) => kind === "illustrate")).toHaveLength(1 + 2);
});
