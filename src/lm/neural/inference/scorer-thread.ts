// The worker thread that scores documents, both for the server and for calibration on withheld text.

import { workerData } from "node:worker_threads";
import { bestDevice, restoreTensors, setThreads } from "../../../tensor/index.ts";
import type { MixerModel } from "../../mixer/model/model.ts";
import { sum } from "../../sum.ts";
import { registerJobHandlers } from "../../threads.ts";
import { loadIndex, loadMember } from "../model/checkpoint.ts";
import { Gate } from "../model/gate.ts";
import { Vocabulary } from "../model/vocabulary.ts";
import { measureDeviceMs } from "../training/timing.ts";
import { Ensemble, type InferenceOptions } from "./ensemble.ts";
import { createEnsembleScorer, GatedScorer } from "./scorer.ts";
import { TrieWalker } from "./trie-walker.ts";

export interface ScorerThreadData {
  directory: string;
  mixer?: MixerModel;
  useGate: boolean;
}

const { directory, mixer, useGate }: ScorerThreadData = workerData;
setThreads(1);
const { description, gate: gateWeights } = loadIndex(directory);
const device = bestDevice();
const memberLoaders = Array.from(
  { length: description.memberCount },
  (_, memberIndex) => () => loadMember(directory, memberIndex),
);
const ensemble = new Ensemble({ shape: description.shape, memberLoaders, device, precision: description.precision });
const gate = new Gate();
if (useGate && Object.keys(gateWeights).length) restoreTensors(gate.parameters.named, gateWeights);
const vocabulary = new Vocabulary(description.tokenStrings);
const ensembleScorer = createEnsembleScorer(ensemble);
const gatedScorer =
  mixer &&
  new GatedScorer({
    ensemble,
    createTrieWalker: () => new TrieWalker(vocabulary, mixer),
    gate,
    parents: vocabulary.parents,
  });
const scorer = gatedScorer ?? ensembleScorer;

const jobs = {
  score: (tokens: number[], inferenceOptions: InferenceOptions) => scorer.score(tokens, inferenceOptions),
  dist: (prefix: number[], inferenceOptions: InferenceOptions) => scorer.dist(prefix, inferenceOptions),
  measureScoringMs: (tokens: number[], inferenceOptions: InferenceOptions) =>
    measureDeviceMs(device, () => scorer.score(tokens, inferenceOptions)),
  computeEnsembleLoss: (tokens: number[], inferenceOptions: InferenceOptions) =>
    -sum(ensembleScorer.score(tokens, inferenceOptions)),
  extractGateExamples: (tokens: number[], inferenceOptions: InferenceOptions) =>
    gatedScorer!.extractGateExamples(tokens, inferenceOptions),
};

export type ScorerJobs = typeof jobs;
registerJobHandlers(jobs);
