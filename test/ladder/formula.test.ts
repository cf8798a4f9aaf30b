import * as fc from "fast-check";
import { expect, test } from "vitest";
import { babylmRules } from "../../src/competitions/babylm/rules.ts";
import { sealUnits } from "../../src/ladder/decision/sealed-units.ts";
import { computeSummaryCapacityBits } from "../../src/ladder/decision/summary.ts";
import { MAX_ROUNDS } from "../../src/ladder/sequential-test.ts";
import { rulebookSchema, termsSchema } from "../../src/ladder/terms.ts";
import { countOutcomes, createUnitRecord, isSealed } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";
import { toyRules } from "../support/toy.ts";

const seed = { duelId: "0".repeat(64), entropy: null };
const defaultTerms = termsSchema.parse({});
const { formula: _, ...formula1Terms } = defaultTerms;

/** Plays rounds until `judge` settles. `playUnit` returns both sides' outcomes. */
function playRounds({ rules, settings, terms = defaultTerms, kind = "duel", playUnit }) {
  const rulebook = rulebookSchema.parse({ ...terms, competition: rules.name, settings });
  const input = { rules, rulebook, kind, seed, units: [] };
  for (let round = 0; ; round++) {
    for (const unit of rules.deal({ ...seed, round }, settings))
      input.units.push(createUnitRecord(rules, { round, dealtUnit: unit, preparedUnit: unit, ...playUnit(unit) }));
    const judgement = judge(input);
    if (judgement.status !== "unsettled") return { input, judgement };
  }
}

const playToyDuel = (kingSkill, challengerSkill, terms = defaultTerms) =>
  playRounds({
    rules: toyRules,
    settings: { units: 20 },
    terms,
    playUnit: ({ roll }) => ({ king: { success: roll < kingSkill }, challenger: { success: roll < challengerSkill } }),
  }).judgement;

/** Each document has `bytes`, the king's `bits`, the bits that the challenger saves, and optionally `isVoid`. */
function playDocuments(documents, { terms = defaultTerms, kind = "duel", documentsPerDuel = 160 } = {}) {
  const pool = documents.map(({ bytes }, index) => ({
    id: `${index}`,
    genre: `genre-${index % 2}`,
    bytes,
    sha256: "",
  }));
  const playUnit = (unit) => {
    const { bits, savedBits, isVoid } = documents[unit.unit_id];
    const king = isVoid ? { void: "timeout" } : { bits, error: null };
    return { king, challenger: kind === "duel" ? { bits: bits - savedBits, error: null } : undefined };
  };
  return playRounds({
    rules: babylmRules,
    settings: { pool, documents_per_duel: documentsPerDuel },
    terms,
    kind,
    playUnit,
  });
}

const noisyDocuments = Array.from({ length: 10 }, (_, index) => ({
  bytes: 1000,
  bits: 2000,
  savedBits: index % 2 ? 60 : -40,
}));

test("new terms default to confirm and formula 2, and parsing published rules adds no formula", () => {
  expect(defaultTerms).toMatchObject({ rule: "confirm", formula: 2, margin: 3 });
  expect(termsSchema.parse({ rule: "margin" })).toMatchObject({ rule: "margin", formula: 2 });
  for (const terms of [formula1Terms, defaultTerms]) {
    const rulebook = { ...terms, competition: "toy", settings: {} };
    expect(JSON.stringify(rulebookSchema.parse(rulebook))).toBe(JSON.stringify(rulebook));
  }
  expect(rulebookSchema.safeParse({ formula: 3, competition: "toy", settings: {} }).success).toBe(false);
});

test("an exhausted pool is decided by the margin under formula 1 only", () => {
  expect(playDocuments(noisyDocuments, { terms: formula1Terms }).judgement.dethroned).toBe(true);
  expect(playDocuments(noisyDocuments).judgement).toMatchObject({
    dethroned: false,
    verdict: { reason: "unconfirmed" },
  });
});

test("formula 1 keeps its boundary", () => {
  // Two wins in each 20 units add 0.06 × (2 − 0.6) / 0.1 = 0.84 a round; four add 1.02, which reaches 4.2 in round 5.
  expect(playToyDuel(0.5, 0.7, formula1Terms)).toMatchObject({ dethroned: true, verdict: { rounds: 5 } });
});

test.each([
  [0.3, 0.8, true, 1],
  [0.5, 0.7, true, 3],
  [0.5, 0.6, true, 6],
  [0.5, 0.5, false, 1],
  [0.8, 0.3, false, 1],
])(
  "in the toy competition, king %d against %d gives dethroned = %s in %i rounds",
  (king, challenger, dethroned, rounds) => {
    expect(playToyDuel(king, challenger)).toMatchObject({ dethroned, verdict: { rounds } });
  },
);

test("sealed units give the decision of their originals, at any margin", async () => {
  const document = fc.record({
    bytes: fc.integer({ min: 500, max: 2000 }),
    bits: fc.integer({ min: 1000, max: 4000 }),
    savedBits: fc.integer({ min: -30, max: 30 }),
    isVoid: fc.nat(20).map((value) => value === 7),
  });
  const scenario = fc.record({
    documents: fc.array(document, { minLength: 1, maxLength: 60, size: "max" }),
    extraSavedBits: fc.nat(60),
    rule: fc.constantFrom("margin", "confirm"),
    kind: fc.constantFrom("duel", "duel", "genesis"),
    otherMargin: fc.double({ min: 0, max: 20, noNaN: true }),
  });
  const reasons = new Set();
  const property = fc.property(scenario, ({ documents, extraSavedBits, rule, kind, otherMargin }) => {
    const { input } = playDocuments(
      documents.map((original) => ({ ...original, savedBits: original.savedBits + extraSavedBits })),
      { terms: { ...defaultTerms, rule }, kind, documentsPerDuel: 20 },
    );
    const units = JSON.parse(JSON.stringify(sealUnits(input)));
    expect([isSealed(input.units), isSealed(units)]).toEqual([false, true]);
    expect(countOutcomes(units)).toEqual(countOutcomes(input.units));
    for (const unit of units) expect(unit).toMatchObject({ king_bits: null, challenger_bits: null, outcome: "tie" });
    for (const margin of [3, otherMargin]) {
      const rulebook = { ...input.rulebook, margin };
      const { status, dethroned, verdict, scores } = judge({ ...input, rulebook });
      const sealedJudgement = judge({ ...input, rulebook, units });
      const { reason, rounds, sign_test_p } = verdict;
      expect(sealedJudgement).toMatchObject({ status, dethroned, verdict: { reason, rounds, sign_test_p } });
      expect(Math.abs(sealedJudgement.verdict.delta_points - verdict.delta_points)).toBeLessThanOrEqual(0.001);
      expect(Math.abs(sealedJudgement.scores.king.average - scores.king.average)).toBeLessThanOrEqual(0.00001);
      expect(Object.keys(sealedJudgement.scores.king)).toEqual(["average"]);
      reasons.add(reason);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  expect([...reasons]).toEqual(expect.arrayContaining(["margin-met", "short-of-margin", "unconfirmed", "genesis"]));
});

test("sealed units are refused if they are incomplete, mixed, inconsistent or under formula 1", () => {
  const { input } = playDocuments(noisyDocuments);
  const units = sealUnits(input);
  expect(() => judge({ ...input, units: units.slice(0, -1) })).toThrow("no valid `summary`");
  expect(() => judge({ ...input, units: units.with(0, input.units[0]) })).toThrow("mixes sealed and unsealed");
  expect(() => judge({ ...input, units: units.slice(1) })).toThrow("inconsistent with a duel of 9 counted units");
  const rulebook = { ...input.rulebook, formula: undefined };
  expect(() => judge({ ...input, rulebook, units })).toThrow("no `formula` key");
  expect(() => sealUnits({ ...input, rulebook })).toThrow("no `formula` key");
});

test("the summary of the longest default babylm duel has a capacity under 21 bytes", () => {
  const unit = { bytes: 1 };
  const meritRange = babylmRules.merit(unit, { bits: 0 }) - babylmRules.merit(unit, babylmRules.failed(unit, ""));
  const capacityBits = computeSummaryCapacityBits({
    maxUnitCount: 160 * MAX_ROUNDS,
    meritRange,
    maxRoundCount: MAX_ROUNDS,
  });
  expect(Math.ceil(capacityBits)).toBe(162);
});
