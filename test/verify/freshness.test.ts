// Verification distinguishes stale copies of signed files from a publication in progress.
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { durableWriteChannel } from "../../src/base/files/atomic.ts";
import { startListening } from "../../src/base/listen.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { verify } from "../../src/verify/verify.ts";
import { createSeason, publishSeason } from "../records/season.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toyPlugin } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const RULES = { toy: { units: 5 }, hub: { grace_seconds: 0 } };
const verifyStore = async (store) => (await verify({ store, getCompetition: () => toyPlugin })).stores[0];

async function submitAndStep(arena, hotkey, skill) {
  await arena.submit(hotkey, { skill });
  await arena.step();
}

/** A copy of the store after each durable write of a season with a defence, a refusal, a vacate and two geneses. */
async function captureStoreSnapshots() {
  await using arena = createToyArena(createFastTestDirectory(), RULES);
  await arena.open();
  const snapshots = [];
  const captureSnapshot = (path) => {
    if (!String(path).startsWith(arena.store)) return;
    snapshots.push(createFastTestDirectory());
    cpSync(arena.store, snapshots.at(-1), { recursive: true, filter: (source) => !/\.tmp$|running/.test(source) });
  };
  durableWriteChannel.subscribe(captureSnapshot);
  try {
    await submitAndStep(arena, "ann", 0.4);
    await submitAndStep(arena, "bob", 0.2);
    await arena.submit("cy", { refuse: "no" });
    await arena.step();
    await arena.hub.makePrivate("ann/entry");
    await submitAndStep(arena, "di", 0.6);
    await submitAndStep(arena, "eve", 1);
  } finally {
    durableWriteChannel.unsubscribe(captureSnapshot);
  }
  expect(arena.readEvents().map(({ kind }) => kind)).toEqual(["genesis", "duel", "vacate", "genesis", "duel"]);
  return snapshots;
}

test("the store verifies after every write, and fails with a stale copy of a mutable file", async () => {
  const snapshots = await captureStoreSnapshots();
  for (const snapshot of snapshots) expect((await verifyStore(snapshot)).problem, snapshot).toBeNull();

  const store = snapshots.at(-1);
  const acceptedCopies = {};
  for (const path of ["head.json", "entries/page-0000.json", "entries/count.json", "queue.json", "champions.json"]) {
    const readCopy = (directory) =>
      existsSync(join(directory, path)) ? [readFileSync(join(directory, path), "utf8")] : [];
    const [newest] = readCopy(store);
    acceptedCopies[path] = [];
    for (const staleCopy of new Set(snapshots.flatMap(readCopy).filter((text) => text !== newest))) {
      writeFileSync(join(store, path), staleCopy);
      const { problem } = await verifyStore(store);
      if (problem) expect(problem.place).toContain(path);
      else acceptedCopies[path].push(JSON.parse(staleCopy));
    }
    writeFileSync(join(store, path), newest);
  }
  // The champions are written last, so a running validator can serve the previous event's copy.
  expect(acceptedCopies).toMatchObject({
    "head.json": [],
    "entries/page-0000.json": [],
    "entries/count.json": [],
    "queue.json": [{ entries: [{ repo: "cy/entry" }] }],
    "champions.json": [{ seq: 4 }],
  });
});

test("a store with deleted entry files fails until its validator restarts", async () => {
  await using arena = createToyArena(createFastTestDirectory(), RULES);
  await submitAndStep(arena, "ann", 0.4);
  await arena.restart();
  rmSync(join(arena.store, "entries"), { recursive: true });
  expect((await verifyStore(arena.store)).problem.place).toBe("entries/count.json");
  await arena.open();
  expect((await verifyStore(arena.store)).problem).toBeNull();
});

test.each([
  ["one duel", [0.5, 0], undefined],
  ["a vacate and a genesis", [0.5, "vacate", 0], undefined],
  ["two duels", [0.5, 0, 1], "champions.json"],
])("the mutable records may lag the index by one step only: %s", async (_, steps, location) => {
  const { events, entries } = createSeason({ steps, files: false });
  const earlierSeason = createSeason({ steps: [0.5], files: false });
  earlierSeason.entries.push(...entries.slice(1).map((entry) => ({ ...entry, status: "queued", event_id: null })));
  const { dir: directory, writer } = await publishSeason(createFastTestDirectory(), earlierSeason);
  for (const [index, event] of events.entries()) await writer.publishEvent(index + 1, event);
  expect((await verify({ store: directory, getCompetition })).stores[0].problem?.place).toBe(location);
});

test("a store verifies while its validator publishes a duel before each response", async () => {
  await using arena = createToyArena(createFastTestDirectory(), RULES);
  let duelCount = 0;
  let pendingStep = submitAndStep(arena, "first", 0);
  const handleRequest = async ({ url }, response) => {
    if (/^\/(head|index|champions|queue|entries)/.test(url))
      pendingStep = pendingStep.then(() => submitAndStep(arena, `miner${++duelCount}`, duelCount / 20));
    await pendingStep;
    const file = join(arena.store, url);
    if (existsSync(file)) response.end(readFileSync(file));
    else response.writeHead(404).end();
  };
  await using server = await startListening(createServer(handleRequest), "127.0.0.1", 0);
  await pendingStep;
  expect(await verifyStore(server.url)).toMatchObject({
    status: "verified",
    problem: null,
    head: { seq: duelCount + 1 },
  });
  expect(duelCount).toBeGreaterThan(6);
});
