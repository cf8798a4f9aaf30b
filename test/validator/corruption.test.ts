// Missing and corrupt blobs and records, none of which may change a verdict or cost an entrant anything.
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { writeFileAtomic } from "../../src/base/files/atomic.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { getReportPath, isPublishedPath } from "../../src/records/layout.ts";
import { createRecordRepairer } from "../../src/validator/publishing/repair.ts";
import { evictArtifacts, selectRetainedEntries } from "../../src/validator/state/eviction.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const POOL = Buffer.from("held-out text");

function truncateFile(path) {
  chmodSync(path, 0o644);
  const bytes = readFileSync(path);
  writeFileSync(path, bytes.subarray(0, bytes.length >> 1));
}

const getBlobPath = (arena, digest) => join(arena.blobs.root, digest.slice(0, 2), digest);

/** The toy competition with a pool, a demonstration for each unit, and clips. */
const OVERRIDES = {
  plugin: { settings: (table, { blobs }) => blobs.put(POOL).then(() => table) },
  competition: {
    pinned: () => ({ blobs: [computeSha256(POOL)], trees: [] }),
    prepare: async (unit, { blobs }) => ({ ...unit, prompt: await blobs.put(Buffer.from(unit.unit_id)) }),
    async play(artifact, units, context) {
      for (const digest of [computeSha256(POOL), ...units.map((unit) => unit.prompt)]) await context.blobs.read(digest);
      return toy.play(artifact, units, context);
    },
    illustrate: async (trace, { blobs }) => blobs.put(Buffer.from(`clip: ${await blobs.read(trace)}`)),
  },
};

async function createArenaWithChallenger(overrides = OVERRIDES) {
  const arena = createToyArena(createFastTestDirectory(), { validator: { max_faults: 1 } }, overrides);
  await arena.submit("ann", { skill: 0.75 });
  await arena.drain();
  await arena.submit("bob", { skill: 0.25 });
  arena.jobs.length = 0;
  return arena;
}

/** Calls `inject` once, before the first job that satisfies `isDue`. */
function injectBeforeJob(arena, isDue, inject) {
  arena.beforeJob = async (job) => {
    if (!isDue(job)) return;
    arena.beforeJob = async () => {};
    inject();
  };
}

const afterPlayCount = (arena, playCount) => () =>
  arena.jobs.filter(({ kind }) => kind === "play").length === playCount;

async function expectUndisturbedDuel(arena) {
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
  expect(arena.readEvents()[1]).toMatchObject({
    block: 2,
    notes: [],
    scores: { king: { average: 0.75 }, challenger: { average: 0.25 } },
    verdict: { void_fraction: 0 },
  });
}

describe.each([
  ["truncated", truncateFile],
  ["deleted", rmSync],
])("%s in the middle of a duel", (_, damageFile) => {
  test.each([
    ["the king's file", 2, (arena) => arena.state.getKing().digest],
    ["the king's listing", 2, (arena) => arena.state.getKing().artifact],
    ["the challenger's file", 6, (arena) => arena.state.entries.get(2).digest],
    ["the challenger's listing", 6, (arena) => arena.state.entries.get(2).artifact],
    ["the pool", 6, () => computeSha256(POOL)],
    ["a demonstration", 6, () => computeSha256("unit-19")],
    ["a trace", 6, () => computeSha256("played with 0.75")],
  ])("%s is rebuilt", async (_, playCount, getDigest) => {
    await using arena = await createArenaWithChallenger();
    injectBeforeJob(arena, afterPlayCount(arena, playCount), () => damageFile(getBlobPath(arena, getDigest(arena))));
    expect(await arena.step()).toMatchObject({ reason: "a stored file is missing or corrupt, and is being rebuilt" });
    await expectUndisturbedDuel(arena);
  });

  test("every blob is rebuilt", async () => {
    await using arena = await createArenaWithChallenger();
    injectBeforeJob(arena, afterPlayCount(arena, 6), () => {
      for (const dirent of readdirSync(arena.blobs.root, { recursive: true, withFileTypes: true }))
        if (dirent.isFile()) damageFile(join(dirent.parentPath, dirent.name));
    });
    await expectUndisturbedDuel(arena);
  });
});

test("a corrupt clip is rendered again", async () => {
  await using arena = await createArenaWithChallenger();
  const digest = computeSha256("clip: played with 0.25");
  const { competition } = (await arena.open()).contexts[0];
  const { benchmark } = competition;
  competition.benchmark = () => {
    competition.benchmark = benchmark;
    truncateFile(getBlobPath(arena, digest));
    return benchmark();
  };
  await expectUndisturbedDuel(arena);
  expect(computeSha256(readFileSync(join(arena.store, `media/${digest.slice(0, 2)}/${digest}.mp4`)))).toBe(digest);
});

test.each([
  ["king", 1, 2],
  ["challenger", 2, 6],
])("a %s that is rebuilt differently plays every unit again", async (side, id, playCount) => {
  await using arena = await createArenaWithChallenger({});
  const { competition } = (await arena.open()).contexts[0];
  injectBeforeJob(arena, afterPlayCount(arena, playCount), () => {
    truncateFile(getBlobPath(arena, arena.state.entries.get(id).digest));
    competition.admit = async (_directory, context) => {
      const output = createFastTestDirectory();
      writeFileSync(join(output, "skill.json"), '{"skill":0.6}');
      return { ...(await toy.admit(output, context)), fingerprint: arena.state.entries.get(id).fingerprint };
    };
  });
  await arena.drain();
  const traces = new Set(arena.readEvents()[1].units.map((unit) => unit[`${side}_trace`]));
  expect([...traces]).toEqual([computeSha256("played with 0.6")]);
});

test("a pool whose source file has changed pauses the queue and charges no entry", async () => {
  await using arena = await createArenaWithChallenger();
  (await arena.open()).config.competitions[0].plugin.settings = async (table) => table;
  truncateFile(getBlobPath(arena, computeSha256(POOL)));
  await expect(arena.drain()).rejects.toThrow("its source files have changed");
  expect(arena.state.entries.get(2)).toMatchObject({ status: "queued", faultCount: 0 });
});

test("eviction continues past a corrupt listing", async () => {
  await using arena = await createArenaWithChallenger();
  truncateFile(getBlobPath(arena, arena.state.getKing().artifact));
  const unreferencedDigest = await arena.blobs.put(Buffer.from("unreferenced"));
  await evictArtifacts((await arena.open()).contexts, { keep_entries: 1, keep_gib: 1 });
  expect(arena.blobs.has(unreferencedDigest)).toBe(false);
  await expectUndisturbedDuel(arena);
});

test.each([
  ["entries equally", [5, 5], [1, 1], { keep_entries: 4, keep_gib: 100 }, [2, 2]],
  ["what one competition leaves", [5, 1], [1, 1], { keep_entries: 4, keep_gib: 100 }, [3, 1]],
  ["bytes equally", [9, 9], [2, 1], { keep_entries: 100, keep_gib: 8 }, [2, 4]],
])("eviction shares %s", (_, entryCounts, sizesGib, limits, expectedCounts) => {
  const candidates = entryCounts.map((length, index) =>
    Array.from({ length }, (_, id) => ({ id, artifactBytes: sizesGib[index] * 2 ** 30 })),
  );
  expect(selectRetainedEntries(candidates, limits).map((ids) => [...ids])).toEqual(
    expectedCounts.map((length) => Array.from({ length }, (_, id) => id)),
  );
});

describe("records", () => {
  const readRecords = (arena) =>
    Object.fromEntries(
      readdirSync(arena.store, { recursive: true })
        .filter((path) => isPublishedPath(path) && path !== "running.json")
        .map((path) => [path, readFileSync(join(arena.store, path), "utf8")]),
    );

  /** `step` evicts nothing, so the blobs of the traces and clips still exist. */
  async function createArenaWithEvents() {
    const arena = createToyArena(createFastTestDirectory(), {}, OVERRIDES);
    for (const [hotkey, skill] of Object.entries({ ann: 0.75, bob: 0.25 })) {
      await arena.submit(hotkey, { skill });
      await arena.step();
    }
    return arena;
  }

  const changeLastDigit = (path) =>
    writeFileSync(
      path,
      readFileSync(path, "utf8").replace(/\d(?=\D*$)/, (digit) => (digit === "1" ? "2" : "1")),
    );

  test.each([rmSync, truncateFile, changeLastDigit])("each is restored byte for byte after %o", async (damageFile) => {
    await using arena = await createArenaWithEvents();
    const expected = readRecords(arena);
    expect(Object.keys(expected).length).toBeGreaterThan(15);
    for (const path of Object.keys(expected)) {
      await arena.restart();
      damageFile(join(arena.store, path));
      const validator = await arena.open();
      expect(readRecords(arena), `${path} at start-up`).toEqual(expected);
      const repairRecords = createRecordRepairer(validator.contexts[0], validator.signer);
      await repairRecords();
      damageFile(join(arena.store, path));
      await repairRecords();
      await arena.step();
      expect(readRecords(arena), `${path} while running`).toEqual(expected);
    }
  });

  test("a head.json whose seq is corrupt is rewritten at start-up", async () => {
    await using arena = await createArenaWithEvents();
    await arena.restart();
    const path = join(arena.store, "head.json");
    const expected = readFileSync(path, "utf8");
    writeFileSync(path, expected.replace(/"seq": \d+/, '"seq": 9'));
    await arena.open();
    expect(readFileSync(path, "utf8")).toBe(expected);
  });

  test.for([
    ["head.json", (text) => text.replace(/(?<="hash": ")\w+/, "0".repeat(64))],
    ["manifest.json", () => "corrupt"],
  ])("a corrupt index is rewritten when %s is corrupt too", async ([path, corruptText]) => {
    await using arena = await createArenaWithEvents();
    await arena.restart();
    const expected = readRecords(arena);
    writeFileSync(join(arena.store, path), corruptText(readFileSync(join(arena.store, path), "utf8")));
    if (path === "manifest.json") rmSync(join(arena.store, "head.json"));
    writeFileSync(join(arena.store, "index-0000.jsonl"), "corrupt");
    await arena.open();
    expect(readRecords(arena)).toEqual(expected);
  });

  test("a corrupt report that no entry references is deleted", async () => {
    await using arena = await createArenaWithEvents();
    await arena.restart();
    const expected = readRecords(arena);
    await writeFileAtomic(join(arena.store, getReportPath(computeSha256("a superseded report"))), "corrupt");
    await arena.open();
    expect(readRecords(arena)).toEqual(expected);
  });

  test("the temporary file of an interrupted write is deleted", async () => {
    await using arena = await createArenaWithEvents();
    await arena.restart();
    const path = join(arena.store, `entries/.count.json.${crypto.randomUUID()}.tmp`);
    writeFileSync(path, "{");
    await arena.open();
    expect(existsSync(path)).toBe(false);
  });

  test("an event appended to a deleted index does not fork the store", async () => {
    await using arena = await createArenaWithEvents();
    const index = readRecords(arena)["index-0000.jsonl"];
    for (const path of ["index-0000.jsonl", "../competitions.json"]) rmSync(join(arena.store, path));
    truncateFile(join(arena.store, "entries/page-0000.json"));
    await arena.submit("cat", { skill: 0.5 });
    await arena.drain();
    expect(readRecords(arena)["index-0000.jsonl"].startsWith(index)).toBe(true);
    expect(arena.readEvents()).toHaveLength(3);
    expect(existsSync(join(arena.store, "../competitions.json"))).toBe(true);
  });

  test.each([[[]], [["index-0000.jsonl"]], [["manifest.json"]], [["manifest.json", "head.json"]]])(
    "another signing key changes no record, without %j",
    async (deletedPaths) => {
      await using arena = await createArenaWithEvents();
      await arena.restart();
      for (const path of deletedPaths) rmSync(join(arena.store, path));
      const expected = readRecords(arena);
      arena.validatorHotkey = "other";
      await expect(arena.open()).rejects.toThrow(/cannot append|do not reproduce the published events/);
      expect(readRecords(arena)).toEqual(expected);
    },
  );
});
