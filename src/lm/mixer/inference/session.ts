import { sum } from "../../sum.ts";
import type { History } from "../history.ts";
import type { MixerModel } from "../model/model.ts";
import { Predictor } from "./predictor.ts";

// Whitespace before a newline ("padding": trailing spaces or tabs, or the CR of CRLF) is independent of the words, and
// may be absent from the corpus. The predictor therefore sees unpadded text, and its newline probability is distributed
// over line endings by a first-order Markov model estimated from the current document.

const NEWLINE = 10;
/** The bytes that a line ending can contain. Index 0 (newline) is also the start state, before any whitespace. */
const ENDING_BYTES = [NEWLINE, 32, 9, 13];
const ENDING_BYTE_COUNT = ENDING_BYTES.length;
/** After this many unpadded lines, padding is not modelled (which is faster) until a padded line occurs. */
const PADDING_DETECTION_LINES = 2;

export function stripPadding(bytes: Uint8Array): Uint8Array {
  const text = Buffer.from(bytes).toString("latin1");
  return Buffer.from(text.replace(/(?<![ \t\r])[ \t\r]+\n/g, "\n"), "latin1");
}

interface LineEndingState {
  /** Transition counts between `ENDING_BYTES`, at `ENDING_BYTE_COUNT * from + to`. */
  transitionCounts: number[];
  /** The number of unpadded lines until padding is no longer modelled. */
  remainingDetectionLines: number;
  /** The whitespace since the last other byte, and the probability that it is padding. */
  pendingWhitespace: number[];
  paddingProbability: number;
  /** The history before `pendingWhitespace`. The predictor trains on that whitespace only if it is not padding. */
  historyBeforeWhitespace?: History;
}

function createLineEndingState(): LineEndingState {
  const transitionCounts = ENDING_BYTES.flatMap((_, from) =>
    ENDING_BYTES.map((_, to) => (to === 0 ? 0.2 : from ? 0.05 : 0.002)),
  );
  return {
    transitionCounts,
    remainingDetectionLines: PADDING_DETECTION_LINES,
    pendingWhitespace: [],
    paddingProbability: 0,
  };
}

/** The inference state for one document. It never writes to the model, so any number of sessions can share one. */
export class Session {
  readonly predictor: Predictor;
  private lineEndings = createLineEndingState();

  constructor(model: MixerModel) {
    this.predictor = new Predictor(model);
  }

  /** Starts a new document. `learningRateScale` multiplies the online learning rates. */
  reset(learningRateScale?: number): void {
    this.predictor.reset(learningRateScale);
    this.lineEndings = createLineEndingState();
  }

  /** Consumes `byte`, and returns its log-probability in nats. */
  advance(byte: number): number {
    const { predictor, lineEndings } = this;
    const endingIndex = ENDING_BYTES.indexOf(byte);
    const isModelingPadding = lineEndings.remainingDetectionLines > 0;
    let probability: number;
    if (!isModelingPadding) probability = predictor.predictAndUpdate(byte);
    else {
      const endingProbability =
        endingIndex < 0 ? 0 : this.predictEndingByte(endingIndex, predictor.predictByte(NEWLINE));
      probability =
        endingProbability +
        (endingIndex === 0 ? 0 : (1 - lineEndings.paddingProbability) * predictor.predictByte(byte));
      lineEndings.paddingProbability = endingIndex > 0 ? Math.min(endingProbability / probability, 1 - 1e-6) : 0;
      if (endingIndex > 0) {
        lineEndings.historyBeforeWhitespace ??= predictor.history.copy();
        predictor.pushHistory(byte);
      } else {
        if (lineEndings.historyBeforeWhitespace) predictor.setHistory(lineEndings.historyBeforeWhitespace);
        lineEndings.historyBeforeWhitespace = undefined;
        if (endingIndex < 0)
          for (const whitespaceByte of lineEndings.pendingWhitespace) predictor.predictAndUpdate(whitespaceByte);
        predictor.predictAndUpdate(byte);
      }
    }
    if (endingIndex === 0) this.countLineEnding();
    if (endingIndex > 0) lineEndings.pendingWhitespace.push(byte);
    else if (lineEndings.pendingWhitespace.length) lineEndings.pendingWhitespace = [];
    return Math.log(probability);
  }

  /** The next-byte distribution, consistent with `advance`. */
  predictDistribution(): Float64Array {
    const probabilities = this.predictor.predictDistribution();
    if (this.lineEndings.remainingDetectionLines === 0) return probabilities;
    const newlineProbability = probabilities[NEWLINE]!;
    probabilities[NEWLINE] = 0;
    for (let byte = 0; byte < 256; byte++) probabilities[byte]! *= 1 - this.lineEndings.paddingProbability;
    for (const [endingIndex, byte] of ENDING_BYTES.entries())
      probabilities[byte]! += this.predictEndingByte(endingIndex, newlineProbability);
    return probabilities;
  }

  /** The probability that `ENDING_BYTES[endingIndex]` is next, as the start or continuation of a line ending. */
  private predictEndingByte(endingIndex: number, newlineProbability: number): number {
    const { transitionCounts, pendingWhitespace, paddingProbability } = this.lineEndings;
    const getTransitionProbability = (from: number) =>
      transitionCounts[ENDING_BYTE_COUNT * from + endingIndex]! /
      sum(transitionCounts.slice(ENDING_BYTE_COUNT * from, ENDING_BYTE_COUNT * (from + 1)));
    const lastEndingIndex = ENDING_BYTES.indexOf(pendingWhitespace.at(-1) ?? NEWLINE);
    return (
      (1 - paddingProbability) * newlineProbability * getTransitionProbability(0) +
      paddingProbability * getTransitionProbability(lastEndingIndex)
    );
  }

  private countLineEnding(): void {
    const { lineEndings } = this;
    let from = 0;
    for (const byte of [...lineEndings.pendingWhitespace, NEWLINE]) {
      const to = ENDING_BYTES.indexOf(byte);
      lineEndings.transitionCounts[ENDING_BYTE_COUNT * from + to]!++;
      from = to;
    }
    lineEndings.remainingDetectionLines = lineEndings.pendingWhitespace.length
      ? Number.POSITIVE_INFINITY
      : Math.max(lineEndings.remainingDetectionLines - 1, 0);
  }
}
