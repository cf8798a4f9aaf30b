import { retainFreedMemory } from "../../tensor/index.ts";
import { readCorpus } from "../corpus.ts";
import { getTrainingBudget, requireEnvironmentVariable } from "../environment.ts";
import { trainNeural } from "./training/trainer.ts";

retainFreedMemory();
const files = readCorpus(requireEnvironmentVariable("CORPUS_DIR"));
await trainNeural({ files, outputDirectory: requireEnvironmentVariable("OUTPUT_DIR"), budget: getTrainingBudget() });
