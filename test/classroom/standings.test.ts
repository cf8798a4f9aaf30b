import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { EntrantFault, HarnessFault } from "../../src/base/faults.ts";
import { formatStandings, formatStandingsCsv } from "../../src/cli/output/classroom.ts";
import { createEntryZip, createToyClassroom } from "./support.ts";

test("ranks with intervals and the paired gap, and equal scores share a rank", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({
    "ada.zip": createEntryZip(0.6),
    "bob.zip": createEntryZip(0.5),
    "cy.zip": createEntryZip(0.5),
    "di.zip": createEntryZip(0),
  });
  const [ada, bob, cy, di] = (await arena.playStandings()).standings;
  expect([ada, bob, cy, di].map(({ rank }) => rank)).toEqual([1, 2, 2, 4]);
  // 12 of 20, and 2 of 20, by Student's t with 19 degrees of freedom.
  expect(ada.interval).toEqual([expect.closeTo(36.48, 1), expect.closeTo(83.52, 1)]);
  expect(bob.gap).toEqual({
    points: expect.closeTo(10),
    interval: [expect.closeTo(-4.41, 1), expect.closeTo(24.41, 1)],
  });
  expect([ada.gap, di.points]).toEqual([null, 0]);
  expect([bob.notes, cy.notes]).toEqual([["the same entry as cy"], ["the same entry as bob"]]);
  expect(arena.jobs.filter(({ kind }) => kind === "admit")).toHaveLength(3);
  expect(arena.getKingRepo()).toBeUndefined();
});

test("each run seeds from a new block and deals all entries the same units, and entropy reproduces a run", async () => {
  const arena = createToyClassroom({ units: 5 });
  await arena.importUploads({ "ada.zip": createEntryZip(0.33), "bob.zip": createEntryZip(0.71) });
  const playAndRecordDeals = async (entropy) => {
    arena.jobs.length = 0;
    const result = await arena.playStandings({ entropy });
    return { result, deals: arena.jobs.flatMap(({ units }) => (units ? [units] : [])) };
  };
  const head = await arena.chain.getHead();
  const [first, second] = [await playAndRecordDeals(), await playAndRecordDeals()];
  expect(first.result.entropy).toEqual({
    block: head.number + 1,
    hash: await arena.chain.getBlockHash(head.number + 1),
  });
  expect(first.deals[1]).toEqual(first.deals[0]);
  expect(second.deals[0]).not.toEqual(first.deals[0]);
  expect(await playAndRecordDeals(first.result.entropy)).toEqual(first);
});

test("gives the same standings after a season that evicted every loser", async () => {
  const arena = createToyClassroom({}, { validator: { keep_entries: 0 } });
  await arena.importUploads({
    "ada.zip": createEntryZip(0.9),
    "bob.zip": createEntryZip(0.5),
    "copy.zip": createEntryZip(0.5, { comment: "mine" }),
    "crash.zip": createEntryZip(1, { refuse: "it crashed" }),
    "quit.zip": createEntryZip(1, { forfeits: "it would not start" }),
  });
  await arena.submit("eve", { skill: 0.7 });
  const expected = { ada: 90, "eve/entry": 70, bob: 50, copy: 50, crash: "refused", quit: "forfeit" };
  expect(await arena.computeScores()).toEqual(Object.entries(expected));
  await arena.drain();
  expect(arena.state.entries.listWithArtifact()).toHaveLength(1);
  expect(await arena.computeScores()).toEqual(Object.entries(expected));
});

test.each(["admit", "play"])(
  "a harness fault in %s is retried, then leaves the entry unscored rather than scoring zero",
  async (kind) => {
    const arena = createToyClassroom({ units: 5 });
    await arena.importUploads({ "ada.zip": createEntryZip(0.4), "bob.zip": createEntryZip(0.8) });
    let remainingFaultCount = 4;
    arena.beforeJob = async (job) => {
      if (job.kind === kind && remainingFaultCount-- > 0) throw new HarnessFault("the disk is full");
    };
    expect((await arena.playStandings()).standings).toMatchObject([
      { name: "bob", rank: 1 },
      {
        name: "ada",
        rank: null,
        points: null,
        status: "unscored",
        reason: "not the entrant's fault: the disk is full",
      },
    ]);
    expect(Object.fromEntries(await arena.computeScores())).toEqual({ bob: 80, ada: 40 });
  },
);

test("of two identical entries admitted concurrently, the earlier is the original even if it finishes last", async () => {
  const arena = createToyClassroom({}, { work: { admit_at_once: 2 } });
  await arena.importUploads({ "ada.zip": createEntryZip(0.5), "bob.zip": createEntryZip(0.5, { comment: "mine" }) });
  const { digest } = arena.state.entries.get(1);
  arena.beforeJob = async ({ tree }) => {
    if (tree && (await arena.blobs.list(tree)).some(({ sha256 }) => sha256 === digest)) await setTimeout(100);
  };
  await arena.playStandings();
  expect(arena.getStatuses()).toEqual(["queued", "duplicate"]);
});

test("a refusal persists until readmit is set", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({ "ada.zip": createEntryZip(0.5) });
  arena.beforeJob = async () => {
    arena.beforeJob = async () => {};
    throw new EntrantFault("python3: not found");
  };
  expect([await arena.computeScores(), await arena.computeScores()]).toEqual([
    [["ada", "refused"]],
    [["ada", "refused"]],
  ]);
  expect((await arena.playStandings({ readmit: true })).standings).toMatchObject([{ points: 50 }]);
});

test("a unit void for one entry is excluded for all, unless that entry exceeds max_void and is unscored", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({
    "ada.zip": createEntryZip(1, { voidsBelow: 0.1 }),
    "bob.zip": createEntryZip(0.5),
    "cy.zip": createEntryZip(1, { voidsBelow: 0.5 }),
  });
  const result = await arena.playStandings();
  const [ada, bob, cy] = result.standings;
  expect([ada.points, ada.notes]).toEqual([100, ["2 of 20 units were void"]]);
  expect([bob.points, bob.gap.points]).toEqual([expect.closeTo((100 * 8) / 18), expect.closeTo((100 * 10) / 18)]);
  expect(formatStandings(result)).toContain("20 units, excluding 2 that were void");
  expect(cy.status).toBe("unscored");
});

test("the union of all entries' void units cannot exceed max_void", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({
    "ada.zip": createEntryZip(1, { voidsBelow: 0.1 }),
    "bob.zip": createEntryZip(0.5),
    "cy.zip": createEntryZip(1, { voidsFrom: 0.85 }),
  });
  const result = await arena.playStandings();
  expect(result.void).toBe(2);
  expect(result.standings.map(({ name, status }) => `${name} ${status}`)).toEqual([
    "ada ranked",
    "bob ranked",
    "cy unscored",
  ]);
});

test("CSV names are escaped so that a spreadsheet treats them as text", async () => {
  const arena = createToyClassroom();
  await arena.importUploads({ '=HYPERLINK("x"), Zoë.zip': createEntryZip(0.5), "007.zip": "junk" });
  const result = await arena.playStandings();
  const [header, first, second] = formatStandingsCsv(result).split("\r\n");
  expect(header).toMatch(/^\uFEFF"rank","name","id","status","points",/);
  expect(first).toMatch(/^1,"'=HYPERLINK\(""x""\), Zoë",,"ranked",50,25.99\d?,74.0\d+,/);
  expect(second).toMatch(/^,"'007",,"broken",,,,,,,"007.zip is damaged/);
  expect(formatStandings(result)).toContain(`--entropy ${result.entropy.block}:${result.entropy.hash}`);
});
