import { readCorpus, splitCorpus } from "../corpus.ts";
import { getTrainingBudget, requireEnvironmentVariable } from "../environment.ts";
import { TrainingLog } from "../log.ts";
import { runMixerStage } from "./training/stage.ts";

const { seconds, deadlineMs } = getTrainingBudget();
const outputDirectory = requireEnvironmentVariable("OUTPUT_DIR");
const { training } = splitCorpus(readCorpus(requireEnvironmentVariable("CORPUS_DIR")));
await runMixerStage({
  documents: training,
  outputDirectory,
  log: new TrainingLog(outputDirectory, seconds),
  deadlineMs,
});
