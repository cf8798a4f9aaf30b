import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { planBothHome } from "../../src/tabletop/expert/bimanual.ts";
import { ACTION_SIZE, dealUnit, decodeTrace, encodeDemonstration, playExpert } from "../../src/tabletop/index.ts";
import { TASKS } from "../../src/tabletop/tasks/index.ts";
import { dealTestUnit } from "./support.ts";

/** Makes the press_button expert fail in scenes where the red button has x > 0. */
function mockFailingExpert() {
  const { computeExpertCommands } = TASKS.press_button;
  TASKS.press_button.computeExpertCommands = (world, goal) =>
    world.findObject("button", "red").position[0] > 0 ? planBothHome(world) : computeExpertCommands(world, goal);
  onTestFinished(() => {
    TASKS.press_button.computeExpertCommands = computeExpertCommands;
  });
}

test("a unit's demonstration has the same goal, a different seed and a matching digest", async () => {
  const { trial, bytes, demonstration, demonstrationSha256, demoTrace, demoSeed } = await dealTestUnit("stack_blocks");
  const decodedTrace = decodeTrace(demoTrace);
  expect(decodedTrace.trial).toMatchObject({ task: trial.task, goal: trial.goal, seed: demoSeed });
  expect(demoSeed).not.toBe(trial.seed);
  expect(demonstrationSha256).toBe(computeSha256(bytes));
  expect(computeSha256(encodeDemonstration(demonstration))).toBe(demonstrationSha256);
  expect(demonstration.actions.length).toBe(decodedTrace.outcome.steps * ACTION_SIZE);
  expect(demonstration.frames.length).toBe(Math.ceil(decodedTrace.outcome.steps / 4) + 1);
  expect(Buffer.from(bytes).toString("latin1")).not.toMatch(/stack|seed|goal/);
  expect(trial.stepLimit).toBe(2 * (await playExpert({ trial })).steps);
});

test("wrongDemo changes the demonstration's goal and not the trial", async () => {
  const [correct, wrong] = [
    await dealTestUnit("press_button"),
    await dealTestUnit("press_button", { wrongDemo: true }),
  ];
  expect(wrong.trial).toEqual(correct.trial);
  expect(decodeTrace(wrong.demoTrace).trial.goal).not.toBe(correct.trial.goal);
});

test("the goal is independent of the scene seed, and distinct seeds produce distinct scenes", async () => {
  const units = [];
  for (let seed = 0; seed < 10; seed++) units.push(await dealTestUnit("press_button", { seed, demoSeeds: [77] }));
  expect(new Set(units.map(({ trial }) => trial.goal)).size).toBe(1);
  const firstChunks = [];
  for (const unit of units) firstChunks.push(String(decodeTrace((await playExpert(unit)).trace).entries[0].chunk));
  expect(new Set(firstChunks).size).toBe(10);
});

test("the first seed that the expert solves is used, and a list with none voids the unit", async () => {
  mockFailingExpert();
  const dealFromSeeds = (sceneSeeds, demoSeeds) => dealUnit({ task: "press_button", level: 1, sceneSeeds, demoSeeds });
  const [solvedSeeds, unsolvedSeeds] = [[], []];
  for (let seed = 0; solvedSeeds.length < 3 || unsolvedSeeds.length < 2; seed++)
    ((await dealFromSeeds([seed], [])).void.includes("scene") ? unsolvedSeeds : solvedSeeds).push(seed);
  expect(
    await dealFromSeeds(
      [unsolvedSeeds[0], solvedSeeds[0], solvedSeeds[1]],
      [unsolvedSeeds[1], solvedSeeds[0], solvedSeeds[2]],
    ),
  ).toMatchObject({
    trial: { seed: solvedSeeds[0] },
    demoSeed: solvedSeeds[2],
  });
  expect(await dealFromSeeds(unsolvedSeeds.slice(0, 2), solvedSeeds)).toEqual({
    void: "the expert solved none of 2 scene seeds",
  });
  expect(await dealFromSeeds(solvedSeeds, unsolvedSeeds.slice(0, 2))).toEqual({
    void: "the expert solved none of 2 demonstration seeds",
  });
});

test("dealing is deterministic across processes and task order", async () => {
  const tasks = ["drop_ball", "open_drawer", "fill_pan"];
  const expected = {};
  for (const task of tasks) {
    const { demonstrationSha256, demoTrace } = await dealTestUnit(task, { level: 4 });
    expected[task] = [demonstrationSha256, [...demoTrace]];
  }
  const program = `
    import { dealTestUnit } from ${JSON.stringify(new URL("support.ts", import.meta.url))};
    const actual = {};
    for (const task of ${JSON.stringify(tasks.toReversed())}) {
      const { demonstrationSha256, demoTrace } = await dealTestUnit(task, { level: 4 });
      actual[task] = [demonstrationSha256, [...demoTrace]];
    }
    console.log(JSON.stringify(actual));`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  expect(JSON.parse(stdout)).toEqual(expected);
});
