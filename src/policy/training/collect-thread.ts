// The entry point of `CollectorPool`'s worker threads.
import type { Level, TaskName } from "../../tabletop/types.ts";
import type { Handler } from "../../work/work.ts";
import { loadNetwork } from "../policy.ts";
import { collectRollouts, type RolloutResult } from "./rollouts.ts";

export interface RolloutJob {
  groups: { task: TaskName; level: Level; seed: number }[];
  /** The learner's weights. If undefined, only the expert acts and libtorch is not loaded. */
  weights?: Uint8Array | undefined;
}

export function createHandler(): Handler {
  return async (input, { signal }): Promise<RolloutResult[]> => {
    const { groups, weights } = input as RolloutJob;
    using learner = weights && loadNetwork(weights);
    const results: RolloutResult[] = [];
    for (const group of groups) {
      // Yields to the event loop, so that an abort message can be delivered.
      await new Promise(setImmediate);
      signal.throwIfAborted();
      results.push(await collectRollouts({ ...group, learner }));
    }
    return results;
  };
}
