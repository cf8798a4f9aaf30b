// Compares the baseline with the neural recipe's transformer alone, trained for a quarter of the CPU time. Each trains
// on one thread against a CPU-time deadline that includes tokenisation, so machine load does not affect the result.
// Usage: node bench/learning-speed.ts [DATA] [--seconds 1200] [--keep DIR]. Checkpoints already in DIR are reused.

import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { CHECKPOINT_FILE } from "../src/lm/baseline/checkpoint.ts";
import { loadBaseline } from "../src/lm/baseline/model.ts";
import { trainBaseline } from "../src/lm/baseline/trainer.ts";
import { readCorpus } from "../src/lm/corpus.ts";
import { loadNeural } from "../src/lm/neural/inference/language-model.ts";
import { INDEX_FILE } from "../src/lm/neural/model/checkpoint.ts";
import { SETTINGS } from "../src/lm/neural/settings.ts";
import { trainNeural } from "../src/lm/neural/training/trainer.ts";
import { retainFreedMemory, setThreads } from "../src/tensor/index.ts";
import { useEngine } from "../src/toolchain/engine.ts";
import { computeBitsPerByte, getCpuMs, readTexts } from "./lm/measure.ts";

await useEngine();
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "1200" }, keep: { type: "string" } },
});
const dataDirectory = positionals[0] ?? "../shared/data/babylm";
const seconds = Number(values.seconds);
await using temporaryDirectory = await createTemporaryDirectory();
const outputDirectory = values.keep ?? temporaryDirectory.path;
mkdirSync(outputDirectory, { recursive: true });
setThreads(1);
retainFreedMemory();

const files = readCorpus(join(dataDirectory, "corpus"));
const createTrainingOptions = (seconds: number) => ({
  files,
  outputDirectory,
  nowMs: getCpuMs,
  budget: { seconds, deadlineMs: getCpuMs() + 1000 * seconds },
});
const settings = { ...SETTINGS, mixer: false, adaptation: false };
if (!existsSync(join(outputDirectory, INDEX_FILE)))
  await trainNeural({ ...createTrainingOptions(seconds / 4), threadCount: 1, settings });
if (!existsSync(join(outputDirectory, CHECKPOINT_FILE))) trainBaseline(createTrainingOptions(seconds));

const texts = readTexts(join(dataDirectory, "validation.jsonl"));
const baselineBitsPerByte = await computeBitsPerByte(loadBaseline(outputDirectory), texts);
console.log(`baseline, ${seconds} CPU s: ${baselineBitsPerByte.toFixed(4)} bits per byte`);
await using transformer = await loadNeural(outputDirectory, settings);
const transformerBitsPerByte = await computeBitsPerByte(transformer, texts);
console.log(
  `transformer alone, ${seconds / 4} CPU s, no adaptation: ${transformerBitsPerByte.toFixed(4)} (target: at most the baseline's)`,
);
