// Ablates the training settings of the neural recipe: trains a small network on `TOKEN_BUDGET` tokens per variant, and
// scores withheld text without adaptation. Takes about seven CPU minutes.
// Usage: node bench/neural-training.ts [DATA]

import { join } from "node:path";
import { countBytes, type Document, readCorpus, splitCorpus } from "../src/lm/corpus.ts";
import { Ensemble, type StoredMember } from "../src/lm/neural/inference/ensemble.ts";
import { createEnsembleScorer } from "../src/lm/neural/inference/scorer.ts";
import { trainVocabulary, Vocabulary } from "../src/lm/neural/model/vocabulary.ts";
import { SETTINGS, type Settings } from "../src/lm/neural/settings.ts";
import { trainMember } from "../src/lm/neural/training/member.ts";
import { planTraining } from "../src/lm/neural/training/plan.ts";
import { sum } from "../src/lm/sum.ts";
import { createTokenStream } from "../src/lm/transformer/batches.ts";
import { findFastestPrecision, retainFreedMemory, setThreads } from "../src/tensor/index.ts";
import { useEngine } from "../src/toolchain/engine.ts";
import { getCpuMs } from "./lm/measure.ts";

const TOKEN_BUDGET = 600_000;

await useEngine();
setThreads(1);
retainFreedMemory();
const files = readCorpus(join(process.argv[2] ?? "../shared/data/babylm", "corpus"));
const { training, withheld } = splitCorpus(files, { withheldBytes: 1e6 });
const testDocuments = withheld.slice(0, 16);
const vocabulary = new Vocabulary(trainVocabulary(training, 2048));
const deviceOptions = { device: "cpu", precision: findFastestPrecision("cpu") } as const;

async function measureVariant(
  name: string,
  documents: Document[],
  overrides: Partial<Settings>,
  seeds = [1],
): Promise<void> {
  const stream = createTokenStream(documents.map(({ bytes }) => vocabulary.encode(bytes)));
  const plan = planTraining({
    settings: { ...SETTINGS, size: { layers: 2, width: 128 }, maxEnsembleSize: 1, valueResidual: true, ...overrides },
    device: "cpu",
    threadCount: 1,
    seconds: 1,
    vocabularySize: vocabulary.size,
    corpusTokens: stream.length,
    measureTokensPerSecond: () => TOKEN_BUDGET,
  });
  const memberLoaders: (() => StoredMember)[] = [];
  for (const seed of seeds) {
    const startMs = getCpuMs();
    const member = await trainMember({
      poolConfig: { ...plan, ...deviceOptions, stream, seed },
      schedule: { ...plan.schedule, maxTokenCount: TOKEN_BUDGET },
      threadCount: 1,
      nowMs: getCpuMs,
      deadlineMs: Number.POSITIVE_INFINITY,
      onStep() {},
    });
    const seconds = (getCpuMs() - startMs) / 1000;
    memberLoaders.push(() => member);
    const scorer = createEnsembleScorer(new Ensemble({ ...deviceOptions, shape: plan.shape, memberLoaders }));
    const logprobs = testDocuments.flatMap(({ bytes }) => [
      ...scorer.score([...vocabulary.encode(bytes)], { stride: 64, adaptationRate: 0 }),
    ]);
    const bitsPerByte = -sum(logprobs) / Math.LN2 / countBytes(testDocuments);
    console.log(
      `${bitsPerByte.toFixed(4)} bits per byte  ${seconds.toFixed(0)} CPU s  ${name}, members: ${memberLoaders.length}`,
    );
  }
}

const singleEpochDocuments = training.slice(0, 300);
await measureVariant("all but the logit cap", singleEpochDocuments, {});
await measureVariant("logit cap 15", singleEpochDocuments, { logitCap: 15 });
await measureVariant("no value residual", singleEpochDocuments, { valueResidual: false });
await measureVariant("no pair embedding", singleEpochDocuments, { pairEmbedding: false });
await measureVariant("no token shift", singleEpochDocuments, { tokenShift: false });
await measureVariant("AdamW in place of Muon", singleEpochDocuments, { muon: false });

// Small enough that `TOKEN_BUDGET` is about ten epochs, as the whole corpus would be on a GPU.
const multiEpochDocuments = training
  .slice(0, 200)
  .map((document) => ({ ...document, bytes: document.bytes.subarray(0, 900) }));
await measureVariant("ten epochs, regularised", multiEpochDocuments, {}, [1, 2]);
await measureVariant("ten epochs, not regularised", multiEpochDocuments, { regularise: false });
