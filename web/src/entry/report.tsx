import type { Admission } from "../../../src/grader/admit.ts";
import { CHECK_NAMES } from "../../../src/grader/review/checks.ts";
import type { Receipt } from "../../../src/grader/review/index.ts";
import type { Totals } from "../../../src/grader/scoring/metrics.ts";
import { getReportPath } from "../../../src/records/layout.ts";
import { AsyncContent, Notice } from "../components/fallbacks.tsx";
import { Badge, type Tone } from "../components/labels.tsx";
import { DescriptionList, Panel } from "../components/layout.tsx";
import { TablePanel } from "../components/table.tsx";
import { getFileUrl, useReport } from "../data.ts";
import { formatCount, formatDuration, formatFixed, formatLabel, formatValue } from "../format.ts";

/** A language model's admission report. A refused entry has only the fields of the stages that ran. */
export interface Report {
  /** `passed` is null for an inconclusive stage. */
  stages?: { name: string; seconds: number; passed: boolean | null }[];
  notes?: string[];
  receipt?: Receipt | null;
  replay?: Admission["replay"];
  trial?: Trial | null;
  log?: string;
}

interface Trial extends Totals {
  text: string;
  per_genre: Record<string, Totals>;
  audit: Record<string, unknown>;
  log: string;
}

const hasReviewerRun = (receipt: Report["receipt"]) => Boolean(receipt?.reviewer_model);

/** For entries published by 0.1.0, which have no `provisional` field. A refused entry has no `replay` and no score. */
export function findProvisionalReason(report: Report | null | undefined): string | undefined {
  return report?.replay && report.receipt?.provisional ? "no reviewer has judged the code" : undefined;
}

export function AdmissionReport({
  competition,
  entryId,
  digest,
}: {
  competition: string;
  entryId: number;
  digest: string;
}) {
  const fileName = `${competition}-entry-${entryId}`;
  const jsonLink = (
    <a className="button" href={getFileUrl(competition, getReportPath(digest))}>
      JSON
    </a>
  );
  return (
    <AsyncContent query={useReport<Report>(competition, digest)}>
      {(report) => {
        if (!report) return null;
        const { stages, notes = [], receipt, replay, trial, log } = report;
        if (!stages) {
          return (
            <Panel title="Admission" actions={jsonLink}>
              <DescriptionList
                rows={Object.entries(report).map(([field, value]) => [formatLabel(field), formatValue(value)])}
              />
            </Panel>
          );
        }
        const logs = Object.entries({
          "The failing stage": log,
          Training: replay?.log_tail,
          Serving: trial?.log,
        }).filter(([, text]) => text);
        return (
          <>
            <Panel
              title="Pipeline"
              actions={jsonLink}
              note={
                replay &&
                `Training took ${formatDuration(replay.train_seconds)} of the ${formatDuration(replay.limit_seconds)} allowed.`
              }
            >
              <ol className="stages">
                {stages.map((stage, index) => (
                  <StageItem key={index} {...stage} receipt={receipt} />
                ))}
              </ol>
              {notes.map((note) => (
                <Notice key={note} tone="warning">
                  <bdi>{note}</bdi>
                </Notice>
              ))}
            </Panel>
            {receipt && <ChecksPanel fileName={fileName} receipt={receipt} />}
            {trial && (
              <div className="two-column">
                <GenresPanel fileName={fileName} trial={trial} />
                <AuditPanel fileName={fileName} audit={trial.audit} />
              </div>
            )}
            {logs.length > 0 && (
              <Panel title="Logs" note="What the entry printed before it saw any held-out text.">
                {logs.map(([title, text]) => (
                  <details key={title} open={text === log}>
                    <summary>{title}</summary>
                    <pre>{text}</pre>
                  </details>
                ))}
              </Panel>
            )}
          </>
        );
      }}
    </AsyncContent>
  );
}

type StageProps = NonNullable<Report["stages"]>[number] & { receipt: Report["receipt"] };

function getStageDisplay({ name, seconds, passed, receipt }: StageProps): [tone: Tone, glyph: string, note: string] {
  if (passed === false) return ["error", "×", "failed"];
  // Reports published by 0.1.0 have `passed: true` for a review without a reviewer.
  if (name === "review" && !hasReviewerRun(receipt)) return ["warning", "–", "not run"];
  return passed ? ["ok", "✓", `${formatFixed(seconds, 1)} s`] : ["warning", "?", "inconclusive"];
}

function StageItem(stage: StageProps) {
  const [tone, glyph, note] = getStageDisplay(stage);
  return (
    <li className={tone}>
      {glyph} {formatLabel(stage.name)}
      <span className="note">{note}</span>
    </li>
  );
}

const VERDICT_TONES: Record<string, Tone> = {
  pass: "ok",
  fail: "error",
  measured: "challenger",
  unreviewed: "neutral",
};

function ChecksPanel({ fileName, receipt }: { fileName: string; receipt: Receipt }) {
  const note = hasReviewerRun(receipt)
    ? `Reviewed by ${receipt.reviewer_model}.`
    : "No reviewer read the code. A measurement can find a violation but cannot rule one out, so nothing here is a pass.";
  return (
    <TablePanel
      title="The five checks"
      note={note}
      fileName={`${fileName}-checks`}
      rows={CHECK_NAMES}
      columns={[
        {
          title: "Check",
          getValue: (check) => check,
          renderCell: (check) => (
            <>
              <b>{formatLabel(check)}</b>
              <bdi className="reason flush">{receipt.reasons[check]}</bdi>
            </>
          ),
        },
        {
          title: "Verdict",
          isNumeric: true,
          getValue: (check) => receipt.verdicts[check],
          renderCell: (check) => (
            <Badge tone={VERDICT_TONES[receipt.verdicts[check]] ?? "neutral"}>{receipt.verdicts[check]}</Badge>
          ),
        },
        { title: "Reason", getValue: (check) => receipt.reasons[check], visibility: "csv" },
      ]}
    />
  );
}

function GenresPanel({ fileName, trial }: { fileName: string; trial: Trial }) {
  const rows = Object.entries(trial.per_genre).map(([genre, totals]) => ({ genre, ...totals }));
  const maxBitsPerByte = Math.max(...rows.map((row) => row.bpb));
  const formatStandardError = ({ bpb_standard_error: formatStandardError }: Totals) =>
    formatStandardError === null ? "" : ` ± ${formatFixed(formatStandardError, 3)}`;
  return (
    <TablePanel
      title="Trial by genre"
      note={`${formatFixed(trial.bpb, 3)}${formatStandardError(trial)} bits per byte, on ${trial.text} (${formatCount(trial.bytes, "byte")}). Lower is better.`}
      fileName={`${fileName}-genres`}
      rows={rows}
      columns={[
        {
          title: "Genre",
          getValue: (row) => row.genre,
          renderCell: (row) => <bdi className="task">{formatLabel(row.genre)}</bdi>,
        },
        {
          title: "Loss",
          renderCell: (row) => (
            <span className="bar" aria-hidden="true">
              <i style={{ width: `${(100 * row.bpb) / maxBitsPerByte}%` }} />
            </span>
          ),
        },
        {
          title: "Bits/byte",
          isNumeric: true,
          getValue: (row) => row.bpb,
          renderCell: (row) => formatFixed(row.bpb, 3),
        },
        { title: "Standard error", getValue: (row) => row.bpb_standard_error, visibility: "csv" },
        { title: "Documents", isNumeric: true, getValue: (row) => row.documents, visibility: "desktop-only" },
      ]}
    />
  );
}

/** Labels of the audit fields that the table displays. The CSV contains every field. */
const AUDIT_FIELD_LABELS = new Map([
  ["dist_positions", "Positions checked against /dist"],
  ["max_abs_logsumexp", "Furthest from summing to 1, nats"],
  ["max_abs_score_minus_dist", "Largest gap of /score from /dist, nats"],
  ["bias_nats_per_token", "Bias, nats a token"],
  ["charged_nats_per_token", "Bias charged, nats a token"],
  ["causal_positions", "Tokens rescored with later text changed"],
  ["max_abs_causal_difference", "Largest change on rescoring, nats"],
]);

function AuditPanel({ fileName, audit }: { fileName: string; audit: Trial["audit"] }) {
  const formatAuditValue = (value: unknown) =>
    typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(1) : formatValue(value);
  return (
    <TablePanel
      title="Audit"
      note="From the trial at admission. Every duel audits the entry again."
      fileName={`${fileName}-audit`}
      rows={[...AUDIT_FIELD_LABELS.keys()].filter((field) => field in audit)}
      fetchAllRows={async () => Object.keys(audit)}
      columns={[
        {
          title: "Figure",
          getValue: (field) => field,
          renderCell: (field) => <bdi className="task">{AUDIT_FIELD_LABELS.get(field)}</bdi>,
        },
        {
          title: "Value",
          isNumeric: true,
          getValue: (field) => (typeof audit[field] === "number" ? audit[field] : formatValue(audit[field])),
          renderCell: (field) => formatAuditValue(audit[field]),
        },
      ]}
    />
  );
}
