// Runs episodes and labels every state with the expert's action.
import {
  ACTION_SIZE,
  type ArmCommands,
  COLOURS,
  type Colour,
  createActionChunk,
  type Goal,
  getGoals,
  type Level,
  MIN_EVALUATION_SEED,
  type ObjectPose,
  openEpisode,
  PHASES,
  recordDemonstration,
  STEP_LIMIT_RATIO,
  TASK_NAMES,
  type TaskName,
  type Trial,
} from "../../tabletop/index.ts";
import { add, distance } from "../../tabletop/math.ts";
import { PALETTE } from "../../tabletop/simulation/shapes.ts";
import { Random } from "../../tensor/random.ts";
import { MAX_OBJECT_COUNT } from "../architecture.ts";
import type { Network } from "../network.ts";
import { extractDemoFeatures, FeatureExtractor, type ObservationFeatures } from "../perception/features.ts";
import { computeHue, computeHueDistance, findNearest, type TrackedObject } from "../perception/tracker.ts";
import { createWaypointPredictor, decodeWaypoints, encodeWaypoints, type Waypoint } from "../policy.ts";
import { type DemoGroup, EPISODES_PER_GROUP, IGNORE_INDEX, type Step } from "./shards.ts";

/** The per-step probability that the learner acts in a group's first episode. In the others it is 1. */
const MIXED_EPISODE_LEARNER_PROBABILITY = 0.5;

export interface RolloutResult {
  group: DemoGroup;
  /** The outcomes of the episodes controlled entirely by the learner. */
  successes: boolean[];
}

/**
 * Records a demonstration and `EPISODES_PER_GROUP` episodes with the same goal. With a `learner`, states are visited
 * under its policy (DAgger). If `learner` is undefined, executes the expert's actions with Gaussian noise.
 */
export async function collectRollouts(options: {
  task: TaskName;
  level: Level;
  seed: number;
  learner?: Network;
}): Promise<RolloutResult> {
  const { task, level, learner } = options;
  const random = new Random(options.seed);
  const goal = random.nextInt(getGoals(task).length);
  const sampleScene = () => ({ task, level, goal, seed: random.nextInt(MIN_EVALUATION_SEED) });
  let demonstration = await recordDemonstration(sampleScene());
  while (!demonstration) demonstration = await recordDemonstration(sampleScene());
  const demoFeatures = extractDemoFeatures(demonstration);
  const predictWaypoints = learner && createWaypointPredictor(learner, demoFeatures);
  const stepLimit = (STEP_LIMIT_RATIO * demonstration.actions.length) / ACTION_SIZE;
  const steps: Step[] = [];
  const successes: boolean[] = [];
  for (let episode = 0; episode < EPISODES_PER_GROUP; episode++) {
    const learnerProbability = episode === 0 ? MIXED_EPISODE_LEARNER_PROBABILITY : 1;
    const isSuccess = await runEpisode({ ...sampleScene(), stepLimit }, steps, (features, moves, tableHeight) =>
      predictWaypoints && random.next() < learnerProbability
        ? decodeWaypoints(predictWaypoints(features), tableHeight)
        : moves.map((move) => addActionNoise(move, random)),
    );
    if (predictWaypoints && learnerProbability === 1) successes.push(isSuccess);
  }
  const demo_task = [TASK_NAMES.indexOf(task)];
  return {
    group: { demo_things: demoFeatures.objects, demo_visits: demoFeatures.interactions, demo_task, steps },
    successes,
  };
}

type RolloutPolicy = (features: ObservationFeatures, moves: ArmCommands, tableHeight: number) => Waypoint[];

async function runEpisode(trial: Trial, steps: Step[], chooseWaypoints: RolloutPolicy): Promise<boolean> {
  using episode = await openEpisode(trial);
  const goal = getGoals(trial.task)[trial.goal]!;
  const extractor = new FeatureExtractor();
  while (!episode.outcome) {
    const features = extractor.extractFeatures(episode.observe());
    const moves = episode.getExpertCommands();
    steps.push({
      things: features.objects,
      arms: features.arms,
      actions: encodeWaypoints(moves, extractor.tableHeight),
      ...computeLabels(moves, goal, extractor.objects),
    });
    episode.act(createActionChunk(chooseWaypoints(features, moves, extractor.tableHeight)));
  }
  return episode.outcome.ending === "success";
}

/** Adds Gaussian noise (σ = 2 mm, or 12 mm with probability 0.2), so that the data includes recovery from errors. */
function addActionNoise(move: Waypoint, random: Random): Waypoint {
  const sigma = random.next() < 0.2 ? 0.012 : 0.002;
  const position = add(move.position, [
    sigma * random.normal(),
    sigma * random.normal(),
    (sigma / 2) * random.normal(),
  ]);
  return { position, yaw: move.yaw + 10 * sigma * random.normal(), grip: move.grip };
}

const HUES = new Map(COLOURS.map((colour) => [colour, computeHue(PALETTE[colour])]));
const computeColourDistance = (object: TrackedObject, colour: Colour) =>
  computeHueDistance(object.hue, HUES.get(colour)!);

function computeLabels(
  moves: ArmCommands,
  goal: Goal,
  objects: TrackedObject[],
): Pick<Step, "modes" | "pointers" | "roles"> {
  const findPointer = (landmark?: ObjectPose) => {
    if (!landmark) return 0;
    const { colour, position } = landmark;
    const computeCost = (object: TrackedObject) =>
      distance(object.latest.mean, position) + (colour ? computeColourDistance(object, colour) : 0);
    return 1 + objects.indexOf(findNearest(objects, computeCost)!);
  };
  // An idle arm is labelled with the other arm's objects, which determine whether it stays idle or assists.
  const pointers = moves.flatMap((move, arm) => {
    const { subject, destination } = move.subject ? move : moves[1 - arm]!;
    return [findPointer(subject), findPointer(destination)];
  });
  const goalObjects = goal.map((colour) => findNearest(objects, (object) => computeColourDistance(object, colour)));
  const roles = Array.from({ length: MAX_OBJECT_COUNT }, (_, row) =>
    objects[row] ? 1 + goalObjects.indexOf(objects[row]) : IGNORE_INDEX,
  );
  return { modes: moves.map(({ phase }) => PHASES.indexOf(phase)), pointers, roles };
}
