import type { Command } from "commander";
import type { CompletedResult, FailedResult, ScoreDetails } from "../../grader/output/result.ts";
import { addCommand } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";
import { formatTable, getLogTail } from "../output/print.ts";

interface GradeFlags {
  corpus?: string;
  documents: string;
  out: string;
  trainSeconds?: number;
  controlSeconds?: number;
  auditPositions?: number;
  config?: string;
  trained?: string;
  keep?: boolean;
  heldOut?: boolean;
  sandbox: boolean;
  runtime?: string;
  trajectory?: string;
}

const DOCUMENTS_OPTION = ["--documents <file>", 'the text to score: JSON Lines of {"id", "genre", "text"}'] as const;
const CONFIG_OPTION = [
  "--config <file>",
  "a verifier config (JSON): limits, audit sizes and the corpus's hashes",
] as const;
const AUDIT_POSITIONS_OPTION = [
  "--audit-positions <n>",
  "the total number of positions to audit (default: 2000)",
  createIntegerParser(1),
] as const;

export function addGrade(program: Command): void {
  addCommand<GradeFlags>(program, {
    usage: "grade <dir>",
    summary: "Replay a babylm entry's training in a sandbox, score it and audit the scores",
    example:
      "tiltyard grade my-entry --corpus data/corpus --documents data/validation.jsonl --out result --train-seconds 60",
    async run({ args, options, signal, onProgress }) {
      const { gradeEntry } = await import("../../grader/grade.ts");
      const { listCaveats } = await import("../../grader/output/result.ts");
      const { config: configFile, sandbox: isolated } = options;
      const result = await gradeEntry({
        ...options,
        dir: args[0]!,
        configFile,
        config: getConfigOverrides(options),
        isolated,
        signal,
        onProgress,
      });
      const summary =
        result.status === "completed" ? describeGrade(result, listCaveats(result)) : describeFailure(result);
      return { json: result, text: `${summary}\n\nWritten to ${options.out}`, failed: result.status !== "completed" };
    },
  })
    .option("--corpus <dir>", "the directory of training text for train.sh")
    .requiredOption(...DOCUMENTS_OPTION)
    .requiredOption("--out <dir>", "the output directory for result.json, reward.txt, the logs and report.html")
    .option("--train-seconds <n>", "the training budget (default: 3600)", createIntegerParser(1))
    .option(
      "--control-seconds <n>",
      "the budget of the control replay, or 0 for none (default: 20)",
      createIntegerParser(0),
    )
    .option(...AUDIT_POSITIONS_OPTION)
    .option(...CONFIG_OPTION)
    .option("--keep", "retain the trained files in output/ under --out")
    .option("--trained <dir>", "rescore retained output without training; the result is marked unreplayed")
    .option("--held-out", "omit all output that could leak the documents to the entry's author")
    .option("--runtime <dir>", "a Python environment to mount read-only at /opt/venv")
    .option("--trajectory <file>", "an ATIF record of how the entry was written, for the reviewer")
    .option("--no-sandbox", "run your own code without isolation, where bubblewrap cannot run");

  addCommand<Pick<GradeFlags, "documents" | "config" | "auditPositions">>(program, {
    usage: "audit <url>",
    summary: "Score documents on a babylm server that is already running, and audit the scores",
    example: "tiltyard audit http://127.0.0.1:8000 --documents data/validation.jsonl",
    async run({ args, options, signal, onProgress }) {
      const { loadGraderConfig } = await import("../../grader/config.ts");
      const { readDocuments } = await import("../../datasets/documents.ts");
      const { auditServer } = await import("../../grader/evaluate.ts");
      const { buildScoreDetails } = await import("../../grader/output/result.ts");
      const config = await loadGraderConfig(options.config, getConfigOverrides(options));
      const documents = await readDocuments(options.documents, config.expected_samples);
      const details = buildScoreDetails(await auditServer({ url: args[0]!, documents, config, signal, onProgress }));
      const caveat = "The server was not restarted, so the audits cannot detect whether it cached the text.";
      return { json: details, text: `${describeScores(details)}\n${caveat}` };
    },
  })
    .requiredOption(...DOCUMENTS_OPTION)
    .option(...AUDIT_POSITIONS_OPTION)
    .option(...CONFIG_OPTION);
}

function getConfigOverrides({ trainSeconds, controlSeconds, auditPositions }: Partial<GradeFlags>) {
  return { train_seconds: trainSeconds, control_seconds: controlSeconds, audit_total_positions: auditPositions };
}

function describeGrade({ details, review }: CompletedResult, caveats: string[]): string {
  const checks = formatTable(["check", "verdict"], Object.entries(review.verdicts));
  return [describeScores(details), "", checks, "", ...caveats].join("\n").trimEnd();
}

function describeScores(details: ScoreDetails): string {
  const { audit, unscored_documents: unscoredCount } = details;
  const rows = [...Object.entries(details.per_genre), ["all", details] as const].map(([genre, totals]) => [
    genre,
    totals.documents,
    totals.bytes,
    totals.bpb.toFixed(4),
    totals.bpb_standard_error?.toFixed(4) ?? "",
  ]);
  return [
    formatTable(["genre", "documents", "bytes", "bits per byte", "standard error"], rows),
    "",
    `Reward ${details.reward.toFixed(4)}. The audits passed at ${audit.dist_positions} positions, enough to detect a falsified gain ` +
      `of ${audit.detectable_lie_bpb.toPrecision(2)} bits per byte 99% of the time, if no token is misreported by more than ${Math.round(audit.detectable_lie_bits_per_token)} bits.`,
    ...(audit.charged_nats_per_token
      ? [`A bias of ${audit.charged_nats_per_token.toPrecision(2)} nats per token was charged.`]
      : []),
    ...(unscoredCount
      ? [`Unanswered, and charged 8 bits per byte: ${details.failed_requests.scoring.ids.join(", ")}`]
      : []),
  ].join("\n");
}

function describeFailure({ stage, cause, log_tail: log }: FailedResult): string {
  return `Refused at ${stage}: ${cause}${log ? `\n\nThe entry's last output:\n${getLogTail(log)}` : ""}`;
}
