// Scores one policy on a seeded deal, independently of any ladder.
import pMap from "p-map";
import { computeSha256 } from "../../base/hash.ts";
import { resolveModuleUrl } from "../../base/paths.ts";
import { estimateWeightedMean } from "../../ladder/statistics.ts";
import { openThreadPool } from "../../work/threads.ts";
import type { JobControl } from "../../work/work.ts";
import { resolveValidWeights } from "./admission.ts";
import type { EvaluationJob, Player } from "./evaluator.ts";
import { computeTaskWeights, vectorRules } from "./rules.ts";
import type { VectorSettings } from "./settings.ts";

export interface Evaluation {
  /** The mean of the per-task success rates, or null if every unit was void. */
  score: number | null;
  /** The 95% confidence interval of `score`. */
  interval: [number, number] | null;
  tasks: Record<string, number | null>;
  void: number;
  units: number;
}

export interface EvaluateOptions extends JobControl {
  player: Player;
  settings: VectorSettings;
  seed: number;
  wrongDemo?: boolean | undefined;
}

/** Resolves `name` to a built-in policy or a directory of valid weights. `./expert` is treated as a directory. */
export async function resolvePlayer(name: string): Promise<Player> {
  if (name === "expert" || name === "replay" || name === "still") return name;
  return { weights: await resolveValidWeights(name) };
}

export async function evaluatePlayer(options: EvaluateOptions): Promise<Evaluation> {
  const { player, settings, seed, wrongDemo = false, signal, onProgress } = options;
  const dealtUnits = vectorRules.deal({ duelId: computeSha256(`eval|${seed}`), entropy: null, round: 0 }, settings);
  await using threadPool = openThreadPool({ url: resolveModuleUrl("./evaluator", import.meta.url).href, options: {} });
  let completedCount = 0;
  const playUnit = async (unit: (typeof dealtUnits)[number]) => {
    const input: EvaluationJob = { unit, player, settings, wrongDemo };
    const success = await threadPool.run({ input, needs: [], isExclusive: false }, { signal, onProgress });
    onProgress({ stage: "evaluating", done: ++completedCount, total: dealtUnits.length });
    return success === null ? [] : [{ ...unit, success: Number(success) }];
  };
  const scoredUnits = (await pMap(dealtUnits, playUnit, { concurrency: threadPool.slots })).flat();
  const estimateSuccessRate = (units: typeof scoredUnits) =>
    units.length
      ? estimateWeightedMean(
          units.map(({ success }) => success),
          computeTaskWeights(units),
        )
      : undefined;
  const getTaskSuccessRate = (task: string) =>
    estimateSuccessRate(scoredUnits.filter((unit) => unit.task === task))?.mean ?? null;
  const overall = estimateSuccessRate(scoredUnits);
  return {
    score: overall?.mean ?? null,
    interval: overall?.interval ? [Math.max(overall.interval[0], 0), Math.min(overall.interval[1], 1)] : null,
    tasks: Object.fromEntries(settings.tasks.map((task) => [task, getTaskSuccessRate(task)])),
    void: (dealtUnits.length - scoredUnits.length) / dealtUnits.length,
    units: dealtUnits.length,
  };
}
