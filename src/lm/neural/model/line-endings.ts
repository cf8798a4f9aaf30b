// The corpus has no trailing whitespace ("padding"), but other text may have it on every line, so the models see
// unpadded text. Each token that ends in a newline is served in one variant per padding, and its probability is
// distributed over the variants according to the paddings observed so far in the document.

import { sum } from "../../sum.ts";
import type { Vocabulary } from "./vocabulary.ts";

const PADDINGS = ["", " ", "\r", " \r", "  ", "\t"];
const LINE_END = /( \r| {1,2}|\r|\t)?\n/g;
/** The prior count of each padding. They are small, so that the first observed line dominates. */
const PADDING_PSEUDOCOUNTS = PADDINGS.map((padding) => (padding ? 0.002 : 0.1));
const NEWLINE = 10;

/** Returns `text` without padding, and each line's index into `PADDINGS`. */
export function stripPadding(text: Uint8Array): { bytes: Uint8Array; paddings: number[] } {
  const paddings: number[] = [];
  const unpaddedText = Buffer.from(text)
    .toString("latin1")
    .replace(LINE_END, (_, padding = "") => {
      paddings.push(PADDINGS.indexOf(padding));
      return "\n";
    });
  return { bytes: Buffer.from(unpaddedText, "latin1"), paddings };
}

/** The served vocabulary: the base tokens with unchanged ids, followed by their padded variants. */
export class PaddedVocabulary {
  readonly bytes: Uint8Array[];
  readonly #baseVocabulary: Vocabulary;
  readonly #decompositions: { token: number; padding: number }[];
  /** For each base token that ends in a newline, the served token id for each padding. */
  readonly #paddedVariants = new Map<number, number[]>();

  constructor(baseVocabulary: Vocabulary) {
    this.#baseVocabulary = baseVocabulary;
    this.bytes = [...baseVocabulary.bytes];
    this.#decompositions = baseVocabulary.bytes.map((_, token) => ({ token, padding: 0 }));
    for (const [token, bytes] of baseVocabulary.bytes.entries()) {
      if (bytes.at(-1) !== NEWLINE) continue;
      const paddedTokens = PADDINGS.slice(1).map((padding, index) => {
        this.#decompositions.push({ token, padding: index + 1 });
        return this.bytes.push(Buffer.concat([bytes.subarray(0, -1), Buffer.from(`${padding}\n`)])) - 1;
      });
      this.#paddedVariants.set(token, [token, ...paddedTokens]);
    }
  }

  encode(text: Uint8Array): number[] {
    const { bytes, paddings } = stripPadding(text);
    let lineIndex = 0;
    return Array.from(
      this.#baseVocabulary.encode(bytes),
      (token) => this.#paddedVariants.get(token)?.[paddings[lineIndex++]!] ?? token,
    );
  }

  /** Maps served tokens to the unpadded tokens that the models see. */
  toBaseTokens(servedTokens: readonly number[]): number[] {
    return servedTokens.map((servedToken) => this.#decompositions[servedToken]!.token);
  }

  /** Converts the log-probabilities of `toBaseTokens(servedTokens)` to those of `servedTokens`. */
  score(servedTokens: readonly number[], logprobs: ArrayLike<number>): number[] {
    const paddingCounts = new PaddingCounts();
    return servedTokens.map(
      (servedToken, index) => logprobs[index]! + this.#scoreAndCountPadding(paddingCounts, servedToken),
    );
  }

  /** Converts the base-token distribution after `prefix` to a distribution over served tokens. */
  dist(prefix: readonly number[], logprobs: ArrayLike<number>): number[] {
    const paddingCounts = new PaddingCounts();
    for (const servedToken of prefix) this.#scoreAndCountPadding(paddingCounts, servedToken);
    return this.#decompositions.map(
      ({ token, padding }) =>
        logprobs[token]! + (this.#paddedVariants.has(token) ? paddingCounts.computeLogprob(token, padding) : 0),
    );
  }

  #scoreAndCountPadding(paddingCounts: PaddingCounts, servedToken: number): number {
    const { token, padding } = this.#decompositions[servedToken]!;
    if (!this.#paddedVariants.has(token)) return 0;
    const logprob = paddingCounts.computeLogprob(token, padding);
    paddingCounts.increment(token, padding);
    return logprob;
  }
}

/** Counts of a document's paddings per token, smoothed with the counts over all tokens. */
class PaddingCounts {
  readonly #totalCounts = [...PADDING_PSEUDOCOUNTS];
  readonly #countsByToken = new Map<number, number[]>();

  computeLogprob(token: number, paddingIndex: number): number {
    const tokenCounts = this.#countsByToken.get(token) ?? [];
    return Math.log(
      ((tokenCounts[paddingIndex] ?? 0) + this.#totalCounts[paddingIndex]! / sum(this.#totalCounts)) /
        (sum(tokenCounts) + 1),
    );
  }

  increment(token: number, paddingIndex: number): void {
    if (!this.#countsByToken.has(token))
      this.#countsByToken.set(
        token,
        PADDINGS.map(() => 0),
      );
    this.#countsByToken.get(token)![paddingIndex]!++;
    this.#totalCounts[paddingIndex]!++;
  }
}
