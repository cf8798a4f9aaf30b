import { once } from "node:events";
import { Worker } from "node:worker_threads";
import {
  adamW,
  muon,
  op,
  type Parameters,
  type Precision,
  scope,
  storeTensors,
  type Tensor,
} from "../../../tensor/index.ts";
import type { StoredMember } from "../inference/ensemble.ts";
import { getWeightKind, type WeightKind } from "../model/network.ts";
import { GradientPool, type GradientPoolConfig } from "./gradient-pool.ts";

export interface Schedule {
  batchesPerStep: number;
  /** Training ends after this many tokens or at the deadline, whichever comes first. */
  maxTokenCount: number;
  learningRates: Record<WeightKind, number>;
  /** Weight decay: the fraction of each weight removed by one step at the peak learning rate. */
  decayPerStep: number;
  muon: boolean;
}

export interface MemberOptions {
  poolConfig: GradientPoolConfig;
  schedule: Schedule;
  threadCount: number;
  deadlineMs: number;
  nowMs: () => number;
  onStep: (step: { progress: number; tokens: number; nats: number }) => void;
}

export interface TrainedMember extends StoredMember {
  tokenCount: number;
  /** False if training was too short to estimate the RMS gradients that scale adaptation steps. */
  canAdapt: boolean;
}

const WARM_UP_STEPS = 20;
/** The learning rate stays at its peak until this fraction of the run, then decays linearly to 0. */
const CONSTANT_RATE_FRACTION = 0.2;
/** RMS gradients are accumulated from this progress to the end of the run. */
const RMS_START_PROGRESS = 0.9;
/** Scales the weight decay of the embeddings and the head, whose rows for rare tokens receive few gradient updates. */
const ADAM_DECAY_FACTOR = 0.3;

/** Trains one ensemble member. The schedule follows `nowMs`, so it anneals by `deadlineMs` at any throughput. */
export async function trainMember(options: MemberOptions): Promise<TrainedMember> {
  const { poolConfig, schedule, threadCount, deadlineMs, nowMs, onStep } = options;
  using pool = new GradientPool(poolConfig);
  using applyGradients = createOptimizers(pool.parameters, schedule, poolConfig.precision);
  const workerData = { poolConfig, memory: threadCount > 1 && pool.moveToSharedMemory() };
  const workerExits = Array.from({ length: threadCount - 1 }, () =>
    once(new Worker(new URL("./gradient-thread.ts", import.meta.url), { workerData }), "exit"),
  );

  const tokensPerBatch = poolConfig.batchSize * poolConfig.shape.context;
  using gradientRms = new GradientRmsAccumulator(pool.parameters);
  const startMs = nowMs();
  let stepCount = 0;
  for (;;) {
    const tokenCount = pool.startedBatchCount * tokensPerBatch;
    const progress = Math.max((nowMs() - startMs) / (deadlineMs - startMs), tokenCount / schedule.maxTokenCount);
    if (progress >= 1 || nowMs() >= deadlineMs) break;
    let nats: number;
    do nats = pool.accumulateGradient();
    while (pool.summedBatchCount < schedule.batchesPerStep);
    scope(() => {
      const gradients = pool.takeMeanGradients();
      applyGradients(
        gradients,
        Math.min(++stepCount / WARM_UP_STEPS, 1, (1 - progress) / (1 - CONSTANT_RATE_FRACTION)),
      );
      if (progress > RMS_START_PROGRESS) gradientRms.add(gradients, tokensPerBatch * schedule.batchesPerStep);
    });
    onStep({ progress, tokens: tokenCount, nats });
  }
  pool.stop();
  await Promise.all(workerExits);
  return {
    weights: storeTensors(pool.parameters.named),
    gradientSizes: scope(() => storeTensors(gradientRms.computeRms())),
    tokenCount: pool.startedBatchCount * tokensPerBatch,
    canAdapt: stepCount > WARM_UP_STEPS && gradientRms.count > 0,
  };
}

/** Estimates each weight's per-token RMS gradient. Noise dominates, so a batch of n tokens scales it by 1/√n. */
class GradientRmsAccumulator {
  count = 0;
  readonly #names: string[];
  readonly #squareSums: Tensor[];

  constructor({ named, all }: Parameters) {
    this.#names = Object.keys(named);
    this.#squareSums = all.map((parameter) => op("zeros_like", parameter).keep());
  }

  add(gradients: Tensor[], tokenCount: number): void {
    op("_foreach_addcmul_.Scalar", this.#squareSums, gradients, gradients, tokenCount);
    this.count++;
  }

  computeRms(): Record<string, Tensor> {
    const rmsValues = this.#squareSums.map((sum) =>
      sum
        .div(this.count || 1)
        .sqrt()
        .to("bfloat16"),
    );
    return Object.fromEntries(this.#names.map((name, index) => [name, rmsValues[index]!]));
  }

  [Symbol.dispose](): void {
    for (const sum of this.#squareSums) sum[Symbol.dispose]();
  }
}

/** Returns a function that applies all gradients: Muon for the matrices, and AdamW for the other parameters. */
function createOptimizers(parameters: Parameters, schedule: Schedule, precision: Precision) {
  const names = Object.keys(parameters.named);
  const groups = Object.entries(schedule.learningRates)
    .map(([kind, peakRate]) => {
      const parameterIndices = [...names.keys()].filter((index) => getWeightKind(names[index]!) === kind);
      const groupParameters = parameterIndices.map((index) => parameters.all[index]!);
      const weightDecay =
        kind === "gain" ? 0 : (schedule.decayPerStep / peakRate) * (kind === "matrix" ? 1 : ADAM_DECAY_FACTOR);
      const optimizer =
        kind === "matrix" && schedule.muon
          ? muon(groupParameters, { weightDecay, precision })
          : adamW(groupParameters, { betas: [0.8, 0.99], weightDecay, epsilon: 1e-10 });
      return { parameterIndices, peakRate, optimizer };
    })
    .filter(({ parameterIndices }) => parameterIndices.length);
  const applyGradients = (gradients: Tensor[], learningRateScale: number) => {
    for (const { parameterIndices, peakRate, optimizer } of groups)
      optimizer.step(
        parameterIndices.map((index) => gradients[index]!),
        peakRate * learningRateScale,
      );
  };
  return Object.assign(applyGradients, {
    [Symbol.dispose]() {
      for (const { optimizer } of groups) optimizer[Symbol.dispose]();
    },
  });
}
