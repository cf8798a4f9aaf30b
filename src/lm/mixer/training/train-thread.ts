import { workerData } from "node:worker_threads";
import { registerJobHandlers } from "../../threads.ts";
import { CORPUS_CHAINS, selectCorpusContexts } from "../contexts.ts";
import { History } from "../history.ts";
import { Session, stripPadding } from "../inference/session.ts";
import type { MixerModel } from "../model/model.ts";
import { CorpusTable } from "../model/table.ts";

const model: MixerModel = workerData;
const table = new CorpusTable(new Int32Array(model.counts.buffer), CORPUS_CHAINS);
const session = new Session(model);
const initialWeights = new Float32Array(model.weights.length);

const jobs = {
  /** Adds `document` to the corpus counts, and returns the number of entries inserted. */
  countDocument(document: Uint8Array, canInsert: boolean): number {
    const bytes = stripPadding(document);
    const history = new History(model.genreCosts);
    table.insertedCount = 0;
    for (let index = 0; index < bytes.length; index++) {
      selectCorpusContexts(table, history);
      table.countByte(bytes[index]!, canInsert);
      history.push(bytes[index]!);
    }
    return table.insertedCount;
  },

  /**
   * Scores `document` with online learning, as in inference, and returns its loss in nats. Adds `metaStepSize` times
   * the weight change to the shared weights (as in Reptile), which optimises them as an initialisation.
   */
  learnDocument(document: Uint8Array, learningRateScale: number, metaStepSize: number): number {
    const { weights } = session.predictor;
    session.reset(learningRateScale);
    initialWeights.set(weights);
    let nats = 0;
    for (let index = 0; index < document.length; index++) nats -= session.advance(document[index]!);
    const sharedWeights = model.weights;
    for (let index = 0; index < weights.length; index++) {
      const delta = weights[index]! - initialWeights[index]!;
      if (delta !== 0) sharedWeights[index]! += metaStepSize * delta;
    }
    return nats;
  },
};

export type TrainingJobs = typeof jobs;
registerJobHandlers(jobs);
