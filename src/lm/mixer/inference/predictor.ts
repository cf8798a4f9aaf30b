import {
  CORPUS_CHAINS,
  DOCUMENT_CHAINS,
  FEATURE_ROW_COUNTS,
  selectCorpusContexts,
  selectDocumentContexts,
  writeFeatures,
} from "../contexts.ts";
import { History } from "../history.ts";
import type { MixerModel } from "../model/model.ts";
import { type ContextTable, CorpusTable, DocumentTable, MAX_PROBE_LENGTH } from "../model/table.ts";
import { ByteTree, MAX_DEPTH } from "../model/tree.ts";
import { SETTINGS } from "../settings.ts";
import { createKernel, type Kernel } from "../simd/kernel.ts";
import {
  BYTE_ROW_COUNT,
  CONTEXT_COUNT,
  CORPUS_CONTEXT_COUNT,
  DISTINCT_BUCKET_COUNT,
  DOCUMENT_SLOT_COUNT,
  ROW_BYTES,
  SCRATCH,
  TOTAL_BUCKET_COUNT,
  WEIGHT_COUNT,
  WEIGHTS,
} from "../simd/layout.ts";

const MAX_LOGIT = 16;
const DISTINCT_COUNT_BUCKET = Uint8Array.from(
  { length: MAX_PROBE_LENGTH + 1 },
  (_, distinctCount) => [1, 2, 3, 4, 6, 10, 18].filter((threshold) => distinctCount >= threshold).length,
);

/** Predicts one document byte by byte, with online learning on a private copy of the weights. */
export class Predictor {
  readonly weights: Float32Array;
  history: History;
  private readonly model: MixerModel;
  private readonly tree: ByteTree;
  private readonly kernel: Kernel;
  private readonly corpusTable: CorpusTable;
  private readonly documentTable: DocumentTable;
  private readonly totals: Int32Array;
  private readonly entries: Int32Array;
  private readonly byteRows: Int32Array;
  private readonly features = new Int32Array(FEATURE_ROW_COUNTS.length);
  /** The probability of the selected child at each depth of the last predicted path. */
  private readonly branchProbabilities = new Float64Array(MAX_DEPTH);
  /** The number of table entries gathered for the next byte, or -1 before `gatherContexts` has run. */
  private entryCount = -1;
  private learningRateScale = 0;

  constructor(model: MixerModel) {
    this.kernel = createKernel(model.counts);
    const { buffer } = this.kernel;
    this.model = model;
    this.tree = new ByteTree(model.byteCounts);
    this.corpusTable = new CorpusTable(new Int32Array(model.counts.buffer), CORPUS_CHAINS);
    this.documentTable = new DocumentTable(
      new Int32Array(buffer, SCRATCH.documentSlots, DOCUMENT_SLOT_COUNT),
      DOCUMENT_CHAINS,
    );
    this.totals = new Int32Array(buffer, SCRATCH.totals, CONTEXT_COUNT);
    this.history = new History(model.genreCosts);
    this.weights = new Float32Array(buffer, 0, WEIGHT_COUNT);
    this.entries = new Int32Array(buffer, SCRATCH.entries);
    this.byteRows = new Int32Array(buffer, SCRATCH.byteRows, BYTE_ROW_COUNT);
    new Uint8Array(buffer).set(this.tree.sharedDepth, SCRATCH.sharedDepth);
    this.reset();
  }

  /** Restores the trained weights, and clears the document's counts and history. */
  reset(learningRateScale: number = SETTINGS.servingRate): void {
    this.learningRateScale = learningRateScale;
    this.weights.set(this.model.weights);
    this.documentTable.clear();
    this.setHistory(new History(this.model.genreCosts));
  }

  predictByte(byte: number): number {
    const path = this.preparePath(byte);
    let probability = 1;
    for (let depth = 0; depth < path.length; depth++) probability *= this.predictBranch(path, depth);
    return probability;
  }

  /**
   * Returns `predictByte` for all 256 bytes, evaluating each tree node once. Below a node whose probability is under
   * `pruningThreshold`, each branch gets 0.5: the result still sums to 1, and is several times faster.
   */
  predictDistribution(pruningThreshold = 0): Float64Array {
    const { leaves, paths, sharedDepth } = this.tree;
    const probabilities = new Float64Array(256);
    const nodeProbabilities = new Float64Array(MAX_DEPTH + 1).fill(1);
    const rightProbabilities = new Float64Array(MAX_DEPTH);
    let previousByte = -1;
    for (const byte of leaves) {
      const path = paths[byte]!;
      let depth = 0;
      if (previousByte >= 0) {
        // This is the leftmost leaf in the right subtree of its lowest common ancestor with `previousByte`.
        depth = sharedDepth[256 * previousByte + byte]! + 1;
        nodeProbabilities[depth] = nodeProbabilities[depth - 1]! * rightProbabilities[depth - 1]!;
      }
      if (depth < path.length && nodeProbabilities[depth]! >= pruningThreshold) this.preparePath(byte);
      for (; depth < path.length; depth++) {
        const leftProbability = nodeProbabilities[depth]! >= pruningThreshold ? this.predictBranch(path, depth) : 0.5;
        rightProbabilities[depth] = 1 - leftProbability;
        nodeProbabilities[depth + 1] = nodeProbabilities[depth]! * leftProbability;
      }
      probabilities[byte] = nodeProbabilities[depth]!;
      previousByte = byte;
    }
    return probabilities;
  }

  /** Returns the probability of `byte`, computed before the weights and document counts are updated with it. */
  predictAndUpdate(byte: number): number {
    const probability = this.predictByte(byte);
    const path = this.tree.paths[byte]!;
    for (let depth = 0; depth < path.length; depth++) {
      const branch = path[depth]!;
      const error = 1 - this.branchProbabilities[depth]!;
      if (error > SETTINGS.negligibleError)
        this.kernel.learnBranch(depth, branch >> 1, error * this.learningRateScale * (2 * (branch & 1) - 1));
    }
    this.kernel.learnByte();
    this.documentTable.countByte(byte);
    this.pushHistory(byte);
    return probability;
  }

  /** Appends `byte` to the history without learning, so `setHistory` with an earlier copy undoes it. */
  pushHistory(byte: number): void {
    this.history.push(byte);
    this.entryCount = -1;
  }

  setHistory(history: History): void {
    this.history = history;
    this.entryCount = -1;
  }

  private preparePath(byte: number): Int32Array {
    if (this.entryCount < 0) this.gatherContexts();
    const path = this.tree.paths[byte]!;
    this.kernel.computeSubtreeCounts(this.entryCount, byte, path.length);
    return path;
  }

  /** The probability of the child that `path` selects at `depth`. */
  private predictBranch(path: Int32Array, depth: number): number {
    const branch = path[depth]!;
    const logit = this.kernel.predictBranch(depth, branch >> 1, branch & 1);
    const leftProbability = 1 / (1 + Math.exp(Math.min(Math.max(logit, -MAX_LOGIT), MAX_LOGIT)));
    const branchProbability = branch & 1 ? 1 - leftProbability : leftProbability;
    this.branchProbabilities[depth] = branchProbability;
    return branchProbability;
  }

  private gatherContexts(): void {
    const { corpusTable, documentTable, history, entries, byteRows, features, kernel } = this;
    selectCorpusContexts(corpusTable, history);
    selectDocumentContexts(documentTable, history);
    const corpusEntryCount = corpusTable.gatherEntries(kernel.gatherCorpus, entries, 0, 0);
    this.entryCount = documentTable.gatherEntries(
      kernel.gatherDocument,
      entries,
      corpusEntryCount,
      CORPUS_CONTEXT_COUNT,
    );
    this.selectByteRows(corpusTable, 0);
    this.selectByteRows(documentTable, CORPUS_CONTEXT_COUNT);
    writeFeatures(features, history);
    for (let feature = 0, firstRow = 0; feature < features.length; firstRow += FEATURE_ROW_COUNTS[feature++]!)
      byteRows[CONTEXT_COUNT + feature] =
        WEIGHTS.features + (firstRow + (features[feature]! & (FEATURE_ROW_COUNTS[feature]! - 1))) * ROW_BYTES;
    kernel.beginByte();
  }

  private selectByteRows({ distinctCounts }: ContextTable, firstContext: number): void {
    for (let index = 0; index < distinctCounts.length; index++) {
      const totalBucket = distinctCounts[index]
        ? Math.min(32 - Math.clz32(this.totals[firstContext + index]!), TOTAL_BUCKET_COUNT - 1)
        : 0;
      const state =
        ((firstContext + index) * TOTAL_BUCKET_COUNT + totalBucket) * DISTINCT_BUCKET_COUNT +
        DISTINCT_COUNT_BUCKET[distinctCounts[index]!]!;
      this.byteRows[firstContext + index] = WEIGHTS.byteStates + state * ROW_BYTES;
    }
  }
}
