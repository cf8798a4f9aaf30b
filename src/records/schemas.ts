import { z } from "zod";
import { SHA256_HEX } from "../base/hash.ts";
import { ENTRY_STATUSES } from "../ladder/entry.ts";
import { rulebookSchema } from "../ladder/terms.ts";
import { VERDICT_REASONS } from "../ladder/verdict.ts";

/** Attune's version number for the store layout. */
export const SCHEMA_VERSION = 6;
/** The version of Tiltyard's extensions to that layout. Absent from a store written by Attune. */
export const FORMAT_VERSION = 1;

/** ISO 8601 in UTC with second precision: the format of every timestamp in a record. */
export function formatTimestamp(date = new Date()): string {
  return `${date.toISOString().slice(0, 19)}Z`;
}

const digest = z.string().regex(SHA256_HEX, "expected a SHA-256 in lowercase hex");
const count = z.int().min(0);
const time = z.iso.datetime();
const kind = z.enum(["genesis", "duel", "vacate"]);
/** Used as a file name. */
const hotkey = z.string().regex(/^[\w-]{1,64}$/, "expected a hotkey address (1 to 64 letters, digits, _ or -)");
/** Used as a directory name. */
const competition = z
  .string()
  .regex(/^[a-z][a-z0-9-]*$/, "expected a competition name (a lowercase letter, then lowercase letters, digits or -)");
const ref = z.object({ key: z.string(), repo: z.string(), revision: z.string() });
/** The chain height when the rules were first published. The seed block follows both this and the commitment. */
const rulesBlock = count.nullish();
/** Both are omitted where they do not apply, and from records written by 0.1.0. */
const entrantFields = {
  /** The hotkey's registration at the commitment, which survives a hotkey swap. */
  registration: z.string().nullish(),
  /** Why the entry's scores are provisional. */
  provisional: z.string().nullish(),
};
const scores = z.object({ average: z.number().nullable() }).catchall(z.number().nullable());

export const competitionsSchema = z.object({ competitions: z.array(competition) });

export const manifestSchema = z.object({
  schema: z.literal(SCHEMA_VERSION),
  format: z.literal(FORMAT_VERSION),
  competition,
  signer: z.string(),
  /** The current rules. Each event stores the rules it was decided under. */
  rules: rulebookSchema,
  rules_block: rulesBlock,
  /** `network` is `local` or a Subtensor network. Null for a standalone duel, which belongs to no ladder. */
  chain: z.object({ network: z.string(), netuid: count.nullable(), genesis_hash: z.string().optional() }).nullable(),
  /** `local`, or the Hub's URL. */
  hub: z.string().nullable(),
  /** The ids of the pools that have a record under `pools/`. Absent if there are none. */
  retired_pools: z.array(digest).optional(),
});

/** Immutable. `seq` is the last event before the retirement. Either every document has `text`, or none does. */
export const retiredPoolSchema = z.object({
  pool_id: digest,
  key: digest,
  seq: count,
  retired_at: time,
  documents: z.array(
    z.object({ genre: z.string(), bytes: z.int().min(1), sha256: digest, text: z.string().optional() }),
  ),
});

/** The fields of an index line that Attune also writes. */
export const summarySchema = z.object({
  seq: z.int().min(1),
  event_id: digest,
  kind,
  block: count,
  finished_at: time,
  king: ref,
  challenger: ref.nullable(),
  king_score: z.number().nullable(),
  challenger_score: z.number().nullable(),
  dethroned: z.boolean(),
  wins: count,
  losses: count,
  ties: count,
  void: count,
});

export const indexLineSchema = summarySchema.extend({
  event_sha256: digest,
  /** The SHA-256 of the previous line, excluding its newline. */
  previous: digest.nullable(),
  signature: z.string(),
});

/** `hash` is the SHA-256 of index line `seq`. */
export const headSchema = z.object({ seq: count, block: count, king: ref.nullable(), hash: digest.nullish() });

export const sideSchema = ref.extend({
  /** The digest that was committed. */
  weights_sha256: digest,
  refused: z.string().nullable(),
  hotkey: hotkey.nullable(),
  commit_block: count.nullable(),
  /** The reason that this side forfeited every unit. */
  forfeit: z.string().nullable(),
  ...entrantFields,
});

export const unitSchema = z.looseObject({
  unit_id: z.string(),
  task: z.string(),
  round: count,
  void: z.boolean(),
  void_reason: z.string().nullable(),
  outcome: z.enum(["king", "challenger", "tie"]),
});

export const verdictSchema = z.object({
  reason: z.enum(VERDICT_REASONS),
  delta_points: z.number().nullable(),
  delta_interval: z.tuple([z.number(), z.number()]).nullable(),
  sign_test_p: z.number().nullable(),
  void_fraction: z.number(),
  rounds: z.int().min(1),
});

/** A vacate has a null `duel_id`, `seed`, `challenger` and `verdict`, null scores on both sides and no units. */
export const eventSchema = z.object({
  event_id: digest,
  duel_id: digest.nullable(),
  kind,
  /** The ladder's event counter, not a chain height. */
  block: count,
  seed: z.object({ block: count, hash: z.string().regex(/^0x[0-9a-f]{64}$/) }).nullable(),
  spec_version: z.int().min(1),
  runs_per_task: count.nullable(),
  started_at: time,
  finished_at: time,
  /** For a genesis event, the submitted entry. */
  king: sideSchema,
  challenger: sideSchema.nullable(),
  scores: z.object({ king: scores.nullable(), challenger: scores.nullable() }),
  dethroned: z.boolean(),
  verdict: verdictSchema.nullable(),
  benchmark: z.record(z.string(), z.string()),
  notes: z.array(z.string()),
  units: z.array(unitSchema),
  /** The outcomes that sealed `units` withhold, encrypted under the pool's key. */
  sealed_rows: z.base64().optional(),
  rules: rulebookSchema,
  rules_block: rulesBlock,
});

export const queueSchema = z.object({
  /** Oldest first. `block` is a chain height. */
  entries: z.array(ref.extend({ hotkey, block: count })),
  /** The reason that the queue is paused. */
  paused: z.string().nullish(),
});

export const championsSchema = z.object({
  schema: z.literal(1),
  lane_share: z.number(),
  split: z.array(z.number()),
  champions: z.array(
    ref.extend({
      place: z.int().min(1),
      hotkey,
      share: z.number(),
      burned: z.boolean(),
      event_id: digest,
      crowned_at: time,
      /** The registration's current hotkey, if `hotkey` has been swapped. */
      paid_hotkey: hotkey.optional(),
    }),
  ),
  /** The `seq` of the last event reflected in `champions`. */
  seq: count.optional(),
});

export const progressRecordSchema = z.object({
  schema: z.literal(1),
  /** Null during admission. */
  event_id: digest.nullable(),
  kind,
  king: ref.nullable(),
  challenger: ref.nullable(),
  phase: z.enum(["fetching", "checking", "materializing", "evaluating", "publishing", "done", "failed"]),
  side: z.enum(["king", "challenger"]).nullable(),
  current: z.string().nullable(),
  message: z.string().nullable(),
  started_at: time,
  updated_at: time,
  /** The start time of the phase or its current `step`, from which readers estimate the remaining time. */
  phase_started_at: time.optional(),
  /** The total unit count, the prepared count (`demonstrations`) and the count played by each side. */
  progress: z.object({ units: count, demonstrations: count, challenger: count, king: count }),
  /** The progress of a long job without units, such as a download or training. */
  step: z.object({ done: z.number(), total: z.number() }).nullish(),
  outcome: z.string().nullable(),
});

export const entrySchema = ref.extend({
  /** 1-based, in the order that commitments were ingested. */
  id: z.int().min(1),
  hotkey,
  /** The chain height of the commitment. */
  block: count,
  digest,
  status: z.enum(ENTRY_STATUSES),
  reason: z.string().nullable(),
  event_id: digest.nullable(),
  updated_at: time,
  /** Whether the entry counts against its hotkey's `submissions_per_hotkey`. */
  spent: z.coerce.boolean().default(true),
  report_sha256: digest.nullable(),
  ...entrantFields,
});

export const entryPageSchema = z.object({ entries: z.array(entrySchema) });
export const entryCountSchema = z.object({ count });
export const hotkeySchema = z.object({ hotkey, entries: z.array(z.int().min(1)) });

export type Manifest = z.output<typeof manifestSchema>;
export type RetiredPool = z.output<typeof retiredPoolSchema>;
export type EventSummary = z.output<typeof summarySchema>;
export type IndexLine = z.output<typeof indexLineSchema>;
export type Head = z.output<typeof headSchema>;
export type EventSide = z.output<typeof sideSchema>;
export type LadderEvent = z.output<typeof eventSchema>;
export type Queue = z.output<typeof queueSchema>;
export type Champions = z.output<typeof championsSchema>;
export type ProgressRecord = z.output<typeof progressRecordSchema>;
export type Entry = z.output<typeof entrySchema>;
