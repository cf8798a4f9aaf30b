// Training has two operations. Counting (fast) adds a document to the count table. Learning (slow) trains the mixing
// network on a document, and must precede the counting of that document and its neighbours, or the network would
// overweight the counts. The corpus is therefore processed in slices, each learned and then counted. Under a short
// budget, only the last slices are learned.

import { availableParallelism } from "node:os";
import { countBytes, type Document } from "../../corpus.ts";
import { Thread } from "../../threads.ts";
import { initializeMixer, type MixerModel } from "../model/model.ts";
import { MAX_LOAD_FACTOR } from "../model/table.ts";
import { SETTINGS } from "../settings.ts";
import type { TrainingJobs } from "./train-thread.ts";

/** Each slice's end, as a fraction of each file. The first slice is only counted. */
const SLICE_END_FRACTIONS = [0.5, 0.6, 0.7, 0.8, 0.9, 1];
/** The fraction of the time reserved for learning, even if some text is then not counted. */
const MIN_LEARNING_FRACTION = 0.25;
/** Initial estimates of one thread's speed, used to size the table and to schedule until measurements exist. */
const COUNT_MS_PER_BYTE = 0.0012;
const LEARN_TO_COUNT_COST_RATIO = 5;
/** Estimates the save time: this many table bytes take as long as counting one byte, so it scales with machine load. */
const SAVED_BYTES_PER_COUNTED_BYTE = 600;

export interface TrainingProgress {
  countedBytes: number;
  learnedBytes: number;
  /** The total loss of the learned bytes, each measured before it was learned or counted. */
  learnedNats: number;
}

export interface TrainingOptions {
  /** Shuffled, as returned by `splitCorpus`. */
  documents: readonly Document[];
  /**
   * Epoch milliseconds. Training reserves time for `saveMixer` before it, and ends early if the corpus is exhausted.
   */
  deadlineMs: number;
  threadCount?: number;
  onProgress?: (progress: TrainingProgress) => void;
}

export async function trainMixer(options: TrainingOptions): Promise<MixerModel> {
  const { documents, deadlineMs, threadCount = Math.min(availableParallelism(), 16) } = options;
  const countableBytes =
    (Math.max(deadlineMs - Date.now(), 0) * (1 - MIN_LEARNING_FRACTION) * threadCount) / COUNT_MS_PER_BYTE;
  const model = initializeMixer(documents, Math.min(countBytes(documents), countableBytes));
  const moduleUrl = new URL("./train-thread.ts", import.meta.url);
  const pool = Array.from({ length: threadCount }, () => new Thread<TrainingJobs>(moduleUrl, model));
  try {
    // Excludes thread start-up from the measured counting speed.
    await Promise.all(pool.map((thread) => thread.run("countDocument", new Uint8Array(), false)));
    await new MixerTrainer(model, pool, options).run(partitionIntoSlices(documents));
  } finally {
    await Promise.all(pool.map((thread) => thread.stop()));
  }
  return model;
}

function partitionIntoSlices(documents: readonly Document[]): Document[][] {
  const fileSizes = new Map<string, number>();
  for (const { genre, start, bytes } of documents)
    fileSizes.set(genre, Math.max(fileSizes.get(genre) ?? 0, start + bytes.length));
  const findSliceIndex = ({ genre, start, bytes }: Document) =>
    SLICE_END_FRACTIONS.findIndex((fraction) => start + bytes.length <= fraction * fileSizes.get(genre)!);
  return SLICE_END_FRACTIONS.map((_, slice) => documents.filter((document) => findSliceIndex(document) === slice));
}

class MixerTrainer {
  private readonly model: MixerModel;
  private readonly pool: Thread<TrainingJobs>[];
  private readonly options: TrainingOptions;
  private readonly progress = { countedBytes: 0, learnedBytes: 0, learnedNats: 0 };
  private readonly elapsedMs = { counting: 0, learning: 0 };
  private entryCount = 0;

  constructor(model: MixerModel, pool: Thread<TrainingJobs>[], options: TrainingOptions) {
    this.model = model;
    this.pool = pool;
    this.options = options;
  }

  async run(slices: Document[][]): Promise<void> {
    const minLearningMs = (this.options.deadlineMs - Date.now()) * MIN_LEARNING_FRACTION;
    const getReservedLearningMs = () => Math.max(minLearningMs - this.elapsedMs.learning, 0);
    for (const [index, slice] of slices.entries()) {
      const deadlineMs = this.options.deadlineMs - this.savingMs;
      const laterBytes = countBytes(slices.slice(index + 1).flat());
      const isLast = index === slices.length - 1;
      const slackMs = deadlineMs - Date.now() - (countBytes(slice) + laterBytes) * this.countMsPerByte;
      const laterLearningMs = laterBytes * this.learnMsPerByte;
      if (isLast)
        await this.learnSlice(slice, Math.min(Date.now() + Math.max(slackMs, getReservedLearningMs()), deadlineMs), 0);
      else if (index > 0) await this.learnSlice(slice, Date.now() + slackMs - laterLearningMs, laterLearningMs);
      await this.countSlice(slice, isLast ? deadlineMs : deadlineMs - getReservedLearningMs());
    }
  }

  private get savingMs(): number {
    return (
      (this.model.counts.buffer.byteLength / SAVED_BYTES_PER_COUNTED_BYTE) * this.countMsPerByte * this.pool.length
    );
  }

  private get countMsPerByte(): number {
    const { countedBytes } = this.progress;
    return countedBytes ? this.elapsedMs.counting / countedBytes : COUNT_MS_PER_BYTE / this.pool.length;
  }

  private get learnMsPerByte(): number {
    const { learnedBytes } = this.progress;
    return learnedBytes ? this.elapsedMs.learning / learnedBytes : LEARN_TO_COUNT_COST_RATIO * this.countMsPerByte;
  }

  private async countSlice(slice: Document[], deadlineMs: number): Promise<void> {
    this.elapsedMs.counting += await this.dispatchDocuments(slice, deadlineMs, async (thread, bytes) => {
      const insertedCount = await thread.run(
        "countDocument",
        bytes,
        this.entryCount < (this.model.counts.buffer.byteLength / 4) * MAX_LOAD_FACTOR,
      );
      this.entryCount += insertedCount;
      this.progress.countedBytes += bytes.length;
    });
  }

  /** `laterLearningMs` is the learning time planned for later slices. Rates decay with the remaining learning time. */
  private async learnSlice(slice: Document[], deadlineMs: number, laterLearningMs: number): Promise<void> {
    const [startMs, sliceBytes] = [Date.now(), countBytes(slice)];
    let startedBytes = 0;
    this.elapsedMs.learning += await this.dispatchDocuments(slice, deadlineMs, async (thread, bytes) => {
      const sliceElapsedMs = Math.max(Date.now() - startMs, 1);
      const remainingMs =
        laterLearningMs +
        Math.min(deadlineMs - Date.now(), (sliceElapsedMs * (sliceBytes - startedBytes)) / startedBytes);
      const remainingFraction =
        Math.max(remainingMs, 0) / (Math.max(remainingMs, 0) + sliceElapsedMs + this.elapsedMs.learning);
      startedBytes += bytes.length;
      const learningRateScale = SETTINGS.servingRate + (1 - SETTINGS.servingRate) * remainingFraction;
      // Threads that start from the same weights compute correlated updates, whose sum must not overshoot.
      const metaStepSize = Math.min(1, 1.5 / this.pool.length, SETTINGS.lastShare + 2 * remainingFraction);
      const nats = await thread.run("learnDocument", bytes, learningRateScale, metaStepSize);
      this.progress.learnedNats += nats;
      this.progress.learnedBytes += bytes.length;
    });
  }

  /** Dispatches `documents` to the pool until all are done or `deadlineMs` passes. Returns the elapsed milliseconds. */
  private async dispatchDocuments(
    documents: Document[],
    deadlineMs: number,
    processDocument: (thread: Thread<TrainingJobs>, bytes: Uint8Array) => Promise<void>,
  ): Promise<number> {
    const startMs = Date.now();
    let nextIndex = 0;
    // Keeps two jobs pending per thread, so that no worker waits for the main thread.
    const dispatchLoops = [...this.pool, ...this.pool].map(async (thread) => {
      while (nextIndex < documents.length && Date.now() < deadlineMs) {
        // Posting a view would copy its whole underlying buffer, which is the entire corpus file.
        await processDocument(thread, new Uint8Array(documents[nextIndex++]!.bytes));
        this.options.onProgress?.({ ...this.progress });
      }
    });
    await Promise.all(dispatchLoops);
    return Date.now() - startMs;
  }
}
