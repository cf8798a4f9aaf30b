import { expect, test } from "vitest";
import { SETTINGS } from "../../src/lm/neural/settings.ts";
import { computeFlopsPerToken, planTraining } from "../../src/lm/neural/training/plan.ts";

const createPlan = ({ flops, threadCount = 2, ...overrides }) =>
  planTraining({
    settings: SETTINGS,
    device: "cpu",
    threadCount,
    vocabularySize: 4096,
    corpusTokens: 16e6,
    measureTokensPerSecond: (shape) => flops / computeFlopsPerToken(shape),
    ...overrides,
  });

test("an hour on two cores trains one small network, without dropout", () => {
  expect(createPlan({ flops: 130e9, seconds: 3400 })).toMatchObject({
    shape: { width: 256, pairRows: 32768 },
    memberCount: 1,
    dropout: 0,
  });
});

test("an hour on a large GPU trains several regularised networks of the largest size", () => {
  const plan = createPlan({ flops: 280e12, seconds: 3400, device: "cuda", threadCount: 1 });
  expect(plan).toMatchObject({ shape: { layers: 12, width: 768, pairRows: 0 }, dropout: 0.1 });
  expect(plan.memberCount).toBeGreaterThanOrEqual(4);
  expect(plan.epochs).toBeGreaterThanOrEqual(14);
});

test("model size is monotonic in the budget, and bounded by the corpus size", () => {
  const sizes = [0.001, 1, 60, 600, 3600, 1e5].map((seconds) =>
    computeFlopsPerToken(createPlan({ flops: 100e9, seconds }).shape),
  );
  expect(sizes).toEqual(sizes.toSorted((a, b) => a - b));
  expect(createPlan({ flops: 100e9, seconds: 1e5, corpusTokens: 1e5 }).shape.width).toBeLessThanOrEqual(128);
});

test("the plan applies size, pairEmbedding, regularise and maxEnsembleSize", () => {
  const settings = {
    ...SETTINGS,
    size: { layers: 5, width: 320 },
    pairEmbedding: false,
    regularise: false,
    maxEnsembleSize: 1,
  };
  expect(createPlan({ flops: 280e12, seconds: 3400, settings })).toMatchObject({
    shape: { layers: 5, width: 320, pairRows: 0 },
    memberCount: 1,
    dropout: 0,
  });
});
