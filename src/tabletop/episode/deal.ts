import { computeSha256 } from "../../base/hash.ts";
import { Random } from "../random.ts";
import {
  ACTION_SIZE,
  type Demonstration,
  type Frame,
  type Level,
  MAX_EXPERT_STEPS,
  type Scene,
  STEP_LIMIT_RATIO,
  type TaskName,
  type Trial,
} from "../types.ts";
import { createActionChunk } from "./actions.ts";
import { encodeDemonstration } from "./demonstration.ts";
import { getGoals, openEpisode } from "./episode.ts";
import { drawWrongGoal, playExpert } from "./play.ts";

export interface UnitCandidates {
  task: TaskName;
  level: Level;
  /** The first seed in each list that the expert solves is used. */
  sceneSeeds: readonly number[];
  demoSeeds: readonly number[];
  /** Demonstrate a goal other than the one that is scored. */
  wrongDemo?: boolean;
}

export interface SolvedUnit {
  trial: Trial;
  demoSeed: number;
  demonstration: Uint8Array;
  demonstrationSha256: string;
  /** The expert's trace in the demonstration scene, from which the clip is rendered. */
  demoTrace: Uint8Array;
}

/** Derives the goal from `firstDemoSeed`, so that it is independent of the scored scene. */
export function drawGoal(task: TaskName, firstDemoSeed: number): number {
  return new Random(firstDemoSeed, "goal").nextInt(getGoals(task).length);
}

/** Void reasons are published in unit records, and `verify` matches their "the expert" prefix. */
export async function dealUnit(candidates: UnitCandidates): Promise<SolvedUnit | { void: string }> {
  const { task, level, sceneSeeds, demoSeeds, wrongDemo } = candidates;
  const goal = drawGoal(task, demoSeeds[0] ?? 0);
  const trial = await findFirstSolved(sceneSeeds, (seed) => createTrialIfSolvable({ task, level, seed, goal }));
  if (!trial) return { void: `the expert solved none of ${sceneSeeds.length} scene seeds` };
  const demoGoal = wrongDemo ? drawWrongGoal(trial) : goal;
  const eligibleDemoSeeds = demoSeeds.filter((seed) => seed !== trial.seed);
  const recording = await findFirstSolved(eligibleDemoSeeds, (seed) =>
    recordExpertEpisode({ task, level, seed, goal: demoGoal }),
  );
  if (!recording) return { void: `the expert solved none of ${eligibleDemoSeeds.length} demonstration seeds` };
  const demonstration = encodeDemonstration(recording.demonstration);
  return {
    trial,
    demoSeed: recording.seed,
    demonstration,
    demonstrationSha256: computeSha256(demonstration),
    demoTrace: recording.trace,
  };
}

/** Returns `scene` with its step limit, or undefined if the expert fails. */
export async function createTrialIfSolvable(scene: Scene): Promise<Trial | undefined> {
  const { ending, steps } = await playExpert({ trial: { ...scene, stepLimit: MAX_EXPERT_STEPS } });
  return ending === "success" ? { ...scene, stepLimit: STEP_LIMIT_RATIO * steps } : undefined;
}

/** Returns the expert's demonstration of `scene`, or undefined if the expert fails. */
export async function recordDemonstration(scene: Scene): Promise<Demonstration | undefined> {
  return (await recordExpertEpisode(scene))?.demonstration;
}

async function recordExpertEpisode(scene: Scene) {
  using episode = await openEpisode({ ...scene, stepLimit: MAX_EXPERT_STEPS });
  const frames: Frame[] = [];
  const actions: number[] = [];
  for (;;) {
    const { cloud, poses, joints } = episode.observe();
    frames.push({ cloud, poses, joints });
    if (episode.outcome) break;
    const chunk = createActionChunk(episode.getExpertCommands());
    actions.push(...chunk);
    episode.act(chunk);
  }
  const { ending, steps, trace } = episode.finish();
  if (ending !== "success") return undefined;
  const demonstration: Demonstration = { frames, actions: Float32Array.from(actions.slice(0, steps * ACTION_SIZE)) };
  return { seed: scene.seed, demonstration, trace };
}

async function findFirstSolved<Solution>(
  seeds: readonly number[],
  solve: (seed: number) => Promise<Solution | undefined>,
) {
  for (const seed of seeds) {
    const solution = await solve(seed);
    if (solution) return solution;
  }
  return undefined;
}
