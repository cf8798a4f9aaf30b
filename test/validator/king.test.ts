// A king loses its crown only to a better entry, a repeated forfeit or its removal from the Hub.
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

async function createArenaWithKing() {
  const arena = createToyArena(createFastTestDirectory(), { validator: { max_faults: 2 } });
  await arena.submit("ann", { skill: 0.75 });
  await arena.drain();
  return { arena, competition: (await arena.open()).contexts[0].competition };
}

test.each([
  [1, "ann/entry", []],
  [2, "bob/entry", ["king forfeit: it crashed"]],
])("after %i forfeits by the king, %s has the crown", async (forfeitCount, kingRepo, notes) => {
  const { arena, competition } = await createArenaWithKing();
  await using _ = arena;
  let playCount = 0;
  competition.play = async (...args) => (playCount++ < forfeitCount ? { forfeit: "it crashed" } : toy.play(...args));
  await arena.submit("bob", { skill: 0.25 });
  await arena.drain();
  expect([arena.getKingRepo(), arena.readEvents()[1].notes]).toEqual([kingRepo, notes]);
  // Remote workers return the stored result for an identical input.
  expect(arena.jobs.filter((job) => job.isRepeat)).toHaveLength(1);
});

test.each([
  ["is refused", async () => ({ refused: "the reviewer disagrees" })],
  ["has a harness fault", () => Promise.reject(new HarnessFault("a worker died"))],
])("a king whose readmission %s pauses the queue, and keeps the crown", async (_name, admit) => {
  const { arena, competition } = await createArenaWithKing();
  await using _ = arena;
  arena.state.entries.update(1, { artifact: null, artifactBytes: null });
  await arena.submit("bob", { skill: 0.25 });
  competition.admit = (...args) => (arena.state.getOpenDuel() ? admit() : toy.admit(...args));
  await expect(arena.drain()).rejects.toThrow("the artifact of the king, ann/entry, could not be rebuilt");
  expect(arena.readPublished("queue.json").paused).toContain("it keeps the crown");
  expect(arena.state.entries.get(2)).toMatchObject({ status: "queued", faultCount: 0 });
  competition.admit = toy.admit;
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
});

test("a challenger whose lost artifact is refused on rebuilding keeps its submission", async () => {
  const { arena, competition } = await createArenaWithKing();
  await using _ = arena;
  const { digest } = await arena.submit("bob", { skill: 1 });
  arena.beforeJob = async ({ kind }) => {
    if (kind !== "play" || !arena.blobs.has(digest)) return;
    rmSync(await arena.blobs.path(digest));
    competition.admit = async () => ({ refused: "the reviewer disagrees" });
  };
  await arena.drain();
  expect(arena.state.entries.get(2)).toMatchObject({ status: "set-aside", spent: 0 });
});

test("a sandbox.runtime under which the king forfeits stops the validator", async () => {
  const { arena, competition } = await createArenaWithKing();
  await using _ = arena;
  await arena.restart();
  competition.play = async () => ({ forfeit: "python: not found" });
  arena.document = { sandbox: { runtime: createFastTestDirectory() } };
  await expect(arena.open()).rejects.toThrow(/python: not found.*validator reject 1/);
  arena.document = {};
  await arena.open();
  expect(arena.getKingRepo()).toBe("ann/entry");
});

const failFirstUnit = async (...args) => (await toy.play(...args)).with(0, toy.rules.failed({}, "timeout"));

test.each([
  ["refuse the king", { edition: 2 }, { admit: async () => ({ refused: "training timed out" }) }, "training timed out"],
  ["make it forfeit", { units: 10 }, { play: async () => ({ forfeit: "out of memory" }) }, "out of memory"],
  ["make it fail units", { units: 10 }, { play: failFirstUnit }, "2 of 10 units failed, against 0 of 20"],
])("settings that %s are not published", async (_name, settings, overrides, reason) => {
  const { arena, competition } = await createArenaWithKing();
  await using _ = arena;
  const readState = () => [arena.readPublished("manifest.json"), arena.state.row, arena.state.getKing()];
  const expected = readState();
  await arena.restart();
  Object.assign(competition, overrides);
  arena.document = { toy: settings };
  await expect(arena.open()).rejects.toThrow(`ann/entry, fails under the new [toy] settings (${reason}`);
  arena.document = {};
  arena.jobs.length = 0;
  await arena.open();
  expect([readState(), arena.jobs]).toEqual([expected, []]);
});
