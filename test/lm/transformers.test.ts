import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHECKPOINT_FILE } from "../../src/lm/baseline/checkpoint.ts";
import { loadBaseline } from "../../src/lm/baseline/model.ts";
import { trainBaseline } from "../../src/lm/baseline/trainer.ts";
import { loadNeural } from "../../src/lm/neural/inference/language-model.ts";
import { INDEX_FILE, loadIndex } from "../../src/lm/neural/model/checkpoint.ts";
import { SETTINGS } from "../../src/lm/neural/settings.ts";
import { trainNeural } from "../../src/lm/neural/training/trainer.ts";
import { sum, sumBy } from "../../src/lm/sum.ts";
import { loadCheckpoint } from "../../src/lm/transformer/storage.ts";
import { Random, setThreads } from "../../src/tensor/index.ts";
import { createTestDirectory } from "../support/index.ts";

const WORDS = [
  ["The cat", "A farmer", "My sister", "That old horse"],
  ["sees", "paints", "carries", "forgets"],
  ["the moon.", "a wooden box.", "three apples!", "her garden?"],
];
/** Each line has 6 bits of entropy. */
function generateText(lineCount, seed) {
  const random = new Random(seed);
  return Array.from({ length: lineCount }, () => `${WORDS.map((words) => words[random.nextInt(4)]).join(" ")}\n`).join(
    "",
  );
}

const files = [{ genre: "prose", start: 0, bytes: Buffer.from(generateText(9000, 1)) }];
const outputDirectory = mkdtempSync(join(tmpdir(), "tiltyard-test-"));
const settings = { ...SETTINGS, size: { layers: 1, width: 64 }, maxEnsembleSize: 2 };
const models = {};

/** Training options with a one-hour budget that expires after `clockReadCount` calls of `nowMs`. */
function createOptionsWithFakeClock(clockReadCount) {
  let ms = Date.now();
  const nowMs = () => {
    ms += 3_600_000 / clockReadCount;
    return ms;
  };
  return { files, outputDirectory, budget: { seconds: 3600, deadlineMs: ms + 3_600_000 }, nowMs };
}

const computeBits = async (model, text) => -sum((await model.score(Buffer.from(text))).logprobs) / Math.LN2;

beforeAll(async () => {
  setThreads(1);
  trainBaseline(createOptionsWithFakeClock(10));
  await trainNeural({ ...createOptionsWithFakeClock(200), settings, threadCount: 2 });
  models.baseline = loadBaseline(outputDirectory);
  models.neural = await loadNeural(outputDirectory, settings);
  models["neural without its mixer"] = await loadNeural(outputDirectory, { ...settings, mixer: false });
}, 600_000);

afterAll(async () => {
  for (const model of Object.values(models)) await model[Symbol.asyncDispose]?.();
  rmSync(outputDirectory, { recursive: true });
});

describe.each(["baseline", "neural", "neural without its mixer"])("%s", (name) => {
  const text = Buffer.from(
    `${generateText(25, 2)}Привет, 世界 🐕 \r\n\n${generateText(20, 3).replaceAll("\n", " \n")}\0The ca`,
  );

  test("/dist sums to 1 and agrees with /score, in every window, under concurrent requests", async () => {
    const model = models[name];
    const { tokens, logprobs } = await model.score(text);
    const positions = [0, 1, 63, 64, 65, 128, 150, 170, 256, tokens.length - 2, tokens.length - 1];
    const dists = await Promise.all(positions.map((position) => model.dist(tokens.slice(0, position))));
    for (const [index, position] of positions.entries()) {
      expect(dists[index]).toHaveLength(model.vocabulary.length);
      expect(sumBy(Array.from(dists[index]), Math.exp)).toBeCloseTo(1, 4);
      expect(dists[index][tokens[position]]).toBeCloseTo(logprobs[position], 3);
    }
    expect(logprobs.every(Number.isFinite)).toBe(true);
  });

  test("no score depends on later text, or on an earlier request", async () => {
    const prefix = generateText(30, 4);
    const prefixScore = await models[name].score(Buffer.from(prefix));
    await Promise.all([text, text].map((value) => models[name].score(value)));
    const extendedScore = await models[name].score(Buffer.from(prefix + prefix));
    expect(extendedScore.logprobs.slice(0, prefixScore.logprobs.length)).toEqual(
      prefixScore.logprobs.map((value) => expect.closeTo(value, 4)),
    );
    expect(await models[name].score(Buffer.alloc(0))).toEqual({ tokens: [], logprobs: [] });
  });
});

test("the baseline learns, and neural approaches the text's entropy with or without its mixer", async () => {
  const text = generateText(50, 5);
  expect(await computeBits(models.baseline, text)).toBeLessThan(50 * 45);
  expect(await computeBits(models.neural, text)).toBeLessThan(50 * 7);
  expect(await computeBits(models["neural without its mixer"], text)).toBeLessThan(50 * 9);
});

test.each([" \n", "\r\n"])("line ending %j adds under 10 bits in total", async (ending) => {
  const text = generateText(100, 6);
  expect(
    (await computeBits(models.neural, text.replaceAll("\n", ending))) - (await computeBits(models.neural, text)),
  ).toBeLessThan(10);
});

test("adaptation reduces the loss on a repeated novel phrase", async () => {
  const text = "A moon box sees My sister paints.\n".repeat(60);
  await using staticModel = await loadNeural(outputDirectory, { ...settings, mixer: false, adaptation: false });
  expect(await computeBits(models["neural without its mixer"], text)).toBeLessThan(
    0.9 * (await computeBits(staticModel, text)),
  );
});

test("adaptation reduces the loss on an unseen script, without diverging", async () => {
  const text = "Кошка видит луну, а сестра несёт яблоки.\n".repeat(20);
  await using staticModel = await loadNeural(outputDirectory, { ...settings, mixer: false, adaptation: false });
  expect(await computeBits(models["neural without its mixer"], text)).toBeLessThan(
    0.8 * (await computeBits(staticModel, text)),
  );
  expect(await computeBits(models.neural, text)).toBeLessThan(Buffer.byteLength(text));
});

test("training fixes the precision, so that a second launch gives the same scores", async () => {
  expect(loadIndex(outputDirectory).description.precision).toMatch(/^(float32|bfloat16)$/);
  await using restarted = await loadNeural(outputDirectory, settings);
  expect(await computeBits(restarted, generateText(40, 7))).toBe(await computeBits(models.neural, generateText(40, 7)));
});

test("/dist is bit-identical on prefix cache hits and misses", async () => {
  const documents = await Promise.all([8, 9].map((seed) => models.neural.score(Buffer.from(generateText(70, seed)))));
  const prefixes = [40, 63, 64, 64, 65, 128, 191, 300].flatMap((position) =>
    documents.map(({ tokens }) => tokens.slice(0, position)),
  );
  const requestDistributions = (batch) => Promise.all(batch.map((prefix) => models.neural.dist(prefix)));
  const descendingOrderResults = (await requestDistributions(prefixes.toReversed())).toReversed();
  expect(await requestDistributions(prefixes)).toEqual(descendingOrderResults);
});

test("checkpoints store their descriptions under the keys of format 1", () => {
  const loadDescription = (name) => loadCheckpoint(join(outputDirectory, name)).description;
  const neuralKeys = ["spellings", "shape", "members", "hasMixer", "reading", "precision"];
  expect(Object.keys(loadDescription(INDEX_FILE))).toEqual(neuralKeys);
  expect(loadDescription(CHECKPOINT_FILE)).toHaveProperty("merges.0", {
    pair: expect.any(Number),
    spelling: expect.any(String),
  });
});

test("training writes train.log and loss.jsonl", () => {
  expect(readFileSync(join(outputDirectory, "train.log"), "utf8")).toMatch(
    /member 2 of 2 trained on.*gate was fitted on [1-9]/s,
  );
  const curve = readFileSync(join(outputDirectory, "loss.jsonl"), "utf8").trim().split("\n").map(JSON.parse);
  expect(curve.at(-1).withheld_bpb).toBeLessThan(2);
});

test("a budget too short for a transformer trains only the mixer", async () => {
  const shortRunDirectory = createTestDirectory();
  await trainNeural({
    files,
    outputDirectory: shortRunDirectory,
    threadCount: 1,
    budget: { seconds: 1, deadlineMs: Date.now() + 1000 },
  });
  expect([existsSync(join(shortRunDirectory, "mixer.json")), existsSync(join(shortRunDirectory, INDEX_FILE))]).toEqual([
    true,
    false,
  ]);
});
