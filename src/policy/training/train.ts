// DAgger: the main thread trains while worker threads roll out its latest weights and label the states with the expert.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { computeFileSha256, computeSha256 } from "../../base/hash.ts";
import { sumBy } from "../../base/sum.ts";
import { type Level, TASK_NAMES, type TaskName } from "../../tabletop/types.ts";
import {
  bestDevice,
  type Device,
  decodeSafetensors,
  encodeSafetensors,
  Random,
  restoreTensors,
  retainFreedMemory,
  scope,
  setThreads,
  storeTensors,
} from "../../tensor/index.ts";
import type { JobControl } from "../../work/work.ts";
import { WEIGHTS_FILE } from "../architecture.ts";
import { CollectorPool, deriveSeed } from "./collect.ts";
import { Learner } from "./learner.ts";
import { ReplayBuffer } from "./replay-buffer.ts";
import { decodeShard, EPISODES_PER_GROUP, listShards, readShard } from "./shards.ts";
import { createOutputDirectory, createTrainingState, type TrainingState, Workspace } from "./workspace.ts";

const BATCH_SHAPE = { groupCount: 64, stepsPerGroup: 6 };
/** About 500 MB, in memory and on disk. */
const REPLAY_BUFFER_STEP_COUNT = 200_000;
const WARM_UP_STEPS = 50;
/** Only expert rollouts are collected before this optimiser step, since the learner's actions are still near random. */
const EXPERT_ONLY_STEPS = 200;
/** The final fraction of the budget, over which the learning rates decay linearly to 0. */
const DECAY_FRACTION = 0.7;
const GROUPS_PER_SHARD = 16;
const RECENT_EPISODE_COUNT = 40;
const CHECKPOINT_INTERVAL_MS = 30_000;

export interface TrainOptions extends JobControl {
  out: string;
  level: Level;
  seed: number;
  /** Training ends at whichever of `seconds` and `steps` is reached first. Both include earlier runs into `out`. */
  seconds?: number | undefined;
  steps?: number | undefined;
  /** The path of a valid initial weights file. A checkpoint takes precedence. */
  from?: string | undefined;
  /** A directory of shards to preload into the replay buffer. */
  data?: string | undefined;
  device?: Device | undefined;
}

export interface TrainingResult extends Pick<TrainingState, "steps" | "seconds" | "episodes"> {
  out: string;
  workspace: string;
  device: Device;
  cpu_seconds: number;
  /** Per task, the success rate over the latest training episodes controlled entirely by the learner. */
  tasks: Partial<Record<TaskName, number>>;
}

/** Starts or resumes training, and writes an entry to `out`. On abort, saves a checkpoint before throwing. */
export async function trainPolicy(options: TrainOptions): Promise<TrainingResult> {
  const { out: outputDirectory, device = bestDevice() } = options;
  if (device === "cuda" && bestDevice() !== "cuda")
    throw new InputError("--device is cuda, but libtorch found no CUDA device; pass --device cpu");
  setThreads(1);
  retainFreedMemory();
  using learner = new Learner({ device, seed: options.seed });
  const workspace = new Workspace(outputDirectory);
  const state = await restoreState(workspace, learner, options);
  const run: TrainingRun = { learner, workspace, state, replayBuffer: new ReplayBuffer(REPLAY_BUFFER_STEP_COUNT) };
  if (computeBudgetFraction(state, options) < 1) {
    const inputShardPaths = options.data === undefined ? [] : await listShards(options.data);
    if (options.data !== undefined && inputShardPaths.length === 0)
      throw new InputError(`--data ${options.data} contains no shards; create them with \`tiltyard policy collect\``);
    for (const path of [...inputShardPaths, ...(await workspace.listShards())])
      run.replayBuffer.add(await readShard(path));
    await createOutputDirectory(outputDirectory);
    await runTrainingLoop(run, options);
  }
  await writeEntry(outputDirectory, run);
  const { steps, seconds, cpuSeconds, episodes } = state;
  const tasks = computeSuccessRates(state);
  return {
    out: outputDirectory,
    workspace: workspace.directory,
    device,
    steps,
    seconds,
    cpu_seconds: cpuSeconds,
    episodes,
    tasks,
  };
}

interface TrainingRun {
  learner: Learner;
  workspace: Workspace;
  state: TrainingState;
  replayBuffer: ReplayBuffer;
}

async function restoreState(workspace: Workspace, learner: Learner, options: TrainOptions): Promise<TrainingState> {
  const { out: outputDirectory, level, seed } = options;
  const initialWeights = options.from === undefined ? undefined : await readFile(options.from);
  const initialDigest = initialWeights && computeSha256(initialWeights);
  if (initialWeights) restoreTensors(learner.network.parameters.named, decodeSafetensors(initialWeights).tensors);
  const state =
    (await workspace.restoreCheckpoint(learner.state)) ?? createTrainingState({ level, seed, from: initialDigest });
  const createConflictError = (difference: string) =>
    new InputError(`${workspace.directory} contains a run ${difference}; delete it, or pass a different --out`);
  if (state.seed !== seed) throw createConflictError(`with --seed ${state.seed}`);
  if (initialDigest && state.from !== initialDigest)
    throw createConflictError("that did not start from the --from weights");
  await requireReplaceableWeights(outputDirectory, state);
  return { ...state, level };
}

async function requireReplaceableWeights(
  outputDirectory: string,
  { written: writtenDigests }: TrainingState,
): Promise<void> {
  const path = join(outputDirectory, WEIGHTS_FILE);
  if (!existsSync(path) || writtenDigests.includes(await computeFileSha256(path))) return;
  throw new InputError(
    `${outputDirectory} already contains weights that this run did not train; pass a different --out`,
  );
}

/** Checkpoints the digest before writing the weights, so that after a crash the run may still overwrite them. */
async function writeEntry(outputDirectory: string, { learner, workspace, state }: TrainingRun): Promise<void> {
  await requireReplaceableWeights(outputDirectory, state);
  const weights = encodeWeights(learner);
  state.written = [...new Set([...state.written, computeSha256(weights)])].slice(-2);
  await workspace.saveCheckpoint(learner.state, state);
  await writeFileAtomic(join(outputDirectory, WEIGHTS_FILE), weights);
}

const computeBudgetFraction = (state: TrainingState, { seconds = Infinity, steps = Infinity }: TrainOptions) =>
  Math.max(state.seconds / seconds, state.steps / steps);

async function runTrainingLoop(run: TrainingRun, options: TrainOptions): Promise<void> {
  const { learner, workspace, state, replayBuffer } = run;
  const stopController = new AbortController();
  const signal = AbortSignal.any([options.signal, stopController.signal]);
  await using pool = new CollectorPool();
  // While the replay buffer is empty the training thread is idle, so the first shard uses every core.
  const firstShard = replayBuffer.stepCount === 0 && collectIntoBuffer(run, pool, { parallel: true, signal });
  const collectContinuously = async () => {
    await firstShard;
    for (;;) await collectIntoBuffer(run, pool, { parallel: false, signal });
  };
  const collectionLoops = Array.from({ length: Math.max(1, availableParallelism() - 1) }, () =>
    collectContinuously().catch((error) => stopController.abort(error)),
  );
  const updateElapsedTime = createTimeTracker(state);
  const saveCheckpoint = async () => {
    await workspace.saveCheckpoint(learner.state, state);
    await workspace.keepNewestShards(replayBuffer.shardCount);
  };
  try {
    let [loss, lastCheckpointMs] = [0, performance.now()];
    for (updateElapsedTime(); computeBudgetFraction(state, options) < 1; updateElapsedTime()) {
      await new Promise((resolve) => (replayBuffer.stepCount > 0 ? setImmediate(resolve) : setTimeout(resolve, 20)));
      signal.throwIfAborted();
      if (replayBuffer.stepCount > 0)
        loss += (runTrainingStep(run, computeBudgetFraction(state, options)) - loss) * (loss ? 0.02 : 1);
      options.onProgress(describeProgress(state, options, loss));
      if (performance.now() - lastCheckpointMs < CHECKPOINT_INTERVAL_MS) continue;
      await saveCheckpoint();
      lastCheckpointMs = performance.now();
    }
  } finally {
    stopController.abort();
    await Promise.all(collectionLoops);
    await saveCheckpoint();
  }
}

function runTrainingStep({ learner, state, replayBuffer }: TrainingRun, budgetFraction: number): number {
  const random = new Random(deriveSeed("batch", state.seed, state.steps++));
  const learningRateScale = Math.min(state.steps / WARM_UP_STEPS, 1, (1 - budgetFraction) / DECAY_FRACTION);
  return scope(() =>
    learner.trainStep(
      replayBuffer.sampleBatch(random, { ...BATCH_SHAPE, device: learner.network.parameters.device }),
      learningRateScale,
    ),
  );
}

async function collectIntoBuffer(
  run: TrainingRun,
  pool: CollectorPool,
  collectOptions: { parallel: boolean; signal: AbortSignal },
) {
  const { learner, workspace, state, replayBuffer } = run;
  const shardIndex = state.orders++;
  const seed = deriveSeed("train", state.seed, shardIndex);
  const weights = state.steps < EXPERT_ONLY_STEPS ? undefined : encodeWeights(learner);
  const tasks = weights ? sampleTasks(state, new Random(seed + 1)) : TASK_NAMES;
  const { shard, successes } = await pool.collectShard({ tasks, level: state.level, seed, weights }, collectOptions);
  await workspace.addShard(shardIndex, shard);
  replayBuffer.add(decodeShard(shard));
  state.episodes += tasks.length * EPISODES_PER_GROUP;
  if (!weights) return;
  for (const [index, task] of tasks.entries())
    state.recent[task] = [...(state.recent[task] ?? []), ...successes[index]!].slice(-RECENT_EPISODE_COUNT);
}

/** Rejection sampling: a task with success rate 0 is three times as likely as one with success rate 1. */
function sampleTasks(state: TrainingState, random: Random): TaskName[] {
  const rates = computeSuccessRates(state);
  const tasks: TaskName[] = [];
  while (tasks.length < GROUPS_PER_SHARD) {
    const task = TASK_NAMES[random.nextInt(TASK_NAMES.length)]!;
    if (random.next() < 1 - (2 / 3) * (rates[task] ?? 0)) tasks.push(task);
  }
  return tasks;
}

function computeSuccessRates({ recent }: TrainingState): TrainingResult["tasks"] {
  const playedTasks = TASK_NAMES.filter((task) => recent[task]);
  return Object.fromEntries(
    playedTasks.map((task) => [task, recent[task]!.filter(Boolean).length / recent[task]!.length]),
  );
}

function describeProgress(state: TrainingState, { seconds, steps }: TrainOptions, loss: number) {
  const rates = Object.entries(computeSuccessRates(state)).sort(([, a], [, b]) => a - b);
  const formatPercent = (rate: number) => `${Math.round(100 * rate)}%`;
  const mean = sumBy(rates, ([, rate]) => rate) / TASK_NAMES.length;
  const taskSummary = rates.map(([task, rate]) => `${task} ${formatPercent(rate)}`).join(", ");
  const message = `loss ${loss.toFixed(3)}${taskSummary && `  success ${formatPercent(mean)}: ${taskSummary}`}`;
  if (seconds === undefined) return { stage: "training, steps", done: state.steps, total: steps!, message };
  return { stage: "training, seconds", done: state.seconds, total: seconds, message };
}

/** The returned function adds the wall and CPU time since its previous call to `state`. */
function createTimeTracker(state: TrainingState): () => void {
  let [lastMs, lastCpu] = [performance.now(), process.cpuUsage()];
  return () => {
    const [nowMs, cpu] = [performance.now(), process.cpuUsage()];
    state.seconds += (nowMs - lastMs) / 1000;
    state.cpuSeconds += (cpu.user + cpu.system - lastCpu.user - lastCpu.system) / 1e6;
    [lastMs, lastCpu] = [nowMs, cpu];
  };
}

const encodeWeights = ({ network }: Learner) => encodeSafetensors(storeTensors(network.parameters.named));
