import { START_TOKEN } from "./bpe.ts";

/** The input of one forward pass over part of a document. Position p predicts the document's token p. */
export interface Window {
  /** Right-padded to `context` tokens, because equal shapes give `/score` and `/dist` identical rounding. */
  inputs: Int32Array;
  /** The document position of `inputs[0]`. */
  start: number;
  /** The positions that this window scores: [from, to). */
  from: number;
  to: number;
}

/**
 * Yields windows that score each of the first `positionCount` positions once. Each window includes up to `context -
 * stride` earlier tokens.
 */
export function* generateSlidingWindows(
  tokens: ArrayLike<number>,
  positionCount: number,
  { context, stride }: { context: number; stride: number },
): Generator<Window> {
  for (let from = 0; from < positionCount; from += stride) {
    const start = Math.max(0, from + stride - context);
    const inputs = Int32Array.from({ length: context }, (_, index) => tokens[start + index - 1] ?? START_TOKEN);
    yield { inputs, start, from, to: Math.min(from + stride, positionCount) };
  }
}
