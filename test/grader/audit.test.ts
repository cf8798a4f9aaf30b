import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { simulateAudits } from "../../bench/audit-simulation.ts";
import { sum } from "../../src/base/sum.ts";
import { planAudit } from "../../src/grader/audit/plan.ts";
import { checkObservation, computeDetectableGainBpb, evaluatePositions } from "../../src/grader/audit/verdict.ts";
import { computeOrthographyScores, createControlDesign } from "../../src/grader/checks/control.ts";
import { graderConfig } from "../../src/grader/config.ts";
import { createSeededRandom, sampleWithoutReplacement } from "../../src/grader/random.ts";
import { NgramModel } from "../../src/lm/ngram/model.ts";
import { readSpeech } from "../support/entries.ts";

const BYTE_VOCABULARY = Array.from({ length: 256 }, (_, byte) => Buffer.of(byte));
const readSpeeches = (startIndex, count, characterCount) =>
  Array.from({ length: count }, (_, index) => readSpeech(startIndex + 2 * index, characterCount));

/** Trains an n-gram model on `texts` and returns a function that computes its claim for a text. */
function trainNgramScorer(texts) {
  const model = NgramModel.createForCorpusSize(texts.join("").length);
  for (const text of texts) model.countNgrams(Buffer.from(text));
  return (source) => {
    const [text, contexts] = [Buffer.from(source), model.getInitialContexts()];
    const logprobs = Float64Array.from(text, (byte) => {
      const probability = model.probability(contexts, byte);
      model.advance(contexts, byte);
      return Math.log(probability);
    });
    return { id: "", text, ids: Uint32Array.from(text), logprobs };
  };
}

test("15,000 positions detect each falsified gain of 0.005 bpb in 196 of 200 audits, with no false positive", () => {
  const claims = readSpeeches(41, 50, 10_000).map(trainNgramScorer(readSpeeches(40, 50, 10_000)));
  const { falsifications, baseline } = simulateAudits(
    { claims, vocabulary: BYTE_VOCABULARY },
    { positionCount: 15_000, auditCount: 200 },
  );
  expect(falsifications).toHaveLength(3);
  for (const { bpb, detectedCount } of falsifications) {
    expect(bpb).toBeCloseTo(0.005, 5);
    expect(detectedCount).toBeGreaterThanOrEqual(196);
  }
  expect(baseline.rejectedCount).toBe(0);
  expect(baseline.maxChargedBpb).toBeLessThan(0.0005);
});

test("the reported detectable gain is detected with probability 0.99, and half of it is not", () => {
  const [tokenCount, positionCount] = [20_000, 100];
  const gainBpb = computeDetectableGainBpb({ positionCount, tokenCount, byteCount: tokenCount, vocabularySize: 256 });
  const random = createSeededRandom("power");
  const minSampledPositions = Array.from({ length: 4000 }, () =>
    Math.min(...sampleWithoutReplacement(random, tokenCount, positionCount)),
  );
  const computeDetectionRate = (bpb) =>
    minSampledPositions.filter((position) => position < (bpb * tokenCount) / 8).length / minSampledPositions.length;
  expect(computeDetectionRate(gainBpb)).toBeCloseTo(0.99, 2);
  expect(computeDetectionRate(gainBpb / 2)).toBeLessThan(0.92);
});

describe("an audit plan", () => {
  const createUniformClaim = (source) => {
    const text = Buffer.from(source);
    return { id: "", text, ids: Uint32Array.from(text), logprobs: new Float64Array(text.length).fill(-Math.log(256)) };
  };

  test("has 2,000 positions, half of them uniform, and only the original grader's requests count toward the timeout", () => {
    const claims = readSpeeches(0, 20, 1000).map(trainNgramScorer(readSpeeches(1, 5, 5000)));
    const { rounds, requestCount, timedFraction } = planAudit(
      claims,
      BYTE_VOCABULARY,
      graderConfig.parse({}),
      createSeededRandom("1"),
    );
    const counts = Object.groupBy(rounds.flat(2), (step) =>
      step.kind === "dist" && step.isUniform ? "uniform" : step.kind,
    );
    const sizes = Object.fromEntries(Object.entries(counts).map(([kind, steps]) => [kind, steps.length]));
    expect(sizes).toEqual({ uniform: 1000, dist: 1000, truncation: 16, swap: 16, rescore: 16 });
    expect(requestCount * timedFraction).toBeCloseTo(516, 9);
  });

  test("never reveals a token before its /dist request, repeats a position or splits a character", async () => {
    const text = fc.string({ unit: fc.constantFrom("a", " ", "é", "🐕", "\n"), minLength: 1, maxLength: 30 });
    await fc.assert(
      fc.property(
        fc.array(text, { minLength: 1, maxLength: 4 }),
        fc.integer({ min: 1, max: 80 }),
        (texts, positionCount) => {
          const claims = texts.map(createUniformClaim);
          const config = graderConfig.parse({ audit_positions: 1, audit_total_positions: positionCount });
          const [first, second] = planAudit(
            claims,
            BYTE_VOCABULARY,
            config,
            createSeededRandom(`${positionCount}`),
          ).rounds;
          expect(new Set(first.map(([step]) => step.claimIndex)).size).toBe(first.length);
          expect(second.flat().some(({ kind }) => kind === "dist")).toBe(false);
          const distSteps = first.flat().filter(({ kind }) => kind === "dist");
          expect(new Set(distSteps.map(({ claimIndex, tokenIndex }) => `${claimIndex} ${tokenIndex}`)).size).toBe(
            Math.min(positionCount, Buffer.byteLength(texts.join(""))),
          );
          for (const chain of first) {
            let revealedTokenCount = 0;
            for (const { kind, claimIndex, tokenIndex, text } of chain) {
              expect(tokenIndex).toBeGreaterThanOrEqual(revealedTokenCount);
              expect(tokenIndex).toBeLessThan(claims[claimIndex].ids.length);
              if (kind === "truncation")
                expect(texts[claimIndex].startsWith(text) && Buffer.byteLength(text)).toBe(tokenIndex);
              revealedTokenCount = tokenIndex;
            }
          }
        },
      ),
      { seed: 2, numRuns: 60 },
    );
  });
});

test.for([
  [{ logsumexp: 0.00099 }, { logsumexp: -0.00101 }],
  [{ dist: -1.0199 }, { dist: -0.9799 }],
  [{ dist: -0.9801 }, { dist: Number.NEGATIVE_INFINITY }],
])("a position passes at %j and fails at %j", ([passing, failing]) => {
  const createCheck = (overrides) => () =>
    checkObservation({ score: -1, dist: -1, logsumexp: 0, ...overrides }, "here");
  expect(createCheck(passing)).not.toThrow();
  expect(createCheck(failing)).toThrow(/here/);
});

test("a bias is uncharged up to 1e-4 nats, charged in full above that, and rejected above 0.002", () => {
  const computeCharge = (excess) =>
    evaluatePositions([{ score: excess - 1, dist: -1, logsumexp: 0, isUniform: true }]).charged_nats_per_token;
  expect([-0.01, 0.000099, 0.000101, 0.00199].map(computeCharge)).toEqual([
    0,
    0,
    expect.closeTo(0.000101, 9),
    expect.closeTo(0.00199, 9),
  ]);
  expect(() => computeCharge(0.00201)).toThrow(/on average/);
});

test("the control replay distinguishes a model with embedded English from one without", () => {
  const corpus = readSpeeches(40, 4, 10_000);
  const countRejections = (externalTexts) =>
    Array.from({ length: 20 }, (_, seed) => {
      const { permuteText, probes, letterCount } = createControlDesign(corpus[0].slice(2000, 3600), `${seed}`);
      const scoreText = trainNgramScorer([...corpus.map(permuteText), ...externalTexts]);
      const { english_bits, limit_bits } = computeOrthographyScores(
        probes.map((probe) => -sum(scoreText(probe).logprobs)),
        letterCount,
      );
      return english_bits > limit_bits;
    }).filter(Boolean).length;
  expect([countRejections([]), countRejections([readSpeech(100, 10_000)])]).toEqual([0, 20]);
});
