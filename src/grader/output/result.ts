/** The contents of `result.json`: a superset of the original grader's fields. */
import { type Blame, blameOf, getErrorMessage } from "../../base/faults.ts";
import type { Admission } from "../admit.ts";
import type { Machine } from "../checks/machine.ts";
import type { GraderConfig } from "../config.ts";
import { TASK } from "../contract.ts";
import { getFaultContext, type Stage } from "../faults.ts";
import type { Receipt } from "../review/index.ts";
import type { Evaluation } from "../score-and-audit.ts";
import { computeReward, computeTotals, computeTotalsByGenre } from "../scoring/metrics.ts";

/** The maximum size of a `result.json` that is read. */
export const MAX_RESULT_BYTES = 256 << 20;

const HEADER = { schema_version: 1, task: TASK } as const;
const LOG_TAIL_CHARACTERS = 4000;

export type Result = CompletedResult | FailedResult;
export type CompletedResult = ReturnType<typeof buildCompletedResult>;
export type FailedResult = ReturnType<typeof buildFailedResult>;
export type ScoreDetails = ReturnType<typeof buildScoreDetails>;

/** The scoring and audit fields, shared by `grade` and `audit`. */
export function buildScoreDetails({
  documents,
  vocab_size,
  failed_requests,
  timing,
  restart,
  audit,
  peak_memory_bytes,
}: Evaluation) {
  const totals = computeTotals(documents);
  return {
    metric: "bits_per_utf8_byte" as const,
    ...totals,
    reward: computeReward(totals.bpb),
    unscored_documents: documents.filter(({ answered }) => !answered).length,
    vocab_size,
    per_genre: computeTotalsByGenre(documents),
    failed_requests,
    timing,
    restart,
    audit,
    peak_memory_bytes,
    per_document: documents.map((loss) => ({ ...loss, bpb: computeTotals([loss]).bpb })),
  };
}

export function buildCompletedResult(inputs: {
  digest: string;
  config: GraderConfig;
  machine: Machine;
  documentsSha256: string;
  receipt: Receipt;
  /** Absent when retained output was rescored. */
  admission?: Admission;
  evaluation: Evaluation;
}) {
  const { digest, config, machine, receipt, admission, evaluation } = inputs;
  const details = buildScoreDetails(evaluation);
  const { startup_seconds } = evaluation;
  const backend = machine.isolated ? "bubblewrap" : "none";
  const replay = admission?.replay;
  return {
    ...HEADER,
    status: "completed" as const,
    score: details.reward,
    submission_digest: digest,
    provisional: receipt.provisional || !machine.isolated || !admission,
    isolated: machine.isolated,
    replayed: Boolean(admission),
    review: {
      status: receipt.decision,
      ...(receipt.decision === "skipped" && { reason: "FML_REVIEW_SKIP is set" }),
      submission_digest: digest,
      verdicts: receipt.verdicts,
      reasons: receipt.reasons,
    },
    corpus: admission ? { enforced: Boolean(config.corpus_sha256), sha256: admission.corpus_sha256 } : null,
    documents_sha256: inputs.documentsSha256,
    runtime: machine.runtime,
    limits: machine.limits,
    config,
    notes: admission?.notes ?? [],
    startup_seconds,
    backend,
    instances: [{ startup_seconds, backend, sandbox_id: null, gpu: machine.gpu }],
    details: {
      replay: replay ? { ...replay, log_tail: replay.log_tail.slice(-LOG_TAIL_CHARACTERS) } : null,
      gates: {
        scan: "pass",
        code_review: receipt.decision,
        control: getControlGate(admission?.evidence.control),
        train_seconds: replay?.train_seconds ?? null,
        train_limit_seconds: config.train_seconds,
        serve_startup_seconds: startup_seconds,
      },
      evidence: admission?.evidence ?? null,
      ...details,
    },
  };
}

/** There is no `fail` value: a failed control replay throws before a completed result is built. */
function getControlGate(control: Admission["evidence"]["control"] | undefined) {
  if (!control) return "skipped";
  return "inconclusive" in control ? "inconclusive" : "pass";
}

/** Lists the limitations of the result's score. */
export function listCaveats({ review, replayed, isolated, corpus, notes }: CompletedResult): string[] {
  return [
    review.status !== "pass" && "Provisional: no reviewer has judged the code (see FML_REVIEW_* in docs/review.md).",
    !replayed && "Unreplayed: the trained files were passed with --trained, not produced by this run.",
    !isolated && "Not isolated: the entry ran without a sandbox.",
    corpus?.enforced === false && "The corpus's hashes were recorded, not enforced (see --config).",
    ...notes,
  ].filter((caveat) => caveat !== false);
}

export function buildFailedResult(error: unknown, inputs: { stage: Stage; digest?: string }) {
  const blame: Blame = blameOf(error);
  const { stage = inputs.stage, log } = getFaultContext(error);
  return {
    ...HEADER,
    status: blame === "entrant" ? ("failed" as const) : ("evaluation_error" as const),
    score: 0,
    submission_digest: inputs.digest ?? null,
    stage,
    blame,
    cause: getErrorMessage(error),
    error: `${error instanceof Error ? error.name : "Error"}: ${getErrorMessage(error)}`,
    log_tail: log?.slice(-LOG_TAIL_CHARACTERS) || null,
  };
}
