/** Validates responses against the replay contract. Any violation fails the entry. */
import { ContractViolation } from "../faults.ts";

/** Each token's bytes; null is a special token. */
export type Vocabulary = (Buffer | null)[];

export interface Scores {
  ids: Uint32Array;
  logprobs: Float64Array;
}

const MAX_VOCABULARY_SIZE = 2 ** 20;
const HEX_TOKEN_PATTERN = /^(?:[0-9a-f]{2}){1,512}$/i;
const MAX_LOGPROB = 1e-6;
const MIN_SCORE_EXCLUSIVE = -1e30;

export function parseVocabulary(json: unknown): Vocabulary {
  const tokens = getArrayField(json, "/vocab", "tokens");
  if (tokens.length < 2 || tokens.length > MAX_VOCABULARY_SIZE)
    throw new ContractViolation(
      `/vocab must list from 2 to ${MAX_VOCABULARY_SIZE} tokens`,
      `it lists ${tokens.length}`,
    );
  return tokens.map((token, id) => {
    if (token === null) return null;
    if (typeof token === "string" && HEX_TOKEN_PATTERN.test(token)) return Buffer.from(token, "hex");
    throw new ContractViolation(
      "each /vocab token must be null or 1 to 512 bytes in plain hex",
      `token ${id} is ${formatValue(token)}`,
    );
  });
}

export function isSameVocabulary(first: Vocabulary, second: Vocabulary): boolean {
  return (
    first.length === second.length &&
    first.every((token, id) => token === second[id] || (second[id] && token?.equals(second[id])))
  );
}

/** `documentLabel` identifies the document in error messages. */
export function parseScores(
  { json, source }: { json: unknown; source: string },
  { text, documentLabel, vocabulary }: { text: Buffer; documentLabel: string; vocabulary: Vocabulary },
): Scores {
  const ids = getArrayField(json, "/score", "token_ids", documentLabel);
  const logprobs = getArrayField(json, "/score", "logprobs", documentLabel);
  if (ids.length !== logprobs.length)
    throw new ContractViolation(
      "/score must give one log-prob for each token",
      `${documentLabel} has ${ids.length} and ${logprobs.length}`,
    );
  const idRule = "/score's token_ids must be integers that name tokens in /vocab, none of them special";
  // `JSON.parse` reads 5.0 as an integer, but the original grader rejects it, so check the source text.
  if (/"token_ids"\s*:\s*\[[^\].eE]*[.eE]/.test(source))
    throw new ContractViolation(idRule, `${documentLabel} has one that is not an integer literal`);

  let offset = 0;
  const createMismatchError = () =>
    new ContractViolation(
      "/score's tokens must spell the text exactly",
      `${documentLabel} first differs at byte ${offset}`,
    );
  for (let tokenIndex = 0; tokenIndex < ids.length; tokenIndex++) {
    const [id, logprob] = [ids[tokenIndex], logprobs[tokenIndex]];
    const token = typeof id === "number" ? vocabulary[id] : undefined;
    if (!token) throw new ContractViolation(idRule, `${documentLabel} has ${formatValue(id)} at token ${tokenIndex}`);
    for (let byteIndex = 0; byteIndex < token.length; byteIndex++, offset++)
      if (token[byteIndex] !== text[offset]) throw createMismatchError();
    if (typeof logprob !== "number" || !(logprob > MIN_SCORE_EXCLUSIVE && logprob <= MAX_LOGPROB))
      throw new ContractViolation(
        "/score's log-probs must be numbers in (-1e30, 1e-6]",
        `${documentLabel} has ${formatValue(logprob)} at token ${tokenIndex}`,
      );
  }
  if (offset < text.length) throw createMismatchError();
  return { ids: new Uint32Array(ids as number[]), logprobs: new Float64Array(logprobs as number[]) };
}

/** Uses Kahan summation, so that a uniform byte model scores exactly 8 bits per byte. */
export function computeNats({ logprobs }: Scores): number {
  let [nats, compensation] = [0, 0];
  for (const logprob of logprobs) {
    const term = -logprob - compensation;
    const nextNats = nats + term;
    compensation = nextNats - nats - term;
    nats = nextNats;
  }
  return nats;
}

export function parseDistribution(json: unknown, vocabularySize: number): number[] {
  const logprobs = getArrayField(json, "/dist", "logprobs");
  if (logprobs.length !== vocabularySize)
    throw new ContractViolation(
      "/dist must give one log-prob for each token in /vocab",
      `${logprobs.length} for ${vocabularySize}`,
    );
  const invalidIndex = logprobs.findIndex((logprob) => typeof logprob !== "number" || !(logprob <= MAX_LOGPROB));
  if (invalidIndex >= 0)
    throw new ContractViolation(
      "/dist's log-probs must be numbers of at most 1e-6 (send -1e9 for an impossible token)",
      `token ${invalidIndex} has ${formatValue(logprobs[invalidIndex])}`,
    );
  return logprobs as number[];
}

function getArrayField(json: unknown, route: string, key: string, documentLabel?: string): unknown[] {
  const array = (json as Record<string, unknown> | null)?.[key];
  if (!Array.isArray(array))
    throw new ContractViolation(`${route} must answer with a list named ${key}`, documentLabel);
  return array;
}

function formatValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  return typeof value === "object" && value ? "a list or object" : String(value);
}
