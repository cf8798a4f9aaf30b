import { html } from "hono/html";
import { sum } from "../../../base/sum.ts";

export interface TokenScores {
  ids: ArrayLike<number>;
  logprobs: ArrayLike<number>;
}

/** The minimum surprisal of a word, in bits, at each colour level. */
const MIN_BITS_BY_LEVEL = [0, 6, 10, 14, 20, 28];

/** Matches a word with its leading whitespace, as tokenizers do. Longer runs are split every 20 characters. */
const WORD_PATTERN = /\s*\S{1,20}|\s+/gu;

/** A token's surprisal is divided evenly among its bytes, so the words' values sum to the text's total. */
export function computeWordSurprisals(text: string, scores: TokenScores, vocabulary: (Uint8Array | null)[]) {
  const byteBits = new Float64Array(Buffer.byteLength(text));
  for (let tokenIndex = 0, startOffset = 0; tokenIndex < scores.ids.length; tokenIndex++) {
    const { length } = vocabulary[scores.ids[tokenIndex]!]!;
    byteBits.fill(-scores.logprobs[tokenIndex]! / Math.LN2 / length, startOffset, startOffset + length);
    startOffset += length;
  }
  let endOffset = 0;
  return Array.from(text.matchAll(WORD_PATTERN), ([word]) => {
    const startOffset = endOffset;
    endOffset += Buffer.byteLength(word);
    return { word, bits: sum(byteBits.subarray(startOffset, endOffset)) };
  });
}

export function renderColouredText(text: string, scores: TokenScores, vocabulary: (Uint8Array | null)[]) {
  return computeWordSurprisals(text, scores, vocabulary).map(({ word, bits }) => {
    const trimmedWord = word.trimStart();
    const level = Math.max(
      MIN_BITS_BY_LEVEL.findLastIndex((minBits) => bits >= minBits),
      0,
    );
    const leadingWhitespace = word.slice(0, word.length - trimmedWord.length);
    return html`${leadingWhitespace}<span class="l${level}" title="${bits.toFixed(1)} bits">${trimmedWord}</span>`;
  });
}

export function renderSurprisalLegend() {
  const renderSwatch = (minBits: number, level: number) =>
    html`<span class="swatch l${level}">${level ? `${minBits}+` : `under ${MIN_BITS_BY_LEVEL[1]}`}</span>`;
  return html`<p class="legend">Bits for each word: ${MIN_BITS_BY_LEVEL.map(renderSwatch)}</p>`;
}
