import { expect, test } from "vitest";
import { vectorRules as rules } from "../../src/competitions/vector/rules.ts";
import { computeSignTestPValue, estimateWeightedMean } from "../../src/ladder/statistics.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { countOutcomes, createUnitRecord } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";

const rulebook = {
  ...termsSchema.parse({ rule: "margin" }),
  competition: "vector",
  settings: rules.settings.parse({}),
};
const seed = { duelId: "0".repeat(64), entropy: null };
const dealtUnits = rules.deal({ ...seed, round: 0 }, rulebook.settings);

/** `king` and `challenger` map a unit's index to its success, or to "void". */
function judgeDuel(king, challenger, terms = {}) {
  const toOutcome = (result) =>
    result === "void" ? { void: "the simulator crashed" } : { success: result, error: null };
  const units = dealtUnits.map((unit, index) =>
    createUnitRecord(rules, {
      round: 0,
      dealtUnit: unit,
      preparedUnit: unit,
      king: toOutcome(king(index)),
      challenger: toOutcome(challenger(index)),
    }),
  );
  return { units, ...judge({ rules, rulebook: { ...rulebook, ...terms }, kind: "duel", seed, units }) };
}

test.each([
  [84, 0.525, false, "short-of-margin"],
  [85, 0.53125, true, "margin-met"],
])("against 80 of 160, a challenger with %i scores %d", (solvedCount, average, dethroned, reason) => {
  const result = judgeDuel(
    (index) => index < 80,
    (index) => index < solvedCount,
  );
  expect(result).toMatchObject({ status: "settled", dethroned, verdict: { reason } });
  expect(result.scores.challenger.average).toBeCloseTo(average, 12);
  expect(result.verdict.sign_test_p).toBeCloseTo(0.5 ** (solvedCount - 80), 12);
});

test("a lead equal to the margin dethrones the king", () => {
  expect(
    judgeDuel(
      (index) => index < 13,
      (index) => index < 21,
      { margin: 5 },
    ).dethroned,
  ).toBe(true);
  expect(
    judgeDuel(
      (index) => index < 13,
      (index) => index < 21,
      { margin: 5.001 },
    ).dethroned,
  ).toBe(false);
});

test("tasks are weighted equally regardless of void units, and an entirely void task is excluded", () => {
  const result = judgeDuel(
    (index) => (index < 19 ? "void" : false),
    (index) => index === 19,
  );
  expect(result.scores.challenger[dealtUnits[0].task]).toBeNull();
  expect(result.scores.challenger.average).toBeCloseTo(1 / 15, 12);
  expect(countOutcomes(result.units)).toEqual({ wins: 1, losses: 0, ties: 140, void: 19 });
});

test("a duel with no counted units does not dethrone the king", () => {
  expect(
    judgeDuel(
      () => "void",
      () => true,
      { max_void: 1 },
    ),
  ).toMatchObject({ dethroned: false, verdict: { reason: "unscored" } });
});

test("under confirm, an inconclusive lead requires another round and a decisive one does not", () => {
  const confirmTerms = { rule: "confirm" };
  expect(
    judgeDuel(
      (index) => index < 20,
      (index) => index >= 15 && index < 40,
      confirmTerms,
    ),
  ).toMatchObject({ status: "unsettled", dethroned: false, verdict: { reason: "unconfirmed" } });
  expect(
    judgeDuel(
      () => false,
      (index) => index < 80,
      confirmTerms,
    ),
  ).toMatchObject({ status: "settled", dethroned: true });
  expect(
    judgeDuel(
      (index) => index < 80,
      () => false,
      confirmTerms,
    ),
  ).toMatchObject({ status: "settled", dethroned: false });
});

test("with equal weights the interval is Student's", () => {
  const { mean, standardError, interval } = estimateWeightedMean([2, 4, 4, 4, 5, 5, 7, 9], Array(8).fill(3));
  expect([mean, standardError, interval[1]]).toEqual([
    5,
    expect.closeTo(0.755929, 6),
    expect.closeTo(5 + 2.364624 * 0.755929, 3),
  ]);
  expect(estimateWeightedMean([1], [1]).interval).toBeNull();
});

test("the sign test is exact, and does not underflow in long duels", () => {
  expect(computeSignTestPValue(8, 2)).toBeCloseTo(56 / 1024, 12);
  expect(computeSignTestPValue(0, 0)).toBe(1);
  expect(computeSignTestPValue(1000, 1000)).toBeCloseTo(0.50892, 5);
});
