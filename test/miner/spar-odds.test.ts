import { expect, test } from "vitest";
import { computeTaskWeights } from "../../src/competitions/vector/rules.ts";
import { createSeededRandom } from "../../src/grader/random.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { judge } from "../../src/ladder/verdict.ts";
import { estimateOdds } from "../../src/miner/spar/odds.ts";

/** Deals ten units per task per round. `rates[task]` is the [king, challenger] pair of success probabilities. */
function createSimulation(rates, terms = {}) {
  const random = createSeededRandom(JSON.stringify(rates));
  const dealUnits = () => rates.flatMap((_, task) => Array.from({ length: 10 }, () => ({ task: String(task) })));
  const rules = { deal: dealUnits, weights: computeTaskWeights, merit: (_unit, { success }) => Number(success) };
  const rulebook = { ...termsSchema.parse({}), ...terms, settings: {} };
  const playRound = (round) =>
    dealUnits().map((unit) => {
      const [king_success, challenger_success] = rates[unit.task].map((rate) => random() < rate);
      return { ...unit, round, void: false, king_success, challenger_success };
    });
  function playDuel(units = [], round = 0) {
    const allUnits = [...units, ...playRound(round)];
    const { status, dethroned } = judge({ rules, rulebook, kind: "duel", seed: {}, units: allUnits });
    return status === "unsettled" ? playDuel(allUnits, round + 1) : dethroned;
  }
  return {
    estimateFromDuels: (duelCount) =>
      estimateOdds(rules, rulebook, Array.from({ length: duelCount }, () => playRound(0)).flat()),
    measureWinRate: (duelCount) =>
      Array.from({ length: duelCount }, () => playDuel()).filter(Boolean).length / duelCount,
  };
}

const UNEVEN_RATES = [
  [0.9, 0.2],
  [0.1, 0.95],
  [0.5, 0.65],
];

test("the interval covers the true win probability in about 95% of trials", () => {
  const { estimateFromDuels, measureWinRate } = createSimulation(UNEVEN_RATES, { rule: "margin" });
  const trueProbability = measureWinRate(3000);
  const coveringIntervals = Array.from({ length: 40 }, () => estimateFromDuels(5).interval).filter(
    ([low, high]) => low <= trueProbability && trueProbability <= high,
  );
  expect(coveringIntervals.length).toBeGreaterThanOrEqual(35);
});

test.each([
  ["margin", 2],
  ["confirm", 2],
  ["confirm", undefined],
])("the estimate converges to the true win probability under rule %s, formula %s", (rule, formula) => {
  const { estimateFromDuels, measureWinRate } = createSimulation(UNEVEN_RATES, { rule, formula });
  const { chance, interval } = estimateFromDuels(600);
  expect(Math.abs(chance - measureWinRate(600))).toBeLessThan(0.08);
  expect(interval[1] - interval[0]).toBeLessThan(0.3);
});

test.each([
  [7, 2, 0],
  [9, 2, 1],
  [7, undefined, 1],
])(
  "a pool of %i documents, each won by a large lead, has under formula %s the chance %i",
  (poolSize, formula, expected) => {
    const createUnits = (length) =>
      Array.from({ length }, (_, index) => ({
        task: "text",
        void: false,
        king_score: 0.1,
        challenger_score: 2 + index / 1e3,
      }));
    const rules = {
      deal: ({ round }) => createUnits(poolSize).slice(5 * round, 5 * (round + 1)),
      weights: (units) => units.map(() => 1),
      merit: (_unit, { score }) => score,
    };
    const rulebook = { ...termsSchema.parse({}), formula, settings: {} };
    expect(estimateOdds(rules, rulebook, createUnits(20)).interval).toEqual([expected, expected]);
  },
);

test("a large lead or deficit over five duels gives an interval within 1% of certainty", () => {
  expect(createSimulation(Array(8).fill([0.3, 0.8])).estimateFromDuels(5).interval[0]).toBeGreaterThan(0.99);
  expect(createSimulation(Array(8).fill([0.8, 0.3])).estimateFromDuels(5).interval[1]).toBeLessThan(0.01);
});

test("the interval is wide for few ties and collapses to zero for many", () => {
  const { estimateFromDuels } = createSimulation([[0, 0]]);
  expect(estimateFromDuels(1).interval[1]).toBeGreaterThan(0.2);
  expect(estimateFromDuels(50).interval).toEqual([0, 0]);
});
