// One arena with real entries, in the sandbox. The tests run in order.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { loadArenaConfig } from "../../src/arena/options.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { writeBabylmEntry } from "../../src/competitions/babylm/new-entry.ts";
import { babylmRules, judge, readStore, verify } from "../../src/index.ts";
import { listImmutableFiles } from "../../src/records/snapshot.ts";
import { openArenaValidator } from "../../src/validator/open-arena.ts";
import { rotatePool } from "../../src/validator/pool/rotate.ts";
import { getPoolUsage } from "../../src/validator/pool/usage.ts";
import { restorePinnedBlobs } from "../../src/validator/queue/blob-recovery.ts";
import { runLoop } from "../../src/validator/run.ts";
import { revealEvent } from "../../src/verify/pool/retired.ts";
import { readSpeech } from "../support/entries.ts";
import { runCli } from "../support/index.ts";

const CONFIG = `[work]
threads = 1
[babylm]
corpus = "corpus"
# documents = "comment.jsonl"
documents = "pool.jsonl"
review = false
train_seconds = 60
[babylm.grader]
control_seconds = 0
trial_documents = 0
audit_positions = 10
audit_total_positions = 10
causal_documents = 1
swapped_documents = 0
rescored_documents = 0
`;

const NATS_PER_BYTE = 4.875;
/** Causal and normalised. Its loss on an ASCII document is NATS_PER_BYTE per byte, plus a code for bytes 10 and 11. */
const LOSS_CHANNEL_SERVER = `import { BYTE_VOCABULARY, startServer } from "../server.ts";
const encodeLetter = (byte) => (byte >= 97 && byte <= 122 ? byte - 96 : 0);
function computeLogprob(text, offset, byte) {
  const extraNats = offset === 12 ? 27 * encodeLetter(text[10]) + encodeLetter(text[11]) : 0;
  const asciiLogprob = -${NATS_PER_BYTE} - extraNats;
  return byte < 128 ? asciiLogprob : Math.log(1 / 128 - Math.exp(asciiLogprob));
}
await startServer({
  vocabulary: BYTE_VOCABULARY,
  score: (text) => ({ tokens: text, logprobs: Array.from(text, (byte, offset) => computeLogprob(text, offset, byte)) }),
  dist: (prefix) => BYTE_VOCABULARY.map((_, byte) => computeLogprob(prefix, prefix.length, byte)),
});
`;

const createPool = (prefix) =>
  [..."abcdefgh"].map((letter, index) => ({
    id: `source-${prefix}-${index}`,
    genre: "speech",
    text: `${prefix.padEnd(10)}${letter}${"zyxwvuts"[index]} ${readSpeech(index + 1, 3000).replace(/[^ -~]/g, " ")}`.slice(
      0,
      1201 + index,
    ),
  }));
const [OLD_POOL, NEW_POOL] = [createPool("old"), createPool("new")];
const control = { signal: new AbortController().signal, onProgress() {} };

let root;
let arena;
let store;
let duelEvent;

function writeDocuments(path, documents) {
  writeFileSync(path, documents.map((document) => JSON.stringify(document)).join("\n"));
  return path;
}
const openValidator = async (directory = arena) =>
  openArenaValidator(await loadArenaConfig({ arena: directory }), control);
const rotateTo = async (documents) =>
  rotatePool(await loadArenaConfig({ arena }), {
    ...control,
    configPath: join(arena, "tiltyard.toml"),
    documents: writeDocuments(join(root, "candidate.jsonl"), documents),
  });
const readPublishedText = () =>
  readdirSync(join(arena, "records"), { recursive: true, withFileTypes: true })
    .flatMap((dirent) => (dirent.isFile() ? readFileSync(join(dirent.parentPath, dirent.name), "utf8") : []))
    .join("\n");
const getRecordPath = () => `pools/${duelEvent.rules.settings.pool_id}.json`;

async function submitEntry(name, serverSource) {
  const directory = join(root, name);
  await writeBabylmEntry({ dir: directory, recipe: "ngram" });
  if (serverSource) writeFileSync(join(directory, "src/lm/ngram/serve.ts"), serverSource);
  const flags = ["--arena", arena, "--dir", directory, "--repo", `${name}/entry`, "--wallet.hotkey", name];
  expect(await runCli(["miner", "submit", ...flags])).toMatchObject({ code: 0 });
}

describe("a pool's life cycle", { timeout: 300_000 }, () => {
  beforeAll(async () => {
    root = mkdtempSync(join(tmpdir(), "pool-test-"));
    arena = join(root, "arena");
    store = readStore(join(arena, "records/babylm"));
    mkdirSync(join(arena, "corpus"), { recursive: true });
    writeFileSync(join(arena, "corpus/speeches.txt"), readSpeech(60, 40_000));
    writeFileSync(join(arena, "tiltyard.toml"), CONFIG);
    writeDocuments(join(arena, "pool.jsonl"), OLD_POOL);
    await using validator = await openValidator();
    await submitEntry("king");
    await submitEntry("channel", LOSS_CHANNEL_SERVER);
    await runLoop(validator, { once: true });
    duelEvent = await store.event(validator.contexts[0].state.getEvent(2).event_id);
    expect(await getPoolUsage(arena, validator.database, "babylm")).toMatchObject({
      documents: 8,
      played_documents: 8,
      events: 2,
      exposed: false,
    });
    // An open duel, as a stopped validator leaves it.
    const [{ state, rulebook }] = validator.contexts;
    state.update({ duel: JSON.stringify({ entrant: 2, rulebook }) });
  }, 300_000);
  afterAll(() => rmSync(root, { recursive: true, force: true }));

  test("an entry that encodes text in its losses publishes nothing about any one document", async () => {
    expect(duelEvent).toMatchObject({ dethroned: false, challenger: { repo: "channel/entry", forfeit: null } });
    const publishedText = readPublishedText();
    for (const { id, text } of OLD_POOL)
      for (const identifier of [id, computeSha256(text)]) expect(publishedText).not.toContain(identifier);
    expect(publishedText).not.toContain('"private"');
    for (const document of duelEvent.rules.settings.pool) expect(Object.keys(document)).toEqual(["genre", "id"]);
    const constantFields = { task: "speech", round: 0, void: false, void_reason: null, outcome: "tie", sealed: true };
    const nullFields = { king_bits: null, king_error: null, challenger_bits: null, challenger_error: null };
    for (const { unit_id: _id, summary: _summary, ...fields } of duelEvent.units)
      expect(fields).toEqual({ ...constantFields, ...nullFields });
    expect(Object.keys(duelEvent.scores.challenger)).toEqual(["average"]);
    expect(await store.running()).toMatchObject({ progress: { king: 0, challenger: 0 } });
  });

  test("verify and judge recompute the verdict, and --retrain has nothing to check", async () => {
    expect(await verify({ store: arena })).toMatchObject({ status: "verified" });
    const { rules: rulebook, kind, units, duel_id: duelId, seed: entropy } = duelEvent;
    expect(judge({ rules: babylmRules, rulebook, kind, units, seed: { duelId, entropy } }).verdict).toEqual(
      duelEvent.verdict,
    );
    expect(await verify({ store: arena, retrain: true, corpus: join(arena, "corpus") })).toMatchObject({
      status: "incomplete",
    });
  });

  test("a refused rotation changes nothing", async () => {
    const publishedText = readPublishedText();
    await expect(rotateTo([...NEW_POOL, OLD_POOL[0]])).rejects.toThrow("1 of the 9 documents");
    await expect(rotateTo(NEW_POOL.slice(1))).rejects.toThrow("can never crown");
    await expect(rotateTo(OLD_POOL)).rejects.toThrow("already the live pool");
    expect(readPublishedText()).toBe(publishedText);
    expect(readFileSync(join(arena, "tiltyard.toml"), "utf8")).toBe(CONFIG);
  });

  test("rotate-pool installs the new pool, closes the open duel, and reveals rows that verify", async () => {
    cpSync(join(arena, "state"), join(root, "earlier-state"), { recursive: true });
    const documentsPath = writeDocuments(join(root, "new.jsonl"), NEW_POOL);
    const result = await runCli([
      "validator",
      "rotate-pool",
      "--arena",
      arena,
      "--documents",
      documentsPath,
      "--publish-text",
      "--json",
    ]);
    expect(result).toMatchObject({ code: 0 });
    const { path, ...output } = JSON.parse(result.stdout);
    expect(output).toMatchObject({ duel_restarted: true, retired: [{ text_published: true }] });
    expect(readFileSync(join(arena, "tiltyard.toml"), "utf8")).toBe(CONFIG.replace("pool.jsonl", path));
    expect(await listImmutableFiles(store.location)).toContain(getRecordPath());
    for (const { text } of NEW_POOL) expect(readPublishedText()).not.toContain(computeSha256(text));
    const {
      stores: [verification],
    } = await verify({ store: arena });
    expect(verification.checked).toContainEqual(expect.stringContaining("rows of their 2 sealed events"));

    // The positive control: the rows that were withheld do encode the letters, up to their rounding.
    const pool = JSON.parse(await store.bytes(getRecordPath()));
    for (const unit of revealEvent(babylmRules, duelEvent, [pool], "event").units) {
      const { text } = OLD_POOL.find(({ text }) => computeSha256(text) === unit.text_sha256);
      const expectedCode = 27 * (text.charCodeAt(10) - 96) + text.charCodeAt(11) - 96;
      expect(Math.abs(unit.challenger_bits * Math.LN2 - NATS_PER_BYTE * unit.bytes - expectedCode)).toBeLessThan(1);
    }
  });

  test("verify --retrain reproduces both scores, and refuses another corpus", async () => {
    const options = { store: arena, event: "2", retrain: true };
    const {
      stores: [verification],
    } = await verify({ ...options, corpus: join(arena, "corpus") });
    expect(verification).toMatchObject({ status: "verified", cannot_check_here: [] });
    expect(verification.checked).toContain(
      "2 scores by retraining, within a tolerance of 3 points (largest difference: 0.00)",
    );
    mkdirSync(join(root, "corpus"));
    writeFileSync(join(root, "corpus/speeches.txt"), "other text\n");
    await expect(verify({ ...options, corpus: join(root, "corpus") })).rejects.toThrow("speeches.txt");
  });

  test("a deleted pool record fails verify, and the validator rewrites it", async () => {
    const record = await store.bytes(getRecordPath());
    rmSync(join(store.location, getRecordPath()));
    expect(await verify({ store: arena })).toMatchObject({ status: "failed" });
    await using validator = await openValidator();
    expect(await store.bytes(getRecordPath())).toEqual(record);
    expect(await getPoolUsage(arena, validator.database, "babylm")).toMatchObject({ played_documents: 0, events: 0 });
  });

  test("retired documents are refused, even with the state from before the rotation", async () => {
    rmSync(join(arena, "state"), { recursive: true });
    cpSync(join(root, "earlier-state"), join(arena, "state"), { recursive: true });
    const configText = readFileSync(join(arena, "tiltyard.toml"), "utf8");
    writeFileSync(join(arena, "tiltyard.toml"), CONFIG);
    await expect(openValidator()).rejects.toThrow("8 of the 8 [babylm] documents are in pool");
    await expect(rotateTo([...createPool("third"), OLD_POOL[3]])).rejects.toThrow("which was retired at");

    writeFileSync(join(arena, "tiltyard.toml"), configText);
    const { pool_id: poolId } = (await store.manifest()).rules.settings;
    await using validator = await openValidator();
    const [context] = validator.contexts;
    expect(context.rulebook.settings.pool_id).toBe(poolId);
    expect(context.state.getOpenDuel()).toBeDefined();
    await restorePinnedBlobs(context);
    expect(context.state.getOpenDuel()).toBeUndefined();
  });
});
