import * as fc from "fast-check";
import { expect, test } from "vitest";
import { dealDocuments } from "../../src/competitions/babylm/deal.ts";
import { createScoredOutcome, babylmRules as rules } from "../../src/competitions/babylm/rules.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { createUnitRecord } from "../../src/ladder/units.ts";
import { judge } from "../../src/ladder/verdict.ts";

const createPool = (sizes) =>
  sizes.flatMap((size, genre) =>
    Array.from({ length: size }, (_, index) => ({
      id: `${genre}-${index}`,
      genre: `g${genre}`,
      bytes: 1000 * (genre + 1),
      sha256: "",
    })),
  );
const createSeed = (duelId, round = 0) => ({ duelId, entropy: null, round });

test("a deal is 160 documents, or all, in the pool's genre proportions, and rounds never repeat one", async () => {
  const property = fc.property(
    fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1, maxLength: 8 }),
    fc.string(),
    (sizes, duelId) => {
      const pool = createPool(sizes);
      const documents = dealDocuments(pool, 160, createSeed(duelId));
      expect(documents).toHaveLength(Math.min(160, pool.length));
      for (const [genre, size] of sizes.entries()) {
        expect(
          Math.abs(
            documents.filter((document) => document.genre === `g${genre}`).length -
              (size * documents.length) / pool.length,
          ),
        ).toBeLessThan(1);
      }
      expect(dealDocuments(pool.toReversed(), 160, createSeed(duelId))).toEqual(documents);
      const rounds = Array.from({ length: 11 }, (_, round) => dealDocuments(pool, 160, createSeed(duelId, round)));
      expect(
        rounds
          .flat()
          .map(({ id }) => id)
          .sort(),
      ).toEqual(pool.map(({ id }) => id).sort());
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 25 });
});

test("a different duelId yields different documents", () => {
  const pool = createPool([300, 251]);
  expect(dealDocuments(pool, 160, createSeed("a"))).not.toEqual(dealDocuments(pool, 160, createSeed("b")));
});

function judgeDuel(pool, kingBpb, challengerBpb, terms = {}) {
  const rulebook = { ...termsSchema.parse({ rule: "margin", ...terms }), settings: { pool, documents_per_duel: 160 } };
  const createOutcome = (unit, bpb) =>
    bpb === null ? rules.failed(unit, "forfeit") : createScoredOutcome(unit, bpb(unit) * unit.bytes * Math.LN2);
  const units = rules.deal(createSeed("a"), rulebook.settings).map((unit) =>
    createUnitRecord(rules, {
      round: 0,
      dealtUnit: unit,
      preparedUnit: unit,
      king: createOutcome(unit, kingBpb),
      challenger: createOutcome(unit, challengerBpb),
    }),
  );
  return judge({ rules, rulebook, kind: "duel", seed: createSeed("a"), units });
}

test("points follow from total bits over total bytes, unclamped, and a failed document costs 8 bits a byte", () => {
  const { scores } = judgeDuel(createPool([1, 1]), null, (unit) => (unit.task === "g0" ? 1.3 : 1));
  expect(100 * scores.challenger.average).toBeCloseTo((100 * (1.461 - 1.1)) / 0.211, 9);
  expect(100 * scores.king.average).toBeCloseTo((100 * (1.461 - 8)) / 0.211, 9);
});

test("the 3-point margin equals 0.00633 bits per byte", () => {
  expect(
    judgeDuel(
      createPool([5]),
      () => 1.5,
      () => 1.494,
    ).dethroned,
  ).toBe(false);
  expect(
    judgeDuel(
      createPool([5]),
      () => 1.5,
      () => 1.493,
    ).dethroned,
  ).toBe(true);
});

test("under confirm, one round settles a duel with a large lead or an exhausted pool", () => {
  const settled = { status: "settled", dethroned: true };
  expect(judgeDuel(createPool([551]), null, () => 1.5, { rule: "confirm" })).toMatchObject(settled);
  expect(
    judgeDuel(
      createPool([10]),
      () => 1.5,
      () => 1.493,
      { rule: "confirm" },
    ),
  ).toMatchObject(settled);
  expect(
    judgeDuel(
      createPool([551]),
      () => 1.5,
      (unit) => 1.493 + (Number(unit.unit_id.at(-1)) % 2 ? 0.05 : -0.05),
      { rule: "confirm" },
    ).status,
  ).toBe("unsettled");
});

test("rounds and caps the published loss, so that it cannot encode held-out text", () => {
  expect(createScoredOutcome({ bytes: 100 }, 123.456789 * Math.LN2).bits).toBe(123);
  expect(createScoredOutcome({ bytes: 100 }, 7.2e28).bits).toBe(800);
});
