import { sum } from "../../sum.ts";
import { CORPUS_CHAINS, DOCUMENT_CHAINS, FEATURE_ROW_COUNTS } from "../contexts.ts";
import { MAX_PROBE_LENGTH } from "../model/table.ts";
import { MAX_DEPTH } from "../model/tree.ts";
import { SETTINGS } from "../settings.ts";

// The layout of a kernel's private WebAssembly memory. All offsets are in bytes.

export const CORPUS_CONTEXT_COUNT = sum(CORPUS_CHAINS);
export const CONTEXT_COUNT = CORPUS_CONTEXT_COUNT + sum(DOCUMENT_CHAINS);
if (CORPUS_CONTEXT_COUNT % 4 || CONTEXT_COUNT % 4)
  throw new Error(
    `CORPUS_CHAINS sums to ${CORPUS_CONTEXT_COUNT} and DOCUMENT_CHAINS to ${sum(DOCUMENT_CHAINS)}; each sum must be a multiple of 4`,
  );

/** A row has one float for each hidden unit. */
export const ROW_BYTES = 4 * SETTINGS.hidden;
/** One 32-bit number for each context. */
export const PER_CONTEXT_BYTES = 4 * CONTEXT_COUNT;

/** The number of half-octave buckets into which counts are quantised. */
export const CORPUS_BUCKET_COUNT = 16;
export const DOCUMENT_BUCKET_COUNT = 10;
/** A context's states per branch: both children's count buckets and, for a document context, the most recent child. */
export const BRANCH_STATE_COUNT = Math.max(CORPUS_BUCKET_COUNT ** 2, 3 * DOCUMENT_BUCKET_COUNT ** 2);
/** A context's state per byte: the buckets of its total count and of its number of distinct successors. */
export const TOTAL_BUCKET_COUNT = 12;
export const DISTINCT_BUCKET_COUNT = 8;
export const BYTE_ROW_COUNT = CONTEXT_COUNT + FEATURE_ROW_COUNTS.length;

/** Sized for about 30 KB of English. In a longer document, the table is cleared whenever it is full. */
export const DOCUMENT_SLOT_COUNT = 2 ** 19;

let allocatedBytes = 0;
function reserveBytes(bytes: number): number {
  const start = allocatedBytes;
  allocatedBytes += Math.ceil(bytes / 64) * 64;
  return start;
}

export const WEIGHTS = {
  // Embedding tables, whose selected rows sum to the hidden layer's input.
  branchStates: reserveBytes(CONTEXT_COUNT * BRANCH_STATE_COUNT * ROW_BYTES),
  byteStates: reserveBytes(CONTEXT_COUNT * TOTAL_BUCKET_COUNT * DISTINCT_BUCKET_COUNT * ROW_BYTES),
  features: reserveBytes(sum(FEATURE_ROW_COUNTS) * ROW_BYTES),
  nodes: reserveBytes(256 * ROW_BYTES),
  /** Per context, the weight of its logit in each hidden unit's logit. */
  gates: reserveBytes(CONTEXT_COUNT * ROW_BYTES),
  /** Per node, the bias of each hidden unit's logit. */
  nodeBiases: reserveBytes(256 * ROW_BYTES),
  /** Per node, each context's mixing weight on the linear path that bypasses the hidden layer. */
  nodeWeights: reserveBytes(256 * PER_CONTEXT_BYTES),
};
export const WEIGHT_COUNT = allocatedBytes / 4;

/** Offsets, within one depth's frame, of the activations that `predictBranch` saves for `learnBranch`. */
export const FRAME = {
  contextLogits: 0,
  rows: PER_CONTEXT_BYTES,
  hidden: 2 * PER_CONTEXT_BYTES + 16,
  unitLogits: 2 * PER_CONTEXT_BYTES + 16 + ROW_BYTES,
  bytes: 2 * PER_CONTEXT_BYTES + 16 + 2 * ROW_BYTES,
};

export const SCRATCH = {
  documentSlots: reserveBytes(4 * DOCUMENT_SLOT_COUNT),
  packingShuffles: reserveBytes(16 * 16),
  sharedDepth: reserveBytes(256 * 256),
  /** The table entries of every context at this byte, and each context's total count. */
  entries: reserveBytes(4 * (CONTEXT_COUNT * MAX_PROBE_LENGTH + 4)),
  totals: reserveBytes(PER_CONTEXT_BYTES),
  /** Per depth on a byte's path, each context's total count of the bytes in that node's subtree. */
  subtreeCounts: reserveBytes((MAX_DEPTH + 1) * PER_CONTEXT_BYTES),
  /** The addresses of the embedding rows that are constant over a byte, their sum, and their accumulated update. */
  byteRows: reserveBytes(4 * BYTE_ROW_COUNT),
  byteRowSum: reserveBytes(ROW_BYTES),
  byteRowUpdate: reserveBytes(ROW_BYTES),
  frames: reserveBytes(MAX_DEPTH * FRAME.bytes),
};
export const MEMORY_BYTES = allocatedBytes;
