import { availableParallelism } from "node:os";
import { bestDevice, type Device, findFastestPrecision, manualSeed, scope, setThreads } from "../../../tensor/index.ts";
import { countBytes, type Document, splitCorpus } from "../../corpus.ts";
import type { TrainingBudget } from "../../environment.ts";
import { TrainingLog } from "../../log.ts";
import { runMixerStage } from "../../mixer/training/stage.ts";
import { createTokenStream } from "../../transformer/batches.ts";
import { type ModelDescription, saveIndex, saveMember } from "../model/checkpoint.ts";
import { stripPadding } from "../model/line-endings.ts";
import { trainVocabulary, Vocabulary } from "../model/vocabulary.ts";
import { SETTINGS, type Settings } from "../settings.ts";
import { calibrateModel, getDefaultInferenceOptions } from "./calibrate.ts";
import { GradientPool } from "./gradient-pool.ts";
import { trainMember } from "./member.ts";
import { MAX_VOCABULARY_SIZE, planTraining } from "./plan.ts";
import { measureDeviceMs } from "./timing.ts";

/** The mixer's time limit is the larger of these two. Under a long budget, it exhausts the corpus earlier. */
const MIXER_BUDGET = { fraction: 0.28, cpuSecondsPerMegabyte: 5 };
/** The minimum budget left after the mixer for a transformer to gain more than the mixer would from that time. */
const MIN_TRANSFORMER_BUDGET = { fraction: 0.4, cpuSeconds: 12 };

export interface NeuralOptions {
  files: Document[];
  outputDirectory: string;
  budget: TrainingBudget;
  settings?: Settings;
  threadCount?: number;
  /** The clock for the transformers' schedule and deadline. */
  nowMs?: () => number;
}

/** Trains the mixer, then the transformers, then calibrates on withheld text. Saves all in `outputDirectory`. */
export async function trainNeural(options: NeuralOptions): Promise<void> {
  const {
    files,
    outputDirectory,
    budget,
    settings = SETTINGS,
    threadCount = Math.min(availableParallelism(), 16),
    nowMs = Date.now,
  } = options;
  if (!settings.mixer && !settings.transformer)
    throw new Error("SETTINGS.mixer and SETTINGS.transformer are both false; enable at least one in settings.ts");
  const log = new TrainingLog(outputDirectory, budget.seconds);
  const device = bestDevice();
  const cpuSeconds = budget.seconds * threadCount;
  const requiredMixerFraction = (MIXER_BUDGET.cpuSecondsPerMegabyte * countBytes(files)) / 1e6 / cpuSeconds;
  const mixerFraction = Math.min(
    Math.max(MIXER_BUDGET.fraction, requiredMixerFraction),
    1 - MIN_TRANSFORMER_BUDGET.fraction,
  );
  const hasTransformerBudget =
    device === "cuda" ||
    (requiredMixerFraction <= mixerFraction && (1 - mixerFraction) * cpuSeconds >= MIN_TRANSFORMER_BUDGET.cpuSeconds);
  if (settings.mixer && !(settings.transformer && hasTransformerBudget)) {
    log.writeLine("training only the context mixer: the transformer is disabled or the budget is too short");
    const { training } = splitCorpus(files, settings);
    await runMixerStage({ documents: training, outputDirectory, log, threadCount, deadlineMs: budget.deadlineMs });
    return;
  }

  const withheldBytes = Math.min(400 * budget.seconds, countBytes(files) / 20, 600_000);
  const { training, withheld } = splitCorpus(files, { withheldBytes, seed: settings.seed });
  const mixerDeadlineMs = Date.now() + 1000 * budget.seconds * mixerFraction;
  const mixer = settings.mixer
    ? await runMixerStage({ documents: training, outputDirectory, log, threadCount, deadlineMs: mixerDeadlineMs })
    : undefined;
  const calibrationMs = 1000 * Math.min(1.3 * Math.sqrt(budget.seconds), budget.seconds / 4) * (mixer ? 1 : 0);
  const description = await runTransformerStage(training, {
    ...{ outputDirectory, log, settings, device, nowMs },
    threadCount: device === "cuda" ? 1 : threadCount,
    deadlineMs: budget.deadlineMs - calibrationMs,
  });
  saveIndex(outputDirectory, description);
  if (mixer)
    await calibrateModel({ outputDirectory, description, mixer, withheld, log, deadlineMs: budget.deadlineMs });
  log.writeLine("done");
}

interface TransformerStageOptions {
  outputDirectory: string;
  log: TrainingLog;
  threadCount: number;
  deadlineMs: number;
  settings: Settings;
  device: Device;
  nowMs: () => number;
}

async function runTransformerStage(documents: Document[], options: TransformerStageOptions): Promise<ModelDescription> {
  const { outputDirectory, log, threadCount, deadlineMs, settings, device, nowMs } = options;
  setThreads(1);
  manualSeed(settings.seed);
  const precision = findFastestPrecision(device);
  const unpaddedDocuments = documents.map((document) => ({ ...document, bytes: stripPadding(document.bytes).bytes }));
  const tokenStrings = trainVocabulary(unpaddedDocuments, MAX_VOCABULARY_SIZE);
  const encodeDocuments = (vocabularySize: number, subset: Document[]) => {
    const vocabulary = new Vocabulary(tokenStrings.slice(0, vocabularySize));
    return createTokenStream(subset.map(({ bytes }) => vocabulary.encode(bytes)));
  };

  const sample = unpaddedDocuments.slice(0, 100);
  const plan = planTraining({
    ...{ settings, device, threadCount },
    seconds: Math.max(deadlineMs - nowMs(), 1) / 1000,
    vocabularySize: tokenStrings.length,
    corpusTokens:
      (encodeDocuments(tokenStrings.length, sample).length * countBytes(unpaddedDocuments)) / countBytes(sample),
    measureTokensPerSecond(shape, batchSize) {
      const stream = encodeDocuments(shape.vocabulary, sample);
      using pool = scope(() => new GradientPool({ stream, shape, batchSize, dropout: 0, seed: 0, device, precision }));
      // Takes the fastest pass, because the first includes kernel selection and memory allocation.
      const passDurationsMs = [0, 1, 2].map(() => measureDeviceMs(device, () => pool.accumulateGradient()));
      return (1000 * batchSize * shape.context) / Math.min(...passDurationsMs);
    },
  });
  const { shape, memberCount, batchSize, dropout, schedule } = plan;
  const stream = encodeDocuments(shape.vocabulary, unpaddedDocuments);
  const bitsPerBytePerNat = stream.length / countBytes(unpaddedDocuments) / Math.LN2;
  log.writeLine(`${stream.length} tokens, device ${device}, precision ${precision}, plan ${JSON.stringify(plan)}`);

  const inferenceOptions = getDefaultInferenceOptions(shape);
  for (let memberNumber = 1; memberNumber <= memberCount; memberNumber++) {
    const trainedMember = await trainMember({
      poolConfig: {
        stream,
        shape,
        batchSize,
        dropout,
        seed: settings.seed * 100 + memberNumber,
        device,
        precision,
      },
      ...{ schedule, threadCount, nowMs },
      deadlineMs: nowMs() + (deadlineMs - nowMs()) / (memberCount - memberNumber + 1),
      onStep: ({ progress, tokens, nats }) =>
        log.recordStep(`member ${memberNumber}`, { progress, tokens, bitsPerByte: nats * bitsPerBytePerNat }),
    });
    if (!trainedMember.canAdapt) inferenceOptions.adaptationRate = 0;
    saveMember(outputDirectory, memberNumber - 1, trainedMember);
    log.writeLine(
      `member ${memberNumber} of ${memberCount} trained on ${trainedMember.tokenCount} tokens, ${(trainedMember.tokenCount / stream.length).toFixed(2)} epochs`,
    );
  }
  return {
    tokenStrings: tokenStrings.slice(0, shape.vocabulary),
    shape,
    memberCount,
    hasMixer: settings.mixer,
    inferenceOptions,
    // GPU gradients are nondeterministic in their last bits, and bfloat16 would amplify that past the audit's
    // tolerance.
    precision: device === "cuda" ? "float32" : precision,
  };
}
