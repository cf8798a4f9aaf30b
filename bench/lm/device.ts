// The steps of bench/gpu.sh that run in Node. Without CUDA they rehearse on the CPU, at a small size.
// Usage: node bench/lm/device.ts build | agree | peak | train RECIPE DATA OUT SECONDS | score RECIPE DATA OUT

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadBaseline } from "../../src/lm/baseline/model.ts";
import { loadNeural } from "../../src/lm/neural/inference/language-model.ts";
import { SETTINGS } from "../../src/lm/neural/settings.ts";
import { GradientPool } from "../../src/lm/neural/training/gradient-pool.ts";
import { trainMember } from "../../src/lm/neural/training/member.ts";
import {
  computeFlopsPerToken,
  createTransformerConfig,
  MAX_VOCABULARY_SIZE,
  planTraining,
} from "../../src/lm/neural/training/plan.ts";
import type { LanguageModel } from "../../src/lm/server.ts";
import {
  bestDevice,
  cat,
  type Device,
  noGrad,
  type Precision,
  Random,
  scope,
  setThreads,
  tensor,
} from "../../src/tensor/index.ts";
import { useEngine } from "../../src/toolchain/engine.ts";
import { computeBitsPerByte, countUtf8Bytes, readTexts } from "./measure.ts";

const H100_BFLOAT16_FLOPS = 989e12;

const engine = await useEngine({ onProgress: ({ stage }) => console.log(stage) });
const [step, recipe, dataDirectory, outputDirectory, seconds] = process.argv.slice(2) as [
  string,
  string,
  string,
  string,
  string,
];
const device = bestDevice();
const random = new Random(1);
const tokenStream = Int16Array.from({ length: 1 << 20 }, () => random.nextInt(256));

function reportCheck(passed: boolean, message: string): void {
  console.log(`${passed ? "ok" : "FAILED"}: ${message}`);
  if (!passed) process.exitCode = 1;
}

function compareGradients(): void {
  const shape = createTransformerConfig({ layers: 2, width: 128 }, SETTINGS, 256);
  const computeGradient = (device: Device, precision: Precision) => {
    using pool = new GradientPool({ stream: tokenStream, shape, batchSize: 4, dropout: 0, seed: 1, device, precision });
    // Weights that start at zero would hide the gradients behind them.
    const noise = new Random(2);
    for (const weight of pool.parameters.all) {
      const values = Array.from({ length: weight.flatten().size(0) }, () => 0.03 * noise.normal());
      noGrad(() => weight.add_(tensor(values, weight.shape, { device })));
    }
    pool.accumulateGradient();
    return scope(() => cat(pool.takeMeanGradients().map((gradient) => gradient.flatten())).to("cpu"));
  };
  const expected = computeGradient("cpu", "float32");
  for (const [precision, limit] of [
    ["float32", 1e-3],
    ["bfloat16", 0.1],
  ] as const) {
    const error = Math.sqrt(
      computeGradient(device, precision).sub(expected).square().sum().item() / expected.square().sum().item(),
    );
    reportCheck(
      error < limit,
      `${device} ${precision} gradients differ from the CPU's by ${error.toExponential(1)} (limit ${limit})`,
    );
  }
}

/** Whole training steps, optimisers included, of the network that an hour on an H100 would choose. */
async function measurePeakThroughput(): Promise<void> {
  setThreads(1);
  const size = device === "cuda" ? { layers: 12, width: 768 } : { layers: 2, width: 128 };
  const plan = planTraining({
    ...{ settings: { ...SETTINGS, size }, device, threadCount: 1, seconds: device === "cuda" ? 3600 : 10 },
    ...{ vocabularySize: MAX_VOCABULARY_SIZE, corpusTokens: 16e6, measureTokensPerSecond: () => 400_000 },
  });
  const samples: { ms: number; tokens: number }[] = [];
  await trainMember({
    poolConfig: { ...plan, stream: tokenStream, seed: 1, device, precision: "bfloat16" },
    ...{
      schedule: plan.schedule,
      threadCount: 1,
      nowMs: Date.now,
      deadlineMs: Date.now() + (device === "cuda" ? 30_000 : 8000),
    },
    onStep: ({ tokens }) => samples.push({ ms: performance.now(), tokens }),
  });
  const [warmSample, lastSample] = [samples[samples.length >> 2]!, samples.at(-1)!];
  const tokensPerSecond = (1000 * (lastSample.tokens - warmSample.tokens)) / (lastSample.ms - warmSample.ms);
  const flops = tokensPerSecond * computeFlopsPerToken(plan.shape);
  const peakPercent = ((100 * flops) / H100_BFLOAT16_FLOPS).toFixed(2);
  console.log(
    `${tokensPerSecond.toFixed(0)} tokens a second, ${(flops / 1e12).toFixed(2)} TFLOP/s: ${peakPercent}% of an H100's peak (target: 35%)`,
  );
}

async function trainRecipe(): Promise<void> {
  mkdirSync(outputDirectory, { recursive: true });
  Object.assign(process.env, {
    CORPUS_DIR: join(dataDirectory, "corpus"),
    OUTPUT_DIR: outputDirectory,
    TRAIN_BUDGET_SECONDS: seconds,
  });
  await import(`../../src/lm/${recipe}/train.ts`);
  reportCheck(
    process.uptime() < Number(seconds),
    `${recipe} trained in ${process.uptime().toFixed(0)} of ${seconds} s`,
  );
}

async function scoreModel(model: LanguageModel): Promise<void> {
  const texts = readTexts(join(dataDirectory, "validation.jsonl"));
  const startMs = performance.now();
  const bitsPerByte = await computeBitsPerByte(model, texts);
  console.log(
    `${recipe}: ${bitsPerByte.toFixed(4)} bits per byte at ${(countUtf8Bytes(texts) / (performance.now() - startMs)).toFixed(1)} KB/s`,
  );
  writeFileSync(join(outputDirectory, "bits-per-byte"), String(bitsPerByte));

  const errors = texts.slice(0, 16).map(async (text) => {
    const { tokens, logprobs } = await model.score(Buffer.from(text));
    const tokenIndex = random.nextInt(tokens.length);
    const dist = Array.from(await model.dist(Array.from(tokens).slice(0, tokenIndex)));
    return (
      Math.abs(dist[tokens[tokenIndex]!]! - logprobs[tokenIndex]!) +
      Math.abs(Math.log(dist.reduce((sum, logprob) => sum + Math.exp(logprob), 0)))
    );
  });
  const maxError = Math.max(...(await Promise.all(errors)));
  reportCheck(
    maxError < 0.001,
    `/score and a normalised /dist agree within ${maxError.toExponential(1)} nats (limit 0.001)`,
  );
}

if (step === "build") console.log(`libtorch ${engine.libtorch.version} on ${device}`);
else if (step === "agree") compareGradients();
else if (step === "peak") await measurePeakThroughput();
else if (step === "train") await trainRecipe();
else if (recipe === "baseline") await scoreModel(loadBaseline(outputDirectory));
else {
  await using model = await loadNeural(outputDirectory);
  await scoreModel(model);
}
