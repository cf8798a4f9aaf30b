import type { Outcome, Rules, Unit } from "../../ladder/competition.ts";
import { createDrawStream, type DealSeed } from "../../ladder/draws.ts";
import { MIN_EVALUATION_SEED } from "../../tabletop/types.ts";
import { type VectorSettings, vectorSettingsSchema } from "./settings.ts";

/** Each list contains candidate seeds; the first that the expert solves is used. */
export interface DealtUnit extends Unit {
  scene_seeds: number[];
  demo_seeds: number[];
}

export interface PreparedUnit extends Unit {
  scene_seed: number;
  demo_seed: number;
  /** Digest of the demonstration that both sides receive. */
  prompt_sha256: string;
  demo_video: string | null;
}

export interface VectorOutcome extends Outcome {
  success: boolean;
  steps: number | null;
  trace: string | null;
  video: string | null;
}

const SEED_COUNT = 2_145_483_647;
const CANDIDATE_SEED_COUNT = 20;

export const vectorRules: Rules<VectorSettings, DealtUnit, PreparedUnit, VectorOutcome> = {
  name: "vector",
  settings: vectorSettingsSchema,
  deal: (seed, { tasks, runs_per_task }) => tasks.flatMap((task) => dealTask(seed, task, runs_per_task)),
  matches: (dealtUnit, unit) =>
    unit.unit_id === dealtUnit.unit_id &&
    unit.task === dealtUnit.task &&
    dealtUnit.scene_seeds.includes(unit.scene_seed) &&
    dealtUnit.demo_seeds.includes(unit.demo_seed),
  failed: (_unit, error) => ({ success: false, steps: null, trace: null, video: null, error }),
  merit: (_unit, outcome) => (outcome.success === true ? 1 : 0),
  weights: computeTaskWeights,
};

/** Gives each task a total weight of 1 regardless of its void count, so the score is the mean of the task rates. */
export function computeTaskWeights(units: Unit[]): number[] {
  const unitsByTask = Map.groupBy(units, (unit) => unit.task);
  return units.map((unit) => 1 / unitsByTask.get(unit.task)!.length);
}

/** Each round continues the task's draw stream and run indices from the previous round. */
function dealTask(seed: DealSeed, task: string, runCount: number): DealtUnit[] {
  const draw = createDrawStream("vector/units/3", seed, task);
  const unitsThroughRound = Array.from({ length: (seed.round + 1) * runCount }, (_, runIndex) => {
    const uniqueSeeds = new Set<number>();
    while (uniqueSeeds.size < 2 * CANDIDATE_SEED_COUNT) uniqueSeeds.add(MIN_EVALUATION_SEED + draw(SEED_COUNT));
    const seeds = [...uniqueSeeds];
    const unit_id = `${task}-${String(runIndex).padStart(2, "0")}`;
    return {
      unit_id,
      task,
      scene_seeds: seeds.slice(0, CANDIDATE_SEED_COUNT),
      demo_seeds: seeds.slice(CANDIDATE_SEED_COUNT),
    };
  });
  return unitsThroughRound.slice(-runCount);
}
