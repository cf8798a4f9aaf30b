import { z } from "zod";
import { SHA256_HEX } from "../base/hash.ts";
import { parseInput } from "../base/schema.ts";
import { readUserJson } from "../base/text.ts";

const secondsSchema = z.number().positive();
const nonNegativeIntegerSchema = z.int().min(0);
const positiveIntegerSchema = z.int().min(1);
const digestsSchema = z.record(
  z.string(),
  z.string().toLowerCase().regex(SHA256_HEX, "must be a SHA-256 digest of 64 hex digits"),
);

/** The keys of the original grader's `tests/config.json`, then those that Tiltyard adds. Every key is optional. */
export const graderConfig = z.strictObject({
  concurrency: positiveIntegerSchema.max(256).default(8),
  inference_timeout_seconds: secondsSchema.default(3600),
  request_timeout_seconds: secondsSchema.default(120),
  train_seconds: positiveIntegerSchema.default(3600),
  /** The timeout of the entire `grade` run. Exceeding it is a `HarnessFault`. */
  verifier_lifetime_seconds: secondsSchema.optional(),
  require_h100: z.boolean().default(false),
  expected_samples: positiveIntegerSchema.optional(),
  audit_positions: positiveIntegerSchema.default(500),
  causal_documents: nonNegativeIntegerSchema.default(16),
  corpus_sha256: digestsSchema.optional(),

  /**
   * Positions beyond `audit_positions` do not count toward `inference_timeout_seconds`. Defaults to max(2000,
   * `audit_positions`).
   */
  audit_total_positions: positiveIntegerSchema.optional(),
  swapped_documents: nonNegativeIntegerSchema.default(16),
  rescored_documents: nonNegativeIntegerSchema.default(16),
  trial_documents: nonNegativeIntegerSchema.default(3),
  /** The control replay's training budget, capped at `train_seconds`. 0 disables the control replay. */
  control_seconds: nonNegativeIntegerSchema.default(20),
  startup_timeout_seconds: secondsSchema.default(300),
  retry_backoff_seconds: z.array(z.number().min(0)).max(10).default([1, 3]),
  /** Defaults to the lesser of 80 GiB (the original grader's limit) and 80% of the machine's memory. */
  memory_mb: positiveIntegerSchema.optional(),
  max_processes: positiveIntegerSchema.min(8).default(4096),
  disk_mb: positiveIntegerSchema.default(32_768),
  log_kb: positiveIntegerSchema.max(65_536).default(256),
  allowed_wheels: digestsSchema.default({}),
});

export type GraderConfig = z.output<typeof graderConfig>;

export type ConfigOverrides = Partial<z.input<typeof graderConfig>>;

/** Reads the config file at `path`, if any, and applies the `overrides` whose values are defined. */
export async function loadGraderConfig(path?: string, overrides: ConfigOverrides = {}): Promise<GraderConfig> {
  const definedOverrides = Object.entries(overrides).filter(([, value]) => value !== undefined);
  const fileConfig = path ? parseInput(graderConfig, await readUserJson(path, 1 << 20), path) : {};
  return parseInput(graderConfig, { ...fileConfig, ...Object.fromEntries(definedOverrides) }, "the grader's config");
}
