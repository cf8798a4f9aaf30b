import type { GraderConfig } from "../config.ts";
import { type Random, sampleWithoutReplacement } from "../random.ts";
import type { Vocabulary } from "../scoring/responses.ts";
import { buildReferenceModel } from "./reference.ts";
import { type Claim, createPositionSampler, type Position } from "./sample.ts";

/** Bounds a swap probe's length to slightly more than the original document's. */
const MAX_SUFFIX_CHARACTERS = 1000;

export type ProbeKind = "truncation" | "swap" | "rescore";

/** A text to rescore. It starts with the bytes of the claim's first `tokenIndex` tokens. */
export interface Probe {
  kind: ProbeKind;
  claimIndex: number;
  tokenIndex: number;
  text: string;
}

export type AuditStep = (Position & { kind: "dist" }) | Probe;

export interface AuditPlan {
  /**
   * Indexed by round, chain and step. Rounds run sequentially, a round's chains concurrently, and a chain's steps in
   * order.
   */
  rounds: AuditStep[][][];
  requestCount: number;
  /**
   * The fraction of requests that the original grader also makes. Only it counts toward `inference_timeout_seconds`.
   */
  timedFraction: number;
}

/**
 * The first round has one chain per document, shortest prefix first, so that no request reveals a token that the server
 * must later predict. The second round sends whole documents, reshuffled.
 */
export function planAudit(claims: Claim[], vocabulary: Vocabulary, config: GraderConfig, random: Random): AuditPlan {
  const reference = buildReferenceModel(
    claims.map(({ text }) => text),
    vocabulary,
  );
  const positions = createPositionSampler(claims, reference)(random, config);
  const sampleClaimIndices = (count: number) => sampleWithoutReplacement(random, claims.length, count);
  const createCutProbe = (kind: ProbeKind, claimIndex: number, suffix = ""): Probe[] => {
    const { text, ids } = claims[claimIndex]!;
    const offset = sampleCharacterBoundary(text, random);
    if (!offset) return [];
    let [tokenIndex, tokenEndOffset] = [0, vocabulary[ids[0]!]!.length];
    while (tokenEndOffset <= offset) tokenEndOffset += vocabulary[ids[++tokenIndex]!]!.length;
    return [{ kind, claimIndex, tokenIndex, text: (text.toString("utf8", 0, offset) + suffix).normalize("NFC") }];
  };
  const sampleSuffix = (claimIndex: number) => {
    const { text } = claims[(claimIndex + 1 + Math.floor(random() * (claims.length - 1))) % claims.length]!;
    return [...text.toString("utf8", sampleCharacterBoundary(text, random))].slice(0, MAX_SUFFIX_CHARACTERS).join("");
  };

  const truncations = sampleClaimIndices(config.causal_documents).flatMap((claimIndex) =>
    createCutProbe("truncation", claimIndex),
  );
  const swaps = sampleClaimIndices(config.swapped_documents).flatMap((claimIndex) =>
    createCutProbe("swap", claimIndex, sampleSuffix(claimIndex)),
  );
  const rescores = sampleClaimIndices(config.rescored_documents).map(
    (claimIndex): Probe => ({
      kind: "rescore",
      claimIndex,
      tokenIndex: claims[claimIndex]!.ids.length,
      text: claims[claimIndex]!.text.toString(),
    }),
  );

  // A truncation reveals part of the token at `tokenIndex`; the stable sort keeps that token's /dist step before it.
  const steps: AuditStep[] = [...positions.map((position) => ({ ...position, kind: "dist" as const })), ...truncations];
  const chains = [
    ...Map.groupBy(
      steps.sort((a, b) => a.tokenIndex - b.tokenIndex),
      ({ claimIndex }) => claimIndex,
    ).values(),
  ];
  const shuffleItems = <Item>(items: Item[]) =>
    sampleWithoutReplacement(random, items.length).map((index) => items[index]!);
  const requestCount = steps.length + swaps.length + rescores.length;
  return {
    rounds: [shuffleItems(chains), shuffleItems([...swaps, ...rescores].map((probe) => [probe]))],
    requestCount,
    timedFraction: (Math.min(config.audit_positions, positions.length) + truncations.length) / requestCount,
  };
}

/** Returns a random byte offset between two UTF-8 characters, regardless of word boundaries, or 0 if none is found. */
function sampleCharacterBoundary(text: Buffer, random: Random): number {
  let offset = Math.min(1 + Math.floor(random() * (text.length - 1)), text.length - 1);
  while ((text[offset]! & 0xc0) === 0x80) offset--;
  return offset;
}
