import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { countBytes, readCorpus, splitCorpus } from "../corpus.ts";
import { getTrainingBudget, requireEnvironmentVariable } from "../environment.ts";
import { NgramModel } from "./model.ts";

const { deadlineMs } = getTrainingBudget();
const outputPath = join(requireEnvironmentVariable("OUTPUT_DIR"), "ngram-v1.bin");
const { training } = splitCorpus(readCorpus(requireEnvironmentVariable("CORPUS_DIR")));
const model = NgramModel.createForCorpusSize(countBytes(training));

let countedBytes = 0;
for (const { bytes } of training) {
  model.countNgrams(bytes);
  countedBytes += bytes.length;
  if (Date.now() > deadlineMs) break;
}
writeFileSync(outputPath, model.table);
console.log(`counted the n-grams of ${countedBytes} of ${countBytes(training)} bytes`);
