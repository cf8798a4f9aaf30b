import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { splitCorpus } from "../../src/lm/corpus.ts";
import { Session } from "../../src/lm/mixer/inference/session.ts";
import { loadMixer, saveMixer } from "../../src/lm/mixer/model/model.ts";
import { CorpusTable } from "../../src/lm/mixer/model/table.ts";
import { ByteTree, MAX_DEPTH } from "../../src/lm/mixer/model/tree.ts";
import { SETTINGS } from "../../src/lm/mixer/settings.ts";
import { createKernel } from "../../src/lm/mixer/simd/kernel.ts";
import { FRAME, SCRATCH } from "../../src/lm/mixer/simd/layout.ts";
import { createMemory } from "../../src/lm/mixer/simd/wasm.ts";
import { trainMixer } from "../../src/lm/mixer/training/trainer.ts";
import { sum } from "../../src/lm/sum.ts";
import { Random } from "../../src/tensor/random.ts";
import { createTestDirectory } from "../support/index.ts";
import { corpusFiles, unseenText } from "./sample-text.ts";

const createDocument = ([genre, text]) => ({ genre, start: 0, bytes: Buffer.from(text) });
const documents = splitCorpus(Object.entries(corpusFiles).map(createDocument)).training;

let model;
let session;
beforeAll(async () => {
  model = await trainMixer({ documents, deadlineMs: Date.now() + 3_600_000, threadCount: 2 });
  session = new Session(model);
});

function computeLogprobs(text, scoringSession = session) {
  scoringSession.reset();
  return Array.from(Buffer.from(text), (byte) => scoringSession.advance(byte));
}
const computeBits = (text, scoringSession) => -sum(computeLogprobs(text, scoringSession)) / Math.LN2;

const edgeCaseText = fc
  .array(fc.oneof(fc.constantFrom(" ", "\n", "\r", "\t", "the", "."), fc.string({ unit: "binary", maxLength: 2 })), {
    maxLength: 25,
    size: "max",
  })
  .map((parts) => Buffer.from(parts.join("")));

test("every distribution sums to 1, covers all bytes and agrees with the score", async () => {
  const property = fc.property(edgeCaseText, (text) => {
    const scores = computeLogprobs(text);
    session.reset();
    for (const [index, byte] of text.entries()) {
      const distribution = session.predictDistribution();
      expect(sum(distribution)).toBeCloseTo(1, 9);
      expect(Math.min(...distribution)).toBeGreaterThan(0);
      expect(Math.log(distribution[byte])).toBeCloseTo(scores[index], 6);
      expect(sum(session.predictor.predictDistribution(1e-3))).toBeCloseTo(1, 9);
      expect(session.advance(byte)).toBe(scores[index]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("lookahead followed by setHistory does not change later scores", async () => {
  const property = fc.property(edgeCaseText, edgeCaseText, (text, lookahead) => {
    const scores = computeLogprobs(text);
    session.reset();
    for (const [index, byte] of text.entries()) {
      const savedHistory = session.predictor.history.copy();
      for (const other of lookahead) {
        session.predictor.predictByte(other);
        session.predictor.pushHistory(other);
      }
      session.predictor.setHistory(savedHistory);
      expect(session.advance(byte)).toBe(scores[index]);
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 30 });
});

test("adapts within a document, and reset discards the adaptation", () => {
  const text = unseenText.slice(0, 2000);
  const singleCopyBits = computeBits(text);
  expect(computeBits(text + text)).toBeLessThan(1.4 * singleCopyBits);
  expect(computeBits(text)).toBe(singleCopyBits);
});

test.each([" \n", "\r\n", " \t\r\n"])("line ending %j adds under 0.01 bits per byte", (ending) => {
  const text = unseenText.slice(0, 6000).replace(/(.{30,}?) /g, "$1\n");
  expect((computeBits(text.replaceAll("\n", ending)) - computeBits(text)) / text.length).toBeLessThan(0.01);
});

test("the loss is bounded on an unseen script, random bytes and a repeated byte", () => {
  const random = new Random(1);
  const greek = unseenText
    .slice(0, 5000)
    .replace(/[a-z]/g, (letter) => String.fromCharCode(letter.charCodeAt(0) + 848));
  expect(computeBits(greek) / 5000).toBeLessThan(4.5);
  expect(computeBits(Uint8Array.from({ length: 40_000 }, () => random.nextInt(256))) / 40_000).toBeLessThan(9);
  expect(computeBits("\0".repeat(20_000)) / 20_000).toBeLessThan(0.05);
});

test("a reloaded model gives identical scores, and another format version is rejected", () => {
  const directory = createTestDirectory();
  saveMixer(model, directory);
  expect(computeLogprobs("We the people", new Session(loadMixer(directory)))).toEqual(computeLogprobs("We the people"));
  writeFileSync(join(directory, "mixer.json"), '{"format":0}');
  expect(() => loadMixer(directory)).toThrow("retrain it");
});

test.each([
  ["a zero budget", documents, 0],
  ["a one-byte corpus", [createDocument(["a", "x"])], 60_000],
])("training with %s gives a model under 8 bits per byte", async (_, documents, timeMs) => {
  const undertrainedSession = new Session(
    await trainMixer({ documents, deadlineMs: Date.now() + timeMs, threadCount: 1 }),
  );
  expect(computeBits(unseenText.slice(0, 2000), undertrainedSession) / 2000).toBeLessThan(8);
});

test("no Huffman code length exceeds MAX_DEPTH", () => {
  for (const growth of [1.1, 1.618, 2, 1000]) {
    const counts = Int32Array.from({ length: 256 }, (_, byte) => 2 ** 29 / growth ** byte);
    expect(Math.max(...new ByteTree(counts).paths.map((path) => path.length))).toBeLessThanOrEqual(MAX_DEPTH);
  }
});

test("the kernel's context logits match the log-odds of reference counts", () => {
  const text = Buffer.from(unseenText.slice(0, 3000));
  const tree = new ByteTree(model.byteCounts);
  const sharedMemory = createMemory(2 ** 16, true);
  const kernel = createKernel(sharedMemory);
  new Uint8Array(kernel.buffer).set(tree.sharedDepth, SCRATCH.sharedDepth);
  const table = new CorpusTable(new Int32Array(sharedMemory.buffer), [1]);
  const selectContext = (previous) => {
    table.addContext(previous, 0);
    table.prefetchSlots();
  };
  for (let index = 1; index < text.length; index++) {
    selectContext(text[index - 1]);
    table.countByte(text[index], true);
  }
  for (let index = 1; index < 100; index++) {
    const successors = [...text].filter((_, other) => text[other - 1] === text[index - 1]);
    const path = tree.paths[text[index]];
    selectContext(text[index - 1]);
    const entryCount = table.gatherEntries(kernel.gatherCorpus, new Int32Array(kernel.buffer, SCRATCH.entries), 0, 0);
    expect(entryCount).toBe(new Set(successors).size);
    kernel.computeSubtreeCounts(entryCount, text[index], path.length);
    for (const [depth, branch] of path.entries()) {
      const countSuccessors = (side) =>
        successors.filter((byte) => tree.paths[byte][depth] === (branch & ~1) + side).length;
      kernel.predictBranch(depth, branch >> 1, branch & 1);
      const [contextLogit] = new Float32Array(
        kernel.buffer,
        SCRATCH.frames + depth * FRAME.bytes + FRAME.contextLogits,
      );
      expect(
        Math.abs(
          contextLogit - Math.log2((countSuccessors(1) + SETTINGS.prior) / (countSuccessors(0) + SETTINGS.prior)),
        ),
      ).toBeLessThan(0.01);
    }
  }
});
