import * as fc from "fast-check";
import { expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { parseInput } from "../../src/base/schema.ts";
import { vectorRules } from "../../src/competitions/vector/rules.ts";
import { computeScores } from "../../src/ladder/verdict.ts";
import { MIN_EVALUATION_SEED } from "../../src/tabletop/types.ts";
import { dealTestUnits } from "./support.ts";

const parseSettings = (settings) => parseInput(vectorRules.settings, settings, "[vector]");

test("the deal matches Attune's for the same seed", () => {
  const duelId = "e31c33d556a4a6a21b4d1329b03485b03fbe09e41636ce7b30a5d425fe42b963";
  const entropy = { block: 1000, hash: `0x${"ab".repeat(32)}` };
  const units = vectorRules.deal({ duelId, entropy, round: 0 }, parseSettings({ benchmark: "robotwin" }));
  const getFirstSeeds = (index) => [
    units.at(index).unit_id,
    units.at(index).scene_seeds[0],
    units.at(index).demo_seeds[0],
  ];
  expect([0, 1, -1].map(getFirstSeeds)).toEqual([
    ["beat_block_hammer-00", 729755390, 752452531],
    ["beat_block_hammer-01", 485429021, 1332801073],
    ["place_shoe-09", 551757135, 1411289647],
  ]);
  expect(computeSha256(JSON.stringify(units, ["demo_seeds", "scene_seeds", "task", "unit_id"]))).toBe(
    "8f39f5d6bc22fbd2d2130a4cf4a9007f523c487b1ed3433968f15347a4bc944c",
  );
});

test("consecutive rounds concatenate to one longer deal", async () => {
  const property = fc.property(
    fc.integer({ min: 1, max: 4 }),
    fc.integer({ min: 2, max: 4 }),
    (runCount, roundCount) => {
      const createSettings = (runs_per_task) => parseSettings({ tasks: ["push_puck"], runs_per_task });
      const dealtUnits = Array.from({ length: roundCount }, (_, round) =>
        dealTestUnits(createSettings(runCount), round),
      ).flat();
      expect(dealtUnits).toEqual(dealTestUnits(createSettings(runCount * roundCount)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 10 });
});

test("the 160 units have distinct scene seeds, all outside the training range", () => {
  const units = dealTestUnits(parseSettings({}));
  expect(new Set(units.map((unit) => unit.scene_seeds[0])).size).toBe(160);
  expect(Math.min(...units.flatMap((unit) => [...unit.scene_seeds, ...unit.demo_seeds]))).toBeGreaterThanOrEqual(
    MIN_EVALUATION_SEED,
  );
});

test("a published unit must use its own dealt seeds", () => {
  const [dealtUnit, otherUnit] = dealTestUnits(parseSettings({}));
  const unit = {
    unit_id: dealtUnit.unit_id,
    task: dealtUnit.task,
    scene_seed: dealtUnit.scene_seeds[19],
    demo_seed: dealtUnit.demo_seeds[0],
  };
  expect(vectorRules.matches(dealtUnit, unit)).toBe(true);
  for (const change of [
    { scene_seed: otherUnit.scene_seeds[0] },
    { demo_seed: unit.scene_seed },
    { task: "fill_pan" },
  ]) {
    expect(vectorRules.matches(dealtUnit, { ...unit, ...change })).toBe(false);
  }
});

test("the score is the mean of the tasks' rates", () => {
  const createUnit = (task, king_success) => ({ task, king_success, void: king_success === null });
  const units = [
    createUnit("a", true),
    createUnit("a", null),
    createUnit("b", true),
    createUnit("b", false),
    createUnit("b", false),
    createUnit("b", false),
  ];
  expect(computeScores(vectorRules, [...units, createUnit("c", null)], "king")).toEqual({
    a: 1,
    b: 0.25,
    c: null,
    average: 0.625,
  });
});

test.each(["tabletop", "robotwin"])("%s's settings survive a JSON round trip", (benchmark) => {
  const settings = parseSettings({ benchmark });
  expect(settings.tasks).toHaveLength(16);
  expect(parseSettings(JSON.parse(JSON.stringify(settings)))).toEqual(settings);
});

test.each([
  [{ tasks: ["place_shoe"] }, 'no task "place_shoe"'],
  [{ benchmark: "robotwin", tasks: Array.from({ length: 257 }, (_, index) => `task${index}`) }, "256"],
  [{ tasks: ["push_puck", "push_puck"] }, "contains a duplicate task"],
  [{ benchmark: "robotwin", tasks: ["average"] }, "invalid task name"],
  [{ architecture: "vector_v1.1" }, "supports only tabletop_v1"],
  [{ level: 5 }, "level"],
  [{ budgets: { acts: 1 } }, 'did you mean "budgets.act"'],
])("refuses the settings %j", (settings, message) => {
  expect(() => parseSettings(settings)).toThrow(message);
});
