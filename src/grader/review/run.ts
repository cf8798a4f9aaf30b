import { HarnessFault, Interrupted } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import type { OnProgress } from "../../base/progress.ts";
import { CHECK_NAMES, type Finding } from "./checks.ts";
import { requestReview } from "./model.ts";
import type { ReceiptData } from "./receipt.ts";
import { buildPrompt, splitIntoRequests } from "./requests.ts";
import type { Reviewer } from "./settings.ts";
import type { Block } from "./source-files.ts";

type ReviewOutcome = Pick<ReceiptData, "evidence" | "evidence_digest" | "evidence_complete" | "error">;

/** Sends every block to the reviewer. A failure in any request is final; only the last request can pass a check. */
export async function reviewBlocks(options: {
  reviewer: Reviewer;
  blocks: Block[];
  signal?: AbortSignal;
  onProgress?: OnProgress;
}): Promise<ReviewOutcome> {
  const { reviewer, blocks, signal, onProgress } = options;
  const requests = splitIntoRequests(blocks, reviewer.maxRequestBytes);
  const citablePaths = new Set(blocks.map(({ path }) => path));
  const evidence: Finding[] = [];
  const outcome = { evidence, evidence_digest: computeSha256(JSON.stringify(blocks)) };
  let previousReasons: string | undefined;
  try {
    for (const [requestIndex, chunks] of requests.entries()) {
      onProgress?.({ stage: "review", done: requestIndex, total: requests.length, message: reviewer.model });
      const prompt = buildPrompt({
        chunks,
        requestNumber: requestIndex + 1,
        requestCount: requests.length,
        previousReasons,
      });
      const { checks, reasons, citations } = await requestReview({ reviewer, prompt, citablePaths, signal });
      previousReasons = JSON.stringify({ checks, reasons, citations });
      for (const check of CHECK_NAMES) {
        const hasFailed = evidence.some((finding) => finding.check === check);
        if (hasFailed || (checks[check] !== false && requestIndex < requests.length - 1)) continue;
        const reason = reasons[check].trim();
        evidence.push({ check, source: "reviewer", passed: checks[check], reason, paths: citations[check] });
      }
    }
    return { ...outcome, evidence_complete: true };
  } catch (error) {
    if (!(error instanceof HarnessFault) || error instanceof Interrupted) throw error;
    return { ...outcome, evidence_complete: false, error: error.message };
  }
}
