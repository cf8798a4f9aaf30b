// Chooses the model size and schedule from the measured throughput. With few epochs, selects the largest network that
// gets MIN_TOKENS_PER_PARAMETER. With many epochs, adds regularisation and then ensemble members.

import type { Device } from "../../../tensor/index.ts";
import type { TransformerConfig } from "../model/network.ts";
import type { Settings } from "../settings.ts";
import type { Schedule } from "./member.ts";

const MODEL_SIZES = [
  [2, 64],
  [2, 128],
  [3, 128],
  [3, 192],
  [4, 192],
  [4, 256],
  [6, 256],
  [6, 384],
  [8, 512],
  [10, 640],
  [12, 768],
] as const;
export const MAX_VOCABULARY_SIZE = 4096;
const MIN_TOKENS_PER_PARAMETER = 6;
const MAX_PARAMETERS_PER_CORPUS_TOKEN = 6;
/** A member is added once every member can train for `min` epochs. No member trains for more than `max`. */
const MEMBER_EPOCHS = { min: 14, max: 24 };
const BATCH_TOKENS = { cpu: 1024, cuda: 32768 };

export interface TrainingPlan {
  shape: TransformerConfig;
  memberCount: number;
  epochs: number;
  batchSize: number;
  dropout: number;
  schedule: Schedule;
}

export interface TrainingResources {
  settings: Settings;
  device: Device;
  threadCount: number;
  seconds: number;
  vocabularySize: number;
  corpusTokens: number;
  /** Measures one thread's training throughput. */
  measureTokensPerSecond(shape: TransformerConfig, batchSize: number): number;
}

const countNonEmbeddingParameters = ({ layers, width }: TransformerConfig) => 12 * layers * width ** 2;

/** FLOPs of one token's forward and backward pass. Causal attention averages half the context length. */
export function computeFlopsPerToken(shape: TransformerConfig): number {
  return 6 * (countNonEmbeddingParameters(shape) + shape.width * (shape.vocabulary + shape.layers * shape.context));
}

export function createTransformerConfig(
  { layers, width }: { layers: number; width: number },
  settings: Settings,
  vocabularySize: number,
): TransformerConfig {
  const { tokenShift, valueResidual, logitCap } = settings;
  return {
    vocabulary: Math.min(vocabularySize, width > 128 ? MAX_VOCABULARY_SIZE : MAX_VOCABULARY_SIZE / 2),
    context: width > 512 ? 1024 : width > 256 ? 512 : width > 128 ? 256 : 128,
    layers,
    width,
    pairRows: settings.pairEmbedding ? Math.min(width * 128, 32768) : 0,
    tokenShift,
    valueResidual,
    logitCap,
  };
}

export function planTraining(resources: TrainingResources): TrainingPlan {
  const { settings, device, threadCount, seconds, corpusTokens } = resources;
  const sizes = settings.size ? [settings.size] : MODEL_SIZES.map(([layers, width]) => ({ layers, width }));
  const shapes = sizes.map((size) => createTransformerConfig(size, settings, resources.vocabularySize));

  // Larger networks have higher device utilisation, so each measurement may permit a larger one, which is measured
  // next.
  let shape = shapes[0]!;
  let tokenBudget: number;
  for (;;) {
    tokenBudget = resources.measureTokensPerSecond(shape, BATCH_TOKENS[device] / shape.context) * threadCount * seconds;
    const flops = tokenBudget * computeFlopsPerToken(shape);
    const largestFeasible = shapes.findLast(
      (candidate) =>
        flops / computeFlopsPerToken(candidate) >= MIN_TOKENS_PER_PARAMETER * countNonEmbeddingParameters(candidate) &&
        countNonEmbeddingParameters(candidate) <= MAX_PARAMETERS_PER_CORPUS_TOKEN * corpusTokens,
    );
    if (!largestFeasible || countNonEmbeddingParameters(largestFeasible) <= countNonEmbeddingParameters(shape)) break;
    shape = largestFeasible;
  }

  const memberCount = Math.max(
    1,
    Math.min(Math.floor(tokenBudget / corpusTokens / MEMBER_EPOCHS.min), settings.maxEnsembleSize),
  );
  const epochs = Math.min(tokenBudget / corpusTokens / memberCount, MEMBER_EPOCHS.max);
  const regularizationEpochs = settings.regularise ? Math.max(epochs, 1) : 1;
  const tokensPerStep = Math.max(1.5 * Math.sqrt(epochs * corpusTokens), BATCH_TOKENS.cpu * threadCount);
  const batchesPerStep = Math.max(1, Math.round(tokensPerStep / BATCH_TOKENS[device]));
  const batchSize = Math.ceil(Math.min(tokensPerStep, BATCH_TOKENS[device]) / shape.context);
  const stepCount = (epochs * corpusTokens) / (batchesPerStep * batchSize * shape.context);
  const widthScale = (128 / shape.width) ** 0.75;
  return {
    // Over more than 3 epochs, the bigram embedding memorises the corpus.
    shape: regularizationEpochs > 3 ? { ...shape, pairRows: 0 } : shape,
    memberCount,
    epochs,
    batchSize,
    dropout: regularizationEpochs > 4 ? 0.1 : 0,
    schedule: {
      batchesPerStep,
      maxTokenCount: MEMBER_EPOCHS.max * corpusTokens,
      learningRates: {
        matrix: settings.muon ? 0.01 : 0.002,
        table: 0.3 * widthScale,
        head: 0.01 * widthScale,
        gain: 0.02,
      },
      decayPerStep: Math.min((2 * regularizationEpochs) / stepCount, 0.01),
      muon: settings.muon,
    },
  };
}
