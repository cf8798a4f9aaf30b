// The worker-thread job handler for `policy eval`.
import { isVoid } from "../../ladder/competition.ts";
import { playExpert, replayPolicy, stillPolicy } from "../../tabletop/index.ts";
import type { Handler } from "../../work/work.ts";
import { loadFilePolicy } from "./network-cache.ts";
import type { DealtUnit } from "./rules.ts";
import type { VectorSettings } from "./settings.ts";
import { getTrial, playWithinBudgets, prepareTabletopUnit } from "./tabletop.ts";

export type Player = "expert" | "replay" | "still" | { weights: string };

export interface EvaluationJob {
  unit: DealtUnit;
  player: Player;
  settings: VectorSettings;
  wrongDemo: boolean;
}

const BUILT_IN_POLICIES = { replay: replayPolicy, still: stillPolicy };

/** The handler returns whether the player succeeded, or null for a void unit. */
export function createHandler(): Handler {
  return async (input) => {
    const { unit: dealtUnit, player, settings, wrongDemo } = input as EvaluationJob;
    const prepared = await prepareTabletopUnit(dealtUnit, settings, wrongDemo);
    if ("void" in prepared) return null;
    const { unit, demonstration: prompt } = prepared;
    if (player === "expert") {
      return (await playExpert({ trial: getTrial(unit, settings), wrongGoal: wrongDemo })).ending === "success";
    }
    const policy = typeof player === "string" ? BUILT_IN_POLICIES[player] : await loadFilePolicy(player.weights);
    const episode = await playWithinBudgets({ unit, settings, prompt, policy });
    return isVoid(episode) ? null : episode.ending === "success";
  };
}
