import { EntrantFault } from "../../base/faults.ts";
import { Random } from "../random.ts";
import {
  ACTION_SIZE,
  type Demonstration,
  EXPERT_CHUNK_STEPS,
  type Outcome,
  type Policy,
  type Scene,
  type Trial,
} from "../types.ts";
import { createActionChunk } from "./actions.ts";
import { getGoals, openEpisode } from "./episode.ts";

export interface EpisodeResult extends Outcome {
  trace: Uint8Array;
}

/** An `EntrantFault` thrown by the policy fails the trial. Any other error is rethrown. */
export async function playPolicy(options: {
  trial: Trial;
  demonstration: Demonstration;
  policy: Policy;
}): Promise<EpisodeResult> {
  using episode = await openEpisode(options.trial);
  try {
    const act = options.policy(options.demonstration);
    while (!episode.outcome) episode.act(act(episode.observe()));
  } catch (error) {
    if (!(error instanceof EntrantFault)) throw error;
    episode.fail(error.message);
  }
  return episode.finish();
}

/** With `wrongGoal`, the expert plans for a different goal, while success is still tested against `trial.goal`. */
export async function playExpert({
  trial,
  wrongGoal = false,
}: {
  trial: Trial;
  wrongGoal?: boolean;
}): Promise<EpisodeResult> {
  using episode = await openEpisode(trial);
  const goal = wrongGoal ? drawWrongGoal(trial) : trial.goal;
  while (!episode.outcome) episode.act(createActionChunk(episode.getExpertCommands(goal)));
  return episode.finish();
}

/** Samples uniformly from the task's goals other than `goal`. */
export function drawWrongGoal({ task, goal, seed }: Scene): number {
  const goalCount = getGoals(task).length;
  return (goal + 1 + new Random(seed, "another goal").nextInt(goalCount - 1)) % goalCount;
}

/** Baseline that replays the demonstration's actions open-loop, then repeats the last row. */
export const replayPolicy: Policy = ({ actions }) => {
  let offset = 0;
  return () => {
    const start = Math.min(offset, actions.length - ACTION_SIZE);
    offset += EXPERT_CHUNK_STEPS * ACTION_SIZE;
    return actions.slice(start, offset);
  };
};

/** Baseline that keeps both arms at their initial poses. */
export const stillPolicy: Policy = () => {
  let initialChunk: Float32Array | undefined;
  return ({ poses }) => {
    initialChunk ??= Float32Array.from(
      { length: EXPERT_CHUNK_STEPS * ACTION_SIZE },
      (_, index) => poses[index % ACTION_SIZE]!,
    );
    return initialChunk;
  };
};
