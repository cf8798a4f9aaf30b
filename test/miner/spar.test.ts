import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { startListening } from "../../src/base/listen.ts";
import { fetchCurrentKing, playSparringDuels } from "../../src/miner/spar/duels.ts";
import { createRandomWeights } from "../../src/policy/weights.ts";
import { readStore } from "../../src/records/reader.ts";
import { createToyClassroom, formatSkillFile } from "../classroom/support.ts";
import { createEntryFiles, createGraderFixture, FAST_GRADER_CONFIG } from "../support/entries.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

/** Creates an arena whose king has skill 0.5 and has won one defence. */
async function createSparFixture() {
  const arena = createToyClassroom();
  const store = readStore(arena.store);
  await arena.open();
  expect(await fetchCurrentKing(store)).toBeNull();
  for (const [name, value] of Object.entries({ first: 0.2, king: 0.5, loser: 0.1 }))
    await arena.submit(name, { skill: value });
  await arena.drain();
  const [context] = (await arena.open()).contexts;
  const king = {
    directory: join(arena.dir, "uploads/king/entry"),
    committedDigest: (await fetchCurrentKing(store)).weights_sha256,
  };
  const runSpar = (entry, overrides) =>
    playSparringDuels({
      ...context,
      publishedRulebook: context.rulebook,
      king,
      directory: createTestDirectory({ "skill.json": entry }),
      duelCount: 4,
      ...overrides,
    });
  return { arena, store, king, play: runSpar };
}

test("plays the store's king on random seeds, and pools the units", async () => {
  const { play: runSpar } = await createSparFixture();
  const result = await runSpar(formatSkillFile(0.9));
  // The toy competition occasionally deals a unit twice; duplicates count once.
  expect(result.units).toBeGreaterThan(60);
  expect(result.lead.interval[0]).toBeGreaterThan(15);
  expect(result.chance).toBeGreaterThan(0.95);
  expect(result.duels.map(({ won }) => won)).toEqual([true, true, true, true]);
  expect(result.tasks).toMatchObject([{ task: "all", lead: expect.closeTo(result.lead.points) }]);
  expect((await runSpar(formatSkillFile(0.1))).interval[1]).toBeLessThan(0.05);
});

test("rejects a duplicate, a forfeit, a king with the wrong digest and a modified event", async () => {
  const { arena, store, king, play: runSpar } = await createSparFixture();
  await expect(runSpar(formatSkillFile(0.5, { comment: "mine" }))).rejects.toThrow(/duplicate/);
  await expect(runSpar(formatSkillFile(1, { forfeits: "no start" }))).rejects.toThrow("your entry forfeits: no start");
  const mismatchedKing = { ...king, directory: createTestDirectory({ "skill.json": formatSkillFile(0) }) };
  await expect(runSpar(formatSkillFile(1), { king: mismatchedKing })).rejects.toThrow(
    /the king cannot be played.*does not match the committed digest/,
  );
  writeFileSync(join(arena.store, `events/${arena.readEvents().at(-1).event_id}.json`), "{}");
  await expect(fetchCurrentKing(store)).rejects.toThrow(/does not match event_sha256/);
});

async function createArenaWithKing(tables, king) {
  const arena = createFastTestDirectory();
  writeFileSync(join(arena, "tiltyard.toml"), stringify({ ...tables, work: { threads: 1 } }));
  const submitArgs = ["miner", "submit", "--dir", king, "--repo", "old/king", "--wallet.hotkey", "old"];
  for (const args of [submitArgs, ["validator", "run", "--once", "--no-weights"]])
    expect(await runCli(args, { cwd: arena })).toMatchObject({ code: 0 });
  return arena;
}

test("spars with a vector king, given a store URL", async () => {
  const [king, challenger] = [1, 2].map((seed) =>
    createTestDirectory({ "model.safetensors": createRandomWeights(seed) }),
  );
  const arena = await createArenaWithKing(
    { vector: { tasks: ["place_block"], runs_per_task: 1, rule: "margin" } },
    king,
  );
  const server = createServer(async (request, response) => {
    const bytes = await readStore(arena).bytes(request.url);
    response.writeHead(bytes ? 200 : 404).end(bytes);
  });
  await using listener = await startListening(server, "127.0.0.1", 0);
  const runSparCommand = (...extraArgs) =>
    runCli(["miner", "spar", "--dir", challenger, "--store", listener.url, "--json", ...extraArgs]);

  expect((await runSparCommand()).json.error).toMatch(/pass --hub, or a local copy with --king/);
  expect((await runSparCommand("--king", challenger)).json.error).toMatch(/is not the king/);
  expect((await runSparCommand("--hub", arena, "--duels", "2")).json).toMatchObject({
    king: { repo: "old/king" },
    units: 2,
    duels: [{ won: false }, { won: false }],
    tasks: [{ task: "place_block", lead: 0 }],
  });
  const objects = join(arena, "local-hub/objects");
  const weights = readdirSync(objects).find((name) => readFileSync(join(objects, name)).length > 1000);
  writeFileSync(join(objects, weights), createRandomWeights(3));
  expect(await runSparCommand("--hub", arena)).toMatchObject({
    code: 2,
    json: { error: expect.stringMatching(/not the king's/) },
  });
});

test("spars with a babylm king on the user's documents, and requires --corpus and --documents", async () => {
  const { dir: king, corpus, documents } = createGraderFixture();
  const arena = await createArenaWithKing(
    { babylm: { corpus, documents, rule: "margin", review: false, grader: FAST_GRADER_CONFIG } },
    king,
  );
  const mutateModel = (model) => {
    const logprobs = model.tokens.map((_, id) => Math.log(id < 128 ? 0.99 / 128 : 0.01 / 128));
    model.logprob = (ids, index) => logprobs[ids[index]];
    model.dist = () => ({ logprobs });
  };
  const args = ["miner", "spar", "--dir", createTestDirectory(createEntryFiles({ mutateModel })), "--arena", arena];
  expect(await runCli(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(/publishes neither its pool/) });
  const userFixture = createGraderFixture({
    texts: ["We meet again today.\n", "The harvest was good this year.\n", "Peace is at hand.\n"],
  });
  const { stdout } = await runCli([...args, "--corpus", corpus, "--documents", userFixture.documents]);
  expect(stdout).toContain("Chance of taking the crown from old/king: 100% (95%: 100% to 100%)");
  expect(stdout).toMatch(/Over 3 units .*\nDuels won: 1 of 1/);
  expect(stdout).not.toContain("not the arena's corpus");
});
