import { bestDevice, findFastestPrecision, manualSeed, Parameters, scope, storeTensors } from "../../tensor/index.ts";
import { countBytes, type Document, splitCorpus } from "../corpus.ts";
import type { TrainingBudget } from "../environment.ts";
import { TrainingLog } from "../log.ts";
import { createBatchLoader, createTokenStream } from "../transformer/batches.ts";
import { saveBaselineCheckpoint } from "./checkpoint.ts";
import { SETTINGS } from "./settings.ts";
import { createTrainingStep } from "./step.ts";
import { createEncoder, trainTokenizer } from "./tokenizer.ts";

/** Trains until `nowMs()` reaches `budget.deadlineMs`, and saves the checkpoint in `outputDirectory`. */
export function trainBaseline(options: {
  files: Document[];
  outputDirectory: string;
  budget: TrainingBudget;
  nowMs?: () => number;
}): void {
  const { files, outputDirectory, nowMs = Date.now } = options;
  const { seconds, deadlineMs } = options.budget;
  const { seed, epochs, warmUp, finalRateShare } = SETTINGS;
  const log = new TrainingLog(outputDirectory, seconds);
  const device = bestDevice();
  const recipe = SETTINGS[device];
  manualSeed(seed);

  // Limits the document count, so that a short budget is not spent tokenising text that training never reaches.
  const documents = splitCorpus(files, { seed }).training.slice(0, seconds * (device === "cuda" ? 200 : 20));
  const merges = trainTokenizer(documents, recipe.shape.vocabulary);
  const encode = createEncoder(merges);
  const wordCache = new Map<string, number[]>();
  const stream = createTokenStream(documents.map(({ bytes }) => encode(bytes, wordCache)));
  const tokensPerByte = stream.length / countBytes(documents);

  const shape = { ...recipe.shape, vocabulary: 256 + merges.length };
  const parameters = new Parameters({ device, seed });
  const precision = findFastestPrecision(device);
  const runStep = createTrainingStep(parameters, { shape, dropout: recipe.dropout, precision });
  const getBatch = createBatchLoader(stream, { batchSize: recipe.rows, context: shape.context, seed, device });
  log.writeLine(`GPT-2 of ${parameters.count} parameters on ${stream.length} tokens, ${device}, ${precision}`);

  const startMs = nowMs();
  for (let stepCount = 0; ; stepCount++) {
    const tokenCount = stepCount * recipe.rows * shape.context;
    const progress = Math.max(
      (nowMs() - startMs) / Math.max(deadlineMs - startMs, 1),
      tokenCount / stream.length / epochs,
    );
    if (progress >= 1) break;
    const cosineScale = finalRateShare + ((1 - finalRateShare) * (1 + Math.cos(Math.PI * progress))) / 2;
    const nats = scope(() =>
      runStep(getBatch(stepCount), recipe.rate * Math.min(progress / warmUp, cosineScale)).item(),
    );
    log.recordStep("baseline", { progress, tokens: tokenCount, bitsPerByte: (nats * tokensPerByte) / Math.LN2 });
  }
  saveBaselineCheckpoint(outputDirectory, { shape, merges, tensors: storeTensors(parameters.named) });
}
