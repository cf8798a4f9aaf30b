import { expect, test } from "vitest";
import { sum } from "../../src/base/sum.ts";
import { decideCrown, getRoundAlpha, MIN_CONFIRM_UNIT_COUNT } from "../../src/ladder/decision/crown-rule.ts";
import { compareMerits } from "../../src/ladder/decision/summary.ts";
import { MAX_ROUNDS } from "../../src/ladder/sequential-test.ts";
import { createDocumentSampler, createSceneSampler, NOISE_DISTRIBUTIONS, simulateCrowns } from "../support/luck.ts";

const simulateDefaultMargin = (options) => simulateCrowns({ duelCount: 2000, seed: 1, margins: [3], ...options })[0];
const getMaxCrownRate = (options) =>
  Math.max(...simulateCrowns({ duelCount: 2000, seed: 1, ...options }).map(({ crownRate }) => crownRate));

test.each([
  [0.1, 0.129],
  [0.2, 0.213],
  [0.3, 0.258],
])("under the margin rule at discordance %d, the false positive rate is the documented %d", (discordance, rate) => {
  const { crownRate } = simulateDefaultMargin({
    rule: "margin",
    drawUnit: createSceneSampler(discordance),
    duelCount: 4000,
  });
  expect(Math.abs(crownRate - rate)).toBeLessThan(0.02);
});

test("the significance levels sum to less than 0.01, whichever round is the last", () => {
  for (let lastRound = 1; lastRound <= MAX_ROUNDS; lastRound++) {
    const alphas = Array.from({ length: lastRound }, (_, index) => getRoundAlpha(index + 1, index + 1 === lastRound));
    expect(Math.min(...alphas)).toBeGreaterThan(0);
    expect(sum(alphas)).toBeCloseTo(0.009, 12);
  }
});

test.each([0.02, 0.2, 0.5])(
  "at discordance %d, the false positive rate is at most 0.01 at each margin",
  (discordance) => {
    expect(getMaxCrownRate({ drawUnit: createSceneSampler(discordance) })).toBeLessThanOrEqual(0.01);
  },
);

test.each(Object.keys(NOISE_DISTRIBUTIONS).flatMap((name) => [10, 40, 551].map((poolSize) => [name, poolSize])))(
  "with %s leads and a pool of %i, the false positive rate is at most 0.01 at each margin",
  (name, poolSize) => {
    const drawUnit = createDocumentSampler(NOISE_DISTRIBUTIONS[name], 1);
    expect(getMaxCrownRate({ drawUnit, poolSize, duelCount: poolSize > 40 ? 2000 : 10_000 })).toBeLessThanOrEqual(0.01);
  },
);

test("the power for a six-point lead at discordance 0.2 is at least 0.95", () => {
  expect(simulateDefaultMargin({ drawUnit: createSceneSampler(0.2, 0.06) }).lowerBound).toBeGreaterThanOrEqual(0.95);
});

test.each([
  ["32 scenes, 69% against 23%", { unitsPerRound: 32, drawUnit: createSceneSampler(0.6, 0.46) }],
  ["40 documents", { poolSize: 40, drawUnit: createDocumentSampler(NOISE_DISTRIBUTIONS.normal, 0.5, 1) }],
])("a clearly better challenger is crowned promptly on %s", (_name, options) => {
  const { crownRate, meanRoundCount } = simulateDefaultMargin(options);
  expect(crownRate).toBeGreaterThan(0.99);
  expect(meanRoundCount).toBeLessThan(1.5);
});

test.each([
  ["scenes", createSceneSampler(0.005)],
  ["documents", createDocumentSampler(NOISE_DISTRIBUTIONS.normal, 0.005)],
])("a near-tie on %s stops early at each margin", (_name, drawUnit) => {
  for (const { meanRoundCount } of simulateCrowns({ drawUnit, duelCount: 500, seed: 1 }))
    expect(meanRoundCount).toBeLessThan(1.6);
});

function decideLastRound(leads) {
  const comparison = compareMerits(
    leads.map(() => 0),
    leads,
    leads.map(() => 1),
  );
  return decideCrown({ comparison, rule: "confirm", margin: 3, roundCount: 1, isExhausted: true });
}

test("MIN_CONFIRM_UNIT_COUNT is the smallest pool that can crown", () => {
  expect(decideLastRound(Array(MIN_CONFIRM_UNIT_COUNT).fill(2))).toBe("crown");
  expect(decideLastRound(Array(MIN_CONFIRM_UNIT_COUNT - 1).fill(2))).toBe("stay");
});

test("a significant mean lead is crowned even if the challenger loses most documents", () => {
  expect(decideLastRound([...Array(50).fill(0.5), ...Array(110).fill(-0.01)])).toBe("crown");
});

test.each([10, 40, 160])("one document of %i that the king fails does not mask a lead on all the others", (count) => {
  const leads = Array.from({ length: count }, (_, index) => 0.2 + 0.02 * (index % 3));
  expect(decideLastRound(leads.with(0, 28))).toBe("crown");
});
