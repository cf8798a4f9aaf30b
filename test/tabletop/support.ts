import {
  ACTION_SIZE,
  createActionChunk,
  createTrialIfSolvable,
  dealUnit,
  decodeDemonstration,
  openEpisode,
} from "../../src/tabletop/index.ts";

export async function dealTestUnit(task, { level = 1, seed = 11, ...overrides } = {}) {
  const unit = await dealUnit({ task, level, sceneSeeds: [seed], demoSeeds: [seed + 1000], ...overrides });
  return { ...unit, bytes: unit.demonstration, demonstration: decodeDemonstration(unit.demonstration) };
}

/** Defaults to a high `stepLimit`, so that failures come from the success predicate and not from the limit. */
export function openTestEpisode(task, { seed = 11, goal = 0, level = 1, stepLimit = 100 } = {}) {
  return openEpisode({ task, level, seed, goal, stepLimit });
}

/** Executes the commands from `computeCommands` until termination, and returns the termination reason. */
export function playToEnd(episode, computeCommands) {
  while (!episode.outcome) episode.act(createActionChunk(computeCommands(episode.world)));
  return episode.outcome.ending;
}

export const createTestTrial = (task, seed = 11) => createTrialIfSolvable({ task, level: 1, seed, goal: 0 });

/** A chunk that repeats the `left` and `right` poses for `stepCount` steps. */
export const createRepeatedChunk = (left, right, stepCount = 4) =>
  Float32Array.from({ length: stepCount * ACTION_SIZE }, (_, index) => [...left, ...right][index % ACTION_SIZE]);
