import { z } from "zod";

/** The ladder's rules for one competition. The defaults are Attune's, except for `rule`. */
export const termsSchema = z.strictObject({
  spec_version: z.int().min(1).default(1),
  /** Points by which a challenger must beat the king. */
  margin: z.number().min(0).default(3),
  /** A duel with a larger fraction of void units is void. */
  max_void: z.number().min(0).max(1).default(0.2),
  rule: z.enum(["margin", "confirm"]).default("confirm"),
  /** The version of the formula that decides a duel. */
  formula: z.literal(2).default(2),
  /** The limit on a duel's total job execution time. Units not played within it are void. */
  duel_seconds: z.number().positive().default(86_400),
  /** The competition's fraction of all weight. */
  share: z.number().min(0).max(1).default(0.3),
  /** The champions' relative parts of `share`, newest first. */
  split: z.array(z.number().positive()).min(1).default([0.4, 0.3, 0.2, 0.1]),
  submissions_per_hotkey: z.int().min(1).default(1),
  /** Commitments in blocks with a later timestamp are refused. */
  closes_at: z.iso.datetime().nullable().default(null),
});

/** Published terms without `formula` were decided by formula 1, so parsing them must not add the key. */
const publishedTermsSchema = termsSchema.extend({
  rule: termsSchema.shape.rule.unwrap().default("margin"),
  formula: termsSchema.shape.formula.unwrap().optional(),
});

export type Terms = z.output<typeof publishedTermsSchema>;

/** Every parameter that decides a duel; published as an event's `rules` field. */
export interface Rulebook<Settings = unknown> extends Terms {
  competition: string;
  settings: Settings;
}

export const rulebookSchema = publishedTermsSchema.extend({ competition: z.string(), settings: z.unknown() });
