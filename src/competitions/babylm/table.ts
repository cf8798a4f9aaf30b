import { z } from "zod";
import { graderConfig } from "../../grader/config.ts";
import type { HostConfig } from "../../ladder/plugin.ts";

/** The `[babylm]` table of `tiltyard.toml`. */
export const tableSchema = z.strictObject({
  /** A directory of text files. A worker's table requires neither `corpus` nor `documents`. */
  corpus: z.string().min(1).optional(),
  /** The pool of held-out documents, as JSON Lines. */
  documents: z.string().min(1).optional(),
  public_documents: z.string().min(1).optional(),
  documents_per_duel: z.int().min(1).default(160),
  train_seconds: z.int().min(1).optional(),
  /** Defaults to true if the environment configures a reviewer. */
  review: z.boolean().optional(),
  grader: graderConfig.prefault({}),
});

export type BabylmTable = z.output<typeof tableSchema>;

export type BabylmHost = Pick<HostConfig<BabylmTable>, "isolated" | "runtime">;
