// The mixing network's inner loops, in WebAssembly SIMD. At one node of the byte tree:
//
//   contextLogits[c] = log2 of context c's odds for the right child
//   hidden           = clamp(sum of the embedding rows selected by each context's counts, the node and the features)
//   unitLogits       = nodeBiases[node] + sum of contextLogits[c] * gates[c]
//   logit            = hidden . unitLogits + nodeWeights[node] . contextLogits
//
// The hidden layer thus maps the contexts' counts, which indicate their confidence, to their mixing weights.

import { BYTE_SHIFT, CHECK_SHIFT, COUNT_MASK, FIRST_ENTRY_SHIFT, type Gather } from "../model/table.ts";
import { SETTINGS } from "../settings.ts";
import { createGatherFunction, PACKING_SHUFFLES } from "./gather.ts";
import {
  BRANCH_STATE_COUNT,
  BYTE_ROW_COUNT,
  CONTEXT_COUNT,
  CORPUS_BUCKET_COUNT,
  CORPUS_CONTEXT_COUNT,
  DOCUMENT_BUCKET_COUNT,
  FRAME,
  MEMORY_BYTES,
  PER_CONTEXT_BYTES,
  ROW_BYTES,
  SCRATCH,
  WEIGHTS,
} from "./layout.ts";
import {
  assembleModule,
  type Code,
  createMemory,
  emitForLoop,
  f32x4,
  i32,
  i32x4,
  type Variable,
  v128,
  type WasmFunction,
} from "./wasm.ts";

export interface Kernel {
  buffer: ArrayBuffer;
  gatherCorpus: Gather;
  gatherDocument: Gather;
  /** Sums the embedding rows that are constant over all branches of the next byte. */
  beginByte(): void;
  /** Sums the entries' counts in the subtree of each node on the path to `byte`, whose code length is `depth`. */
  computeSubtreeCounts(entryCount: number, byte: number, depth: number): void;
  /** The logit of the right child. `side` only identifies the child on the path given to `computeSubtreeCounts`. */
  predictBranch(depth: number, node: number, side: number): number;
  learnBranch(depth: number, node: number, step: number): void;
  learnByte(): void;
}

type DeclareLocal = Parameters<WasmFunction["body"]>[0];

const ZERO = i32.const(0);
/** Clamping activations (ReLU6) keeps online learning stable on any input. */
const MAX_ACTIVATION = 6;
const listByteOffsets = (bytes: number, step: number) =>
  Array.from({ length: bytes / step }, (_, index) => index * step);
const CONTEXT_VECTOR_OFFSETS = listByteOffsets(PER_CONTEXT_BYTES, 16);

/** Emits `body` for each 128-byte tile (eight registers) of a row. `forEachRegister` unrolls over the tile. */
function emitTiled(
  declareLocal: DeclareLocal,
  body: (forEachRegister: (statement: (register: Variable, offset: number) => Code) => Code) => Code[],
): Code {
  const registers = listByteOffsets(128, 16).map(() => declareLocal("v128"));
  return listByteOffsets(ROW_BYTES, 128)
    .flatMap((start) =>
      body((statement) => registers.flatMap((register, index) => statement(register, start + 16 * index))),
    )
    .flat();
}

/** Emits a loop that runs `body` with `row` set to each of the `rowCount` addresses stored at `list + offset`. */
function emitRowLoop(
  declareLocal: DeclareLocal,
  list: Code,
  offset: number,
  rowCount: number,
  body: (row: Variable) => Code,
): Code {
  const [cursor, row] = [declareLocal("i32"), declareLocal("i32")];
  return emitForLoop(cursor, list, i32.add(list, i32.const(4 * rowCount)), 4, [
    row.set(i32.load(cursor, offset)),
    body(row),
  ]);
}

/** Emits a loop that runs `body` with each context's logit, splatted, and the address of its row of gates. */
function emitContextLoop(
  declareLocal: DeclareLocal,
  frame: Code,
  body: (contextLogit: Variable, gate: Variable) => Code,
): Code {
  const [offset, gate, contextLogit] = [declareLocal("i32"), declareLocal("i32"), declareLocal("v128")];
  return emitForLoop(offset, ZERO, i32.const(PER_CONTEXT_BYTES), 4, [
    contextLogit.set(v128.loadSplat(i32.add(frame, offset), FRAME.contextLogits)),
    gate.set(i32.add(i32.mulConst(offset, ROW_BYTES / 4), i32.const(WEIGHTS.gates))),
    body(contextLogit, gate),
  ]);
}

const emitAddInPlace = (address: Code, offset: number, value: Code) =>
  v128.store(address, offset, f32x4.add(v128.load(address, offset), value));
const emitMulAddInPlace = (address: Code, offset: number, a: Code, b: Code) =>
  v128.store(address, offset, f32x4.mulAdd(a, b, v128.load(address, offset)));
const getFrameAddress = (depth: Code) => i32.add(i32.mulConst(depth, FRAME.bytes), i32.const(SCRATCH.frames));

const beginByte: WasmFunction = {
  parameters: [],
  body: (declareLocal) => [
    emitTiled(declareLocal, (forEachRegister) => [
      forEachRegister((sum) => sum.set(f32x4.const(0))),
      forEachRegister((zero, offset) => v128.store(ZERO, SCRATCH.byteRowUpdate + offset, zero)),
      emitRowLoop(declareLocal, ZERO, SCRATCH.byteRows, BYTE_ROW_COUNT, (row) =>
        forEachRegister((sum, offset) => sum.set(f32x4.add(sum, v128.load(row, offset)))),
      ),
      forEachRegister((sum, offset) => v128.store(ZERO, SCRATCH.byteRowSum + offset, sum)),
    ]),
  ],
};

const computeSubtreeCounts: WasmFunction = {
  parameters: ["i32", "i32", "i32"],
  body(declareLocal, entryCount, byte, depth) {
    const [offset, entry, cellOffset, leafOffset] = [
      declareLocal("i32"),
      declareLocal("i32"),
      declareLocal("i32"),
      declareLocal("i32"),
    ];
    const extractField = (shift: number, mask: number) =>
      i32.and(i32.shiftRight(entry, i32.const(shift)), i32.const(mask));
    const sharedDepth = i32.loadByte(
      i32.add(i32.mulConst(byte, 256), extractField(BYTE_SHIFT, 0xff)),
      SCRATCH.sharedDepth,
    );
    const countAndFlag = i32.and(entry, i32.const(COUNT_MASK | (1 << FIRST_ENTRY_SHIFT)));
    const { subtreeCounts } = SCRATCH;
    return [
      leafOffset.set(i32.mulConst(depth, PER_CONTEXT_BYTES)),
      emitForLoop(offset, ZERO, i32.add(leafOffset, i32.const(PER_CONTEXT_BYTES)), 16, [
        v128.store(offset, subtreeCounts, i32x4.const(0)),
      ]),
      // Adds each entry at the deepest node that it shares with the path; the next loop accumulates towards the root.
      emitForLoop(offset, ZERO, i32.mulConst(entryCount, 4), 4, [
        entry.set(i32.load(offset, SCRATCH.entries)),
        cellOffset.set(i32.add(i32.mulConst(sharedDepth, PER_CONTEXT_BYTES), extractField(CHECK_SHIFT - 2, 0xff << 2))),
        i32.store(cellOffset, subtreeCounts, i32.add(i32.load(cellOffset, subtreeCounts), countAndFlag)),
      ]),
      emitForLoop(offset, i32.const(16), i32.add(leafOffset, i32.const(16)), 16, [
        cellOffset.set(i32.sub(leafOffset, offset)),
        v128.store(
          cellOffset,
          subtreeCounts,
          i32x4.add(v128.load(cellOffset, subtreeCounts), v128.load(cellOffset, subtreeCounts + PER_CONTEXT_BYTES)),
        ),
      ]),
    ];
  },
};

/** Emits code that converts subtree counts to context logits and embedding row addresses, four contexts at a time. */
function emitContextInputs(declareLocal: DeclareLocal, depth: Code, side: Code, frame: Code): Code[] {
  const depthOffset = declareLocal("i32");
  const declareVector = () => declareLocal("v128");
  const [isRight, parentCounts, childCounts, left] = [
    declareVector(),
    declareVector(),
    declareVector(),
    declareVector(),
  ];
  const [right, n0, n1, odds] = [declareVector(), declareVector(), declareVector(), declareVector()];
  const extractCount = (countAndFlag: Code) =>
    f32x4.convertFromInts(v128.and(countAndFlag, i32x4.const((1 << FIRST_ENTRY_SHIFT) - 1)));
  // A float's bit pattern, read as an integer, approximates its log2. A quadratic in the mantissa corrects the error.
  const ONE_BITS = 127 << 23;
  const quantizeCount = (n: Code, bucketCount: number) =>
    i32x4.min(
      i32x4.shiftRight(i32x4.sub(f32x4.add(n, f32x4.const(1)), i32x4.const(ONE_BITS)), i32.const(22)),
      i32x4.const(bucketCount - 1),
    );
  const linearLog2 = f32x4.mul(f32x4.convertFromInts(i32x4.sub(odds, i32x4.const(ONE_BITS))), f32x4.const(2 ** -23));
  const mantissa = v128.or(v128.and(odds, i32x4.const(0x7fffff)), i32x4.const(ONE_BITS));
  const quadraticTerm = f32x4.mul(f32x4.sub(mantissa, f32x4.const(1)), f32x4.sub(f32x4.const(2), mantissa));
  const extractRecencyFlag = (countAndFlag: Code) => i32x4.shiftRight(countAndFlag, i32.const(FIRST_ENTRY_SHIFT));
  const combineDigits = (base: number, high: Code, low: Code) => i32x4.add(i32x4.mul(high, i32x4.const(base)), low);

  const statements = CONTEXT_VECTOR_OFFSETS.flatMap((offset) => {
    const isCorpusContext = offset / 4 < CORPUS_CONTEXT_COUNT;
    const bucketCount = isCorpusContext ? CORPUS_BUCKET_COUNT : DOCUMENT_BUCKET_COUNT;
    const counts = combineDigits(bucketCount, quantizeCount(n0, bucketCount), quantizeCount(n1, bucketCount));
    const state = isCorpusContext
      ? counts
      : combineDigits(3, counts, combineDigits(2, extractRecencyFlag(left), extractRecencyFlag(right)));
    const firstRows = [0, 1, 2, 3].map(
      (lane) => WEIGHTS.branchStates + (offset / 4 + lane) * BRANCH_STATE_COUNT * ROW_BYTES,
    );
    return [
      parentCounts.set(v128.load(depthOffset, SCRATCH.subtreeCounts + offset)),
      childCounts.set(v128.load(depthOffset, SCRATCH.subtreeCounts + PER_CONTEXT_BYTES + offset)),
      right.set(v128.bitselect(childCounts, i32x4.sub(parentCounts, childCounts), isRight)),
      left.set(i32x4.sub(parentCounts, right)),
      n0.set(extractCount(left)),
      n1.set(extractCount(right)),
      odds.set(f32x4.div(f32x4.add(n1, f32x4.const(SETTINGS.prior)), f32x4.add(n0, f32x4.const(SETTINGS.prior)))),
      v128.store(frame, FRAME.contextLogits + offset, f32x4.mulAdd(quadraticTerm, f32x4.const(0.346), linearLog2)),
      v128.store(frame, FRAME.rows + offset, combineDigits(ROW_BYTES, state, i32x4.const(...firstRows))),
    ];
  });
  return [
    depthOffset.set(i32.mulConst(depth, PER_CONTEXT_BYTES)),
    isRight.set(i32x4.splat(i32.sub(ZERO, side))),
    ...statements,
  ];
}

const predictBranch: WasmFunction = {
  parameters: ["i32", "i32", "i32"],
  result: "f32",
  body(declareLocal, depth, node, side) {
    const [frame, logit] = [declareLocal("i32"), declareLocal("v128")];
    const nodeRow = i32.mulConst(node, ROW_BYTES);
    const loadNodeWeights = (offset: number) =>
      v128.load(i32.mulConst(node, PER_CONTEXT_BYTES), WEIGHTS.nodeWeights + offset);
    const clamp = (value: Code) => f32x4.min(f32x4.max(value, f32x4.const(0)), f32x4.const(MAX_ACTIVATION));
    return [
      frame.set(getFrameAddress(depth)),
      ...emitContextInputs(declareLocal, depth, side, frame),
      i32.store(frame, FRAME.rows + PER_CONTEXT_BYTES, i32.add(nodeRow, i32.const(WEIGHTS.nodes))),
      ...CONTEXT_VECTOR_OFFSETS.map((offset) =>
        logit.set(f32x4.mulAdd(loadNodeWeights(offset), v128.load(frame, FRAME.contextLogits + offset), logit)),
      ),
      emitTiled(declareLocal, (forEachRegister) => [
        forEachRegister((sum, offset) => sum.set(v128.load(ZERO, SCRATCH.byteRowSum + offset))),
        emitRowLoop(declareLocal, frame, FRAME.rows, CONTEXT_COUNT + 1, (row) =>
          forEachRegister((sum, offset) => sum.set(f32x4.add(sum, v128.load(row, offset)))),
        ),
        forEachRegister((sum, offset) => v128.store(frame, FRAME.hidden + offset, clamp(sum))),
        forEachRegister((sum, offset) => sum.set(v128.load(nodeRow, WEIGHTS.nodeBiases + offset))),
        emitContextLoop(declareLocal, frame, (contextLogit, gate) =>
          forEachRegister((sum, offset) => sum.set(f32x4.mulAdd(contextLogit, v128.load(gate, offset), sum))),
        ),
        forEachRegister((sum, offset) => v128.store(frame, FRAME.unitLogits + offset, sum)),
        forEachRegister((sum, offset) => logit.set(f32x4.mulAdd(sum, v128.load(frame, FRAME.hidden + offset), logit))),
      ]),
      f32x4.sum(logit),
    ];
  },
};

/** One SGD step. `step` is the prediction error times the learning rate scale. */
const learnBranch: WasmFunction = {
  parameters: ["i32", "i32", "f32"],
  body(declareLocal, depth, node, step) {
    const frame = declareLocal("i32");
    const scaleStep = (factor: number) => f32x4.mul(f32x4.splat(step), f32x4.const(factor));
    const loadHidden = (offset: number) => v128.load(frame, FRAME.hidden + offset);
    const computeGradientMask = (offset: number) =>
      v128.and(
        f32x4.greaterThan(loadHidden(offset), f32x4.const(0)),
        f32x4.greaterThan(f32x4.const(MAX_ACTIVATION), loadHidden(offset)),
      );
    const computeRowUpdate = (offset: number) =>
      f32x4.mul(v128.load(frame, FRAME.unitLogits + offset), scaleStep(SETTINGS.rates.rows));
    return [
      frame.set(getFrameAddress(depth)),
      ...CONTEXT_VECTOR_OFFSETS.map((offset) =>
        emitMulAddInPlace(
          i32.mulConst(node, PER_CONTEXT_BYTES),
          WEIGHTS.nodeWeights + offset,
          v128.load(frame, FRAME.contextLogits + offset),
          scaleStep(SETTINGS.rates.nodeTrust),
        ),
      ),
      emitTiled(declareLocal, (forEachRegister) => [
        forEachRegister((update, offset) =>
          update.set(v128.and(computeRowUpdate(offset), computeGradientMask(offset))),
        ),
        forEachRegister((update, offset) => emitAddInPlace(ZERO, SCRATCH.byteRowUpdate + offset, update)),
        emitRowLoop(declareLocal, frame, FRAME.rows, CONTEXT_COUNT + 1, (row) =>
          forEachRegister((update, offset) => emitAddInPlace(row, offset, update)),
        ),
        forEachRegister((_, offset) =>
          emitMulAddInPlace(
            i32.mulConst(node, ROW_BYTES),
            WEIGHTS.nodeBiases + offset,
            loadHidden(offset),
            scaleStep(SETTINGS.rates.nodeVotes),
          ),
        ),
        forEachRegister((update, offset) => update.set(f32x4.mul(loadHidden(offset), scaleStep(SETTINGS.rates.gates)))),
        emitContextLoop(declareLocal, frame, (contextLogit, gate) =>
          forEachRegister((update, offset) => emitMulAddInPlace(gate, offset, contextLogit, update)),
        ),
      ]),
    ];
  },
};

const learnByte: WasmFunction = {
  parameters: [],
  body: (declareLocal) => [
    emitTiled(declareLocal, (forEachRegister) => [
      forEachRegister((update, offset) => update.set(v128.load(ZERO, SCRATCH.byteRowUpdate + offset))),
      emitRowLoop(declareLocal, ZERO, SCRATCH.byteRows, BYTE_ROW_COUNT, (row) =>
        forEachRegister((update, offset) => emitAddInPlace(row, offset, update)),
      ),
    ]),
  ],
};

let compiledModule: WebAssembly.Module | undefined;

/** Instantiates a kernel with a private memory. It reads the corpus counts from `sharedMemory`. */
export function createKernel(sharedMemory: WebAssembly.Memory): Kernel {
  compiledModule ??= assembleModule({
    gatherCorpus: createGatherFunction(v128.loadShared),
    gatherDocument: createGatherFunction((address) => v128.load(address, SCRATCH.documentSlots)),
    beginByte,
    computeSubtreeCounts,
    predictBranch,
    learnBranch,
    learnByte,
  });
  const privateMemory = createMemory(MEMORY_BYTES, false);
  new Uint8Array(privateMemory.buffer).set(PACKING_SHUFFLES, SCRATCH.packingShuffles);
  const { exports } = new WebAssembly.Instance(compiledModule, {
    memory: { private: privateMemory, shared: sharedMemory },
  });
  return { ...exports, buffer: privateMemory.buffer } as unknown as Kernel;
}
