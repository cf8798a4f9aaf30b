import { sum } from "../../base/sum.ts";
import type { Vocabulary } from "../scoring/responses.ts";

/** Both arrays are indexed by token id. */
export interface ReferenceModel {
  logprobs: Float64Array;
  /** The surprisal, in nats, of the token's least frequent byte. */
  rarity: Float64Array;
}

/**
 * Builds the byte unigram model that audits compare an entry with. It is deliberately weak: a cheating entry could
 * claim a stronger model's log-probs without raising its sampling weight.
 */
export function buildReferenceModel(texts: Uint8Array[], vocabulary: Vocabulary): ReferenceModel {
  const byteCounts = new Float64Array(256).fill(1);
  for (const text of texts) for (let offset = 0; offset < text.length; offset++) byteCounts[text[offset]!]!++;
  const totalCount = sum(byteCounts);
  const byteCosts = byteCounts.map((count) => Math.log(totalCount / count));
  const reducePerToken = (combine: (accumulator: number, cost: number) => number) =>
    Float64Array.from(
      vocabulary,
      (token) => token?.reduce((accumulator, byte) => combine(accumulator, byteCosts[byte]!), 0) ?? 0,
    );
  return { logprobs: reducePerToken((logprob, cost) => logprob - cost), rarity: reducePerToken(Math.max) };
}
