import { join } from "node:path";
import { html, raw } from "hono/html";
import { writeFileAtomic } from "../../../base/files/atomic.ts";
import { formatBytes } from "../../../base/text.ts";
import type { Document } from "../../../datasets/documents.ts";
import { CHECK_NAMES } from "../../review/checks.ts";
import type { Totals } from "../../scoring/metrics.ts";
import { type CompletedResult, listCaveats } from "../result.ts";
import { renderLossChart } from "./chart.ts";
import { LOSS_FILE, readCurves } from "./curves.ts";
import { STYLE } from "./style.ts";
import { renderColouredText, renderSurprisalLegend, type TokenScores } from "./surprisal.ts";

export interface ReportOptions {
  outputDirectory: string;
  result: CompletedResult;
  /** The report quotes these, so they must never be held-out text. */
  documents: Document[];
  /** Parallel to `documents`; undefined for an unanswered document. */
  scores: (TokenScores | undefined)[];
  vocabulary: (Uint8Array | null)[];
  /** The directory that `train.sh` wrote. */
  trainedDirectory: string;
}

/** Bounds the DOM size, since each word is one element. */
const MAX_TEXT_BYTES = 256 << 10;

/** Writes `report.html`, a self-contained file with no scripts or external resources. */
export async function writeReport(options: ReportOptions): Promise<void> {
  const { result } = options;
  const curves = await readCurves(options.trainedDirectory);
  const page = await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${result.details.bpb.toFixed(4)} bits per byte · Tiltyard</title>
<style>${raw(STYLE)}</style>
<main>
  ${renderSummary(result)}
  <h2>Training loss, in bits per byte</h2>
  ${curves.length ? renderLossChart(curves) : html`<p class="quiet">To see a curve here, have train.sh write $OUTPUT_DIR/${LOSS_FILE}, with lines such as <code>{"seconds": 12.5, "train_bpb": 2.1}</code>.</p>`}
  <h2>By genre</h2>
  ${renderGenreTable(result)}
  <h2>Checks</h2>
  <dl>${CHECK_NAMES.map((check) => html`<dt>${check.replaceAll("_", " ")}: ${result.review.verdicts[check]}</dt><dd>${result.review.reasons[check]}</dd>`)}</dl>
  <h2>Surprisal by word</h2>
  ${renderDocumentList(options)}
</main>
</html>
`;
  await writeFileAtomic(join(options.outputDirectory, "report.html"), page.toString());
}

function renderSummary(result: CompletedResult) {
  const { details, submission_digest } = result;
  const { bpb, bpb_standard_error, audit, replay, unscored_documents } = details;
  const notices = listCaveats(result);
  if (unscored_documents) notices.push(`Unanswered documents, charged 8 bits a byte: ${unscored_documents}.`);
  return html`<p class="quiet">Entry ${submission_digest.slice(0, 12)}</p>
  <h1>${bpb.toFixed(4)} <small>${bpb_standard_error === null ? "" : `± ${bpb_standard_error.toFixed(4)} `}bits per byte</small></h1>
  <p>Reward ${details.reward.toFixed(4)}. ${replay && `Trained for ${replay.train_seconds.toFixed(1)} s. `}The audits passed at
  ${audit.dist_positions} positions, enough to detect a falsified gain of ${audit.detectable_lie_bpb.toPrecision(2)} bits per byte 99% of the time.</p>
  ${notices.map((notice) => html`<p class="notice">${notice}</p>`)}`;
}

function renderGenreTable({ details }: CompletedResult) {
  const renderRow = (genre: string, { documents, bpb, bpb_standard_error }: Totals) =>
    html`<tr><td>${genre}</td><td>${documents}</td><td>${bpb.toFixed(4)}</td><td>${bpb_standard_error?.toFixed(4)}</td></tr>`;
  return html`<table class="figures">
    <tr><th>Genre</th><th>Documents</th><th>Bits per byte</th><th>Standard error</th></tr>
    ${Object.entries(details.per_genre).map(([genre, totals]) => renderRow(genre, totals))}${renderRow("All", details)}
  </table>`;
}

function renderDocumentList({ result, documents, scores, vocabulary }: ReportOptions) {
  const losses = new Map(result.details.per_document.map((loss) => [loss.id, loss]));
  const answeredDocuments = documents.flatMap((document, index) =>
    scores[index] ? [{ ...document, ...losses.get(document.id)!, scores: scores[index] }] : [],
  );
  // Round-robin over genres in descending bpb, so that truncation at `MAX_TEXT_BYTES` omits no genre.
  const rankedDocuments = [...Map.groupBy(answeredDocuments, ({ genre }) => genre).values()]
    .flatMap((genre) => genre.sort((a, b) => b.bpb - a.bpb).map((document, rank) => ({ ...document, rank })))
    .sort((a, b) => a.rank - b.rank);
  let totalBytes = 0;
  const visibleDocuments = rankedDocuments.filter((document, index) => {
    totalBytes += document.bytes;
    return index === 0 || totalBytes <= MAX_TEXT_BYTES;
  });
  const renderDocument = ({ id, genre, bpb, text, scores }: (typeof visibleDocuments)[number], index: number) =>
    html`<details ${index ? "" : "open"}><summary>${id} <small>${genre} · ${bpb.toFixed(3)} bits per byte</small></summary>
    <div class="text" dir="auto">${renderColouredText(text, scores, vocabulary)}</div></details>`;
  const truncationNotice = `Showing the ${visibleDocuments.length} of ${documents.length} documents with the highest loss, alternating genres, up to ${formatBytes(MAX_TEXT_BYTES)}.`;
  return html`${visibleDocuments.length < documents.length ? html`<p class="quiet">${truncationNotice}</p>` : ""}${renderSurprisalLegend()}${visibleDocuments.map(renderDocument)}`;
}
