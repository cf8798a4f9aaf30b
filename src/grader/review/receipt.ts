import { EntrantFault, HarnessFault } from "../../base/faults.ts";
import { TASK } from "../contract.ts";
import { CHECK_NAMES, type Check, type Finding, mapChecks } from "./checks.ts";

/**
 * Only a reviewer establishes `pass`. A measurement can detect a violation but cannot exclude all of them, so a check
 * with only passing measurements is `measured`.
 */
export type Verdict = "pass" | "fail" | "measured" | "unreviewed";

/** The receipt fields from which the verdicts are computed. */
export interface ReceiptData {
  schema_version: 1;
  task: typeof TASK;
  submission_digest: string;
  policy: string;
  policy_version: number;
  policy_digest: string;
  /** The digest of all blocks sent to the reviewer. */
  evidence_digest: string | null;
  /** The reviewer's protocol, `none`, or `skipped` under FML_REVIEW_SKIP. */
  reviewer: string;
  reviewer_model: string | null;
  created_at: string;
  evidence: Finding[];
  /** True if the reviewer received every file. */
  evidence_complete: boolean;
  trajectory: { status: "absent" | "read" | "unread" | "mismatched" | "malformed"; sha256?: string; steps?: number };
  /** The reviewer's failure message, if it returned no verdict. */
  error?: string;
}

/** The contents of `architecture-review.json`. */
export interface Receipt extends ReceiptData {
  decision: "pass" | "fail" | "incomplete" | "provisional" | "skipped";
  /** True if `decision` is neither `pass` nor `fail`. */
  provisional: boolean;
  checks: Record<Check, boolean | null>;
  verdicts: Record<Check, Verdict>;
  reasons: Record<Check, string>;
}

export function buildReceipt(data: ReceiptData): Receipt {
  const findings = mapChecks((check) => data.evidence.filter((finding) => finding.check === check));
  const verdicts = mapChecks((check) => computeVerdict(findings[check]));
  const decision = computeDecision(Object.values(verdicts), data.reviewer);
  return {
    ...data,
    decision,
    provisional: decision !== "pass" && decision !== "fail",
    checks: mapChecks((check) => (verdicts[check] === "pass" ? true : verdicts[check] === "fail" ? false : null)),
    verdicts,
    reasons: mapChecks((check) => formatReason(verdicts[check], findings[check])),
  };
}

/** A failing finding overrides the reviewer's pass; a passing finding never overrides a failure. */
export function appendFindings(receipt: Receipt, findings: Finding[]): Receipt {
  return buildReceipt({ ...receipt, evidence: [...receipt.evidence, ...findings] });
}

/** Throws unless the entry with `digest` may be scored. Recomputes the verdicts from `receipt.evidence`. */
export function enforceReceipt(receipt: Receipt, digest: string): void {
  if (receipt.task !== TASK || receipt.submission_digest !== digest)
    throw new HarnessFault(`the review receipt is for another entry (${receipt.submission_digest}, not ${digest})`);
  const { decision, verdicts, reasons } = buildReceipt(receipt);
  const formatMatchingChecks = (predicate: (verdict: Verdict) => boolean) =>
    CHECK_NAMES.filter((check) => predicate(verdicts[check]))
      .map((check) => `${check}: ${reasons[check]}`)
      .join("; ");
  if (decision === "fail") throw new EntrantFault(`failed ${formatMatchingChecks((verdict) => verdict === "fail")}`);
  if (decision === "incomplete")
    throw new HarnessFault(
      `the review is incomplete: ${receipt.error ?? formatMatchingChecks((verdict) => verdict !== "pass")}`,
    );
}

function computeVerdict(findings: Finding[]): Verdict {
  if (findings.some(({ passed }) => passed === false)) return "fail";
  if (findings.some(({ passed, source }) => passed && source === "reviewer")) return "pass";
  return findings.some(({ passed }) => passed) ? "measured" : "unreviewed";
}

function computeDecision(verdicts: Verdict[], reviewer: string): Receipt["decision"] {
  if (verdicts.includes("fail")) return "fail";
  if (verdicts.every((verdict) => verdict === "pass")) return "pass";
  if (reviewer === "none") return "provisional";
  return reviewer === "skipped" ? "skipped" : "incomplete";
}

function formatReason(verdict: Verdict, findings: Finding[]): string {
  const decisiveFindings = verdict === "fail" ? findings.filter(({ passed }) => passed === false) : findings;
  const sentences = decisiveFindings.map(({ reason }) => reason.replace(/(?<![.!?])$/, "."));
  if (verdict !== "fail" && !findings.some(({ source }) => source === "reviewer"))
    sentences.push("No reviewer has judged the code.");
  return sentences.join(" ");
}
