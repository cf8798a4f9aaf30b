import { availableParallelism } from "node:os";
import { retainFreedMemory, setThreads } from "../../tensor/index.ts";
import { readCorpus } from "../corpus.ts";
import { getTrainingBudget, requireEnvironmentVariable } from "../environment.ts";
import { trainBaseline } from "./trainer.ts";

retainFreedMemory();
setThreads(availableParallelism());
const files = readCorpus(requireEnvironmentVariable("CORPUS_DIR"));
trainBaseline({ files, outputDirectory: requireEnvironmentVariable("OUTPUT_DIR"), budget: getTrainingBudget() });
