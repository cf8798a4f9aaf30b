import { z } from "zod";
import { SHA256_HEX } from "../../base/hash.ts";
import { graderConfig } from "../../grader/config.ts";
import { computeGain, UNANSWERED_NATS_PER_BYTE } from "../../grader/scoring/metrics.ts";
import type { Outcome, Rules, Unit } from "../../ladder/competition.ts";
import { poolSettingsSchema } from "../../ladder/pool/settings.ts";
import { dealDocuments } from "./deal.ts";

const digestSchema = z.string().regex(SHA256_HEX);

const settingsSchema = z.strictObject({
  ...poolSettingsSchema.shape,
  documents_per_duel: z.int().min(1),
  /** Digest of the corpus's blob tree. The per-file hashes are in `grader.corpus_sha256`. */
  corpus: digestSchema,
  /** Digest of the documents for admission's trial run, whose scores and logs are published. */
  public_documents: digestSchema.nullable(),
  /** Whether a model reviews each entry's code. */
  review: z.boolean(),
  grader: graderConfig,
});

export type BabylmSettings = z.output<typeof settingsSchema>;

/** A held-out document. `task` is its genre. A deal under published settings lacks `bytes` and `text_sha256`. */
export interface DocumentUnit extends Unit {
  bytes: number;
  text_sha256: string;
}

export interface DocumentOutcome extends Outcome {
  bits: number;
}

const FAILED_BITS_PER_BYTE = UNANSWERED_NATS_PER_BYTE / Math.LN2;

export const babylmRules: Rules<BabylmSettings, DocumentUnit, DocumentUnit, DocumentOutcome> = {
  name: "babylm",
  settings: settingsSchema,
  deal: (seed, settings) =>
    dealDocuments(settings.pool, settings.documents_per_duel, seed).map((document) => {
      const { bytes, sha256 } = settings.private?.documents[document.id] ?? document;
      return { unit_id: document.id, task: document.genre, bytes: bytes!, text_sha256: sha256! };
    }),
  matches: (dealtUnit, unit) =>
    (["unit_id", "task", "bytes", "text_sha256"] as const).every((field) => dealtUnit[field] === unit[field]),
  failed: (unit, error) => ({ bits: FAILED_BITS_PER_BYTE * unit.bytes, error }),
  merit: (unit, outcome) => computeGain(outcome.bits / unit.bytes),
  weights: (units) => units.map((unit) => unit.bytes),
};

/**
 * Rounds the loss to integer bits and caps it at the cost of a failed unit. An entry controls its own loss, so the
 * cap bounds the range of a published summary, and with it the text that the summary can encode.
 */
export function createScoredOutcome(unit: DocumentUnit, nats: number): DocumentOutcome {
  return { bits: Math.min(Math.round(nats / Math.LN2), FAILED_BITS_PER_BYTE * unit.bytes), error: null };
}
