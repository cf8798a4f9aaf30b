import { computeSha256 } from "../../base/hash.ts";
import type { OnProgress } from "../../base/progress.ts";
import { TASK } from "../contract.ts";
import { POLICY, POLICY_NAME, POLICY_VERSION } from "./policy.ts";
import { buildReceipt, type Receipt, type ReceiptData } from "./receipt.ts";
import { type Environment, getConfiguredReviewer, isReviewSkipped } from "./settings.ts";

export type { Check, Finding } from "./checks.ts";
export { appendFindings, enforceReceipt, type Receipt } from "./receipt.ts";
export { ReceiptStore } from "./receipt-store.ts";
export { getConfiguredReviewer } from "./settings.ts";

export interface ReviewOptions {
  /** The snapshot directory; `digest` is its submission digest. */
  directory: string;
  digest: string;
  /** Published wheels exempt from review: file name to SHA-256. */
  allowedWheels?: Record<string, string>;
  /** The path of an ATIF file that records how the entry was written. */
  trajectory?: string;
  /** The source of the `FML_REVIEW_*` variables. Pass `{}` to disable the reviewer. */
  env?: Environment;
  signal?: AbortSignal;
  onProgress?: OnProgress;
}

/**
 * Reviews an entry's code without executing it. Returns a receipt even if the reviewer fails: store it, then call
 * `enforceReceipt`. Throws `EntrantFault` if the entry exceeds `MAX_REVIEW_BYTES`, and `InputError` for invalid
 * settings.
 */
export async function reviewEntry(options: ReviewOptions): Promise<Receipt> {
  const { directory, digest, allowedWheels = {}, env = process.env, signal, onProgress } = options;
  const reviewer = getConfiguredReviewer(env);
  const unreviewedData: ReceiptData = {
    schema_version: 1,
    task: TASK,
    submission_digest: digest,
    policy: POLICY_NAME,
    policy_version: POLICY_VERSION,
    policy_digest: computeSha256(POLICY),
    evidence_digest: null,
    reviewer: isReviewSkipped(env) ? "skipped" : "none",
    reviewer_model: null,
    created_at: new Date().toISOString(),
    evidence: [],
    evidence_complete: false,
    trajectory: { status: options.trajectory ? "unread" : "absent" },
  };
  if (!reviewer) return buildReceipt(unreviewedData);

  const [{ readSourceBlocks }, { readTrajectory }, { reviewBlocks }] = await Promise.all([
    import("./source-files.ts"),
    import("./trajectory.ts"),
    import("./run.ts"),
  ]);
  const trajectory = await readTrajectory(options.trajectory, env.FML_TRAJECTORY_SHA256 || undefined);
  const blocks = [...(await readSourceBlocks(directory, allowedWheels)), ...trajectory.blocks];
  return buildReceipt({
    ...unreviewedData,
    reviewer: reviewer.protocol,
    reviewer_model: reviewer.model,
    trajectory: trajectory.summary,
    ...(await reviewBlocks({ reviewer, blocks, signal, onProgress })),
  });
}
