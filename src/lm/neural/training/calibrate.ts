// The last training stage, on text withheld from training: selects the inference options, and fits the gate (the
// network that weights the transformers' predictions against the context-mixing model's, the "mixer").

import { setTimeout as sleep } from "node:timers/promises";
import { storeTensors } from "../../../tensor/index.ts";
import type { Document } from "../../corpus.ts";
import type { TrainingLog } from "../../log.ts";
import type { MixerModel } from "../../mixer/model/model.ts";
import { sum } from "../../sum.ts";
import type { InferenceOptions } from "../inference/ensemble.ts";
import { computeDecisionLosses, concatGateExamples, type GateExamples } from "../inference/scorer.ts";
import { type ScorerThread, startScorerThreads } from "../inference/scorer-pool.ts";
import { type ModelDescription, saveIndex } from "../model/checkpoint.ts";
import { Gate } from "../model/gate.ts";
import { stripPadding } from "../model/line-endings.ts";
import type { TransformerConfig } from "../model/network.ts";
import { Vocabulary } from "../model/vocabulary.ts";

/** The token count of the official 5.2 MB evaluation including audits, and two thirds of its time limit. */
const SERVING_BUDGET = { tokens: 2_700_000, seconds: 2400 };
const DEFAULT_ADAPTATION_RATE = 3.5e-5;
/** Each phase's deadline, as a fraction of the calibration time. */
const PHASE_END_FRACTIONS = { rateTuning: 0.3, exampleCollection: 0.85 };

export function getDefaultInferenceOptions({ context }: TransformerConfig): InferenceOptions {
  return { stride: Math.min(context / 2, 256), adaptationRate: DEFAULT_ADAPTATION_RATE };
}

export async function calibrateModel(options: {
  outputDirectory: string;
  description: ModelDescription;
  mixer: MixerModel;
  withheld: Document[];
  log: TrainingLog;
  deadlineMs: number;
}): Promise<void> {
  const { outputDirectory, description, mixer, withheld, log, deadlineMs } = options;
  const vocabulary = new Vocabulary(description.tokenStrings);
  const texts = withheld.map(({ bytes }) => stripPadding(bytes).bytes);
  if (!texts.length) return;
  texts.splice(3, 0, convertToGreekScript(texts[0]!.subarray(0, 1500)));
  const documents = texts.map((text) => [...vocabulary.encode(text)]);
  const startMs = Date.now();
  const getPhaseDeadlineMs = (fraction: number) => startMs + fraction * (deadlineMs - startMs);
  const threads = startScorerThreads({ directory: outputDirectory, mixer, useGate: false });

  let { inferenceOptions } = description;
  const exampleBatches: GateExamples[] = [];
  let byteCount = 0;
  const runPhases = async () => {
    inferenceOptions = await selectOptionsWithinBudget(threads, description, documents);
    if (inferenceOptions.adaptationRate)
      inferenceOptions = await selectAdaptationRate(
        threads,
        inferenceOptions,
        documents,
        getPhaseDeadlineMs(PHASE_END_FRACTIONS.rateTuning),
      );
    const pendingDocuments = documents.entries();
    const collectExamples = async (thread: ScorerThread) => {
      for (const [index, tokens] of pendingDocuments) {
        exampleBatches.push(await thread.run("extractGateExamples", tokens, inferenceOptions));
        byteCount += texts[index]!.length;
      }
    };
    await Promise.all(threads.map(collectExamples));
  };
  await Promise.race([
    runPhases(),
    sleep(Math.max(getPhaseDeadlineMs(PHASE_END_FRACTIONS.exampleCollection) - Date.now(), 0), undefined, {
      ref: false,
    }),
  ]);
  await Promise.all(threads.map((thread) => thread.stop()));

  const examples = concatGateExamples(exampleBatches);
  const gate = new Gate();
  gate.fit(examples, deadlineMs);
  saveIndex(outputDirectory, { ...description, inferenceOptions }, storeTensors(gate.parameters.named));
  log.writeLine(
    `inference options ${JSON.stringify(inferenceOptions)}; the gate was fitted on ${byteCount} withheld bytes`,
  );
  const nats = sum(computeDecisionLosses(gate.predictLogits(examples.features), examples.labels));
  if (byteCount) log.recordWithheldLoss(nats / Math.LN2 / byteCount);
}

/** The corpus is almost all Latin script, and the gate needs training examples from an out-of-distribution script. */
function convertToGreekScript(text: Uint8Array): Uint8Array {
  const toGreek = (letter: string) => String.fromCharCode(letter.charCodeAt(0) + 0x350);
  return Buffer.from(Buffer.from(text).toString().replace(/[a-z]/gi, toGreek));
}

/** Returns the most accurate inference options whose measured throughput meets `SERVING_BUDGET`. */
async function selectOptionsWithinBudget(
  threads: ScorerThread[],
  { shape, inferenceOptions }: ModelDescription,
  documents: number[][],
): Promise<InferenceOptions> {
  const sample = documents.flat().slice(0, 3 * shape.context);
  const candidates = [
    inferenceOptions,
    { ...inferenceOptions, stride: shape.context / 2 },
    { stride: shape.context / 2, adaptationRate: 0 },
  ];
  await Promise.all(threads.map((thread) => thread.run("score", sample.slice(0, shape.context + 1), inferenceOptions)));
  for (const candidate of candidates) {
    // Measures all threads concurrently, since they may share a GPU.
    const elapsedMs = Math.max(
      ...(await Promise.all(threads.map((thread) => thread.run("measureScoringMs", sample, candidate)))),
    );
    if (((elapsedMs / 1000 / sample.length) * SERVING_BUDGET.tokens) / threads.length <= SERVING_BUDGET.seconds)
      return candidate;
  }
  return { stride: shape.context, adaptationRate: 0 };
}

/** Compares the default, a lower and a higher `adaptationRate` on the same documents; the optimum is model-specific. */
async function selectAdaptationRate(
  threads: ScorerThread[],
  defaultOptions: InferenceOptions,
  documents: number[][],
  deadlineMs: number,
): Promise<InferenceOptions> {
  const trials = [1, 0.4, 2.5].map((factor) => ({
    inferenceOptions: { ...defaultOptions, adaptationRate: defaultOptions.adaptationRate * factor },
    nats: 0,
  }));
  const pendingDocuments = documents
    .values()
    .drop(4)
    .take(8)
    .map((tokens) => tokens.slice(0, 2000));
  const runTrials = async (thread: ScorerThread) => {
    for (let next = pendingDocuments.next(); !next.done && Date.now() < deadlineMs; next = pendingDocuments.next())
      for (const trial of trials) {
        const nats = await thread.run("computeEnsembleLoss", next.value, trial.inferenceOptions);
        trial.nats += nats;
      }
  };
  await Promise.all(threads.map(runTrials));
  return trials.reduce((best, trial) => (trial.nats < best.nats ? trial : best)).inferenceOptions;
}
