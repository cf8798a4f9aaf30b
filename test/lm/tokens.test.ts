import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createEncoder, trainTokenizer } from "../../src/lm/baseline/tokenizer.ts";
import { PaddedVocabulary } from "../../src/lm/neural/model/line-endings.ts";
import { trainVocabulary, Vocabulary } from "../../src/lm/neural/model/vocabulary.ts";
import { createBatchLoader } from "../../src/lm/transformer/batches.ts";
import {
  applyMerge,
  createByteTokenStrings,
  packPair,
  START_TOKEN,
  trainMerges,
} from "../../src/lm/transformer/bpe.ts";
import { generateSlidingWindows } from "../../src/lm/transformer/windows.ts";

const createDocuments = (text) => [{ genre: "test", start: 0, bytes: Buffer.from(text) }];
const corpus = createDocuments("*MOT:\tthe other théâtre isn't there.\nThey thought so?\n".repeat(3));
const fragments = fc.constantFrom(
  "the",
  " th",
  "ought",
  ".",
  "?",
  "\n",
  " ",
  "\r",
  "\t",
  "*MOT:",
  "'t",
  "\ufeff",
  "\0",
  "\u2028",
);
const texts = fc
  .array(fc.oneof(fragments, fc.string({ unit: "grapheme", maxLength: 2 })), { size: "medium" })
  .map((parts) => Buffer.from(parts.join("")));

test("BPE merges a most frequent pair at each step, until no pair occurs twice", async () => {
  const property = fc.property(fc.array(fc.stringMatching(/^[abc]{1,8}$/), { size: "medium" }), (wordList) => {
    let words = wordList.map((word) => [...Buffer.from(word)]);
    const groupPairs = () =>
      Map.groupBy(
        words.flatMap((word) => word.slice(1).map((right, index) => packPair(word[index], right))),
        Number,
      );
    const getMaxPairCount = () =>
      Math.max(
        0,
        ...groupPairs()
          .values()
          .map((occurrences) => occurrences.length),
      );
    for (const [index, { pair }] of [...trainMerges(createDocuments(wordList.join(" ")), /\w+/g)].entries()) {
      expect(groupPairs().get(pair)).toHaveLength(getMaxPairCount());
      words = words.map((word) => applyMerge(word, pair, 256 + index));
    }
    expect(getMaxPairCount()).toBeLessThan(2);
  });
  await fc.assert(property, { seed: 1 });
});

test("both tokenizers round-trip any text", async () => {
  const merges = trainTokenizer(corpus, 300);
  const tokenStrings = [...createByteTokenStrings(), ...merges.map(({ tokenString }) => tokenString)];
  const neural = new PaddedVocabulary(new Vocabulary(trainVocabulary(corpus, 300)));
  const property = fc.property(texts, (text) => {
    expect(
      Buffer.from(
        createEncoder(merges)(text)
          .map((token) => tokenStrings[token])
          .join(""),
        "latin1",
      ),
    ).toEqual(text);
    expect(Buffer.concat(neural.encode(text).map((token) => neural.bytes[token]))).toEqual(text);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("the neural vocabulary is prefix-closed, and tokenisation is greedy longest-match", async () => {
  const tokenStrings = trainVocabulary(corpus, 290);
  expect(tokenStrings).toHaveLength(290);
  for (const tokenString of tokenStrings.slice(256)) expect(tokenStrings).toContain(tokenString.slice(0, -1));
  const property = fc.property(texts, (text) => {
    const tokens = Array.from(new Vocabulary(tokenStrings).encode(text), (token) => tokenStrings[token]);
    for (const [index, token] of tokens.slice(1).entries())
      expect(tokenStrings).not.toContain(tokens[index] + token[0]);
  });
  await fc.assert(property, { seed: 1 });
});

test("sliding windows score each position once, with the preceding token as its input", async () => {
  const property = fc.property(fc.nat(40), fc.constantFrom(2, 4, 8), (length, stride) => {
    const tokens = Array.from({ length }, (_, index) => index);
    const lastInputs = [...generateSlidingWindows(tokens, length + 1, { context: 8, stride })].flatMap(
      ({ inputs, start, from, to }) => {
        expect(from - start).toBe(Math.min(from, 8 - stride));
        return [...inputs.slice(from - start, to - start)];
      },
    );
    expect(lastInputs).toEqual([START_TOKEN, ...tokens]);
  });
  await fc.assert(property, { seed: 1 });
});

test("each token is a target once per epoch, and the next epoch is reshuffled", () => {
  const stream = Int16Array.from({ length: 48 }, (_, index) => index);
  const getBatch = createBatchLoader(stream, { batchSize: 6, context: 4, seed: 1, device: "cpu" });
  const getEpochTargets = (firstBatchIndex) =>
    [firstBatchIndex, firstBatchIndex + 1].flatMap((index) => getBatch(index).targets.toArray());
  expect(getEpochTargets(0).sort((a, b) => a - b)).toEqual([...stream]);
  expect(getEpochTargets(2)).not.toEqual(getEpochTargets(0));
  expect(
    getBatch(0)
      .inputs.toArray()
      .map((token) => (token + 1) % 48),
  ).toEqual(getBatch(0).targets.toArray());
});
