import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readCurves } from "../../src/grader/output/report/curves.ts";
import { writeReport } from "../../src/grader/output/report/index.ts";
import { computeWordSurprisals } from "../../src/grader/output/report/surprisal.ts";
import { mapChecks } from "../../src/grader/review/checks.ts";
import { computeTotals, computeTotalsByGenre } from "../../src/grader/scoring/metrics.ts";
import { createTestDirectory } from "../support/index.ts";

const BYTE_VOCABULARY = Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte));
const MARKUP = '<script>"&"</script>';

const createUniformScores = (text) => ({
  ids: Buffer.from(text),
  logprobs: Array.from(Buffer.from(text), () => -8 * Math.LN2),
});

async function renderReport(documents, files = {}) {
  const losses = documents.map(({ id, genre, text }) => ({
    id,
    genre,
    bytes: text.length,
    tokens: 1,
    nats: 9,
    bpb: 8,
  }));
  const audit = { dist_positions: 10, detectable_lie_bpb: 0.1 };
  const result = {
    submission_digest: "a".repeat(64),
    notes: [`The control replay settled nothing: ${MARKUP}`],
    review: { status: "provisional", verdicts: mapChecks(() => "unreviewed"), reasons: mapChecks(() => MARKUP) },
    details: {
      ...computeTotals(losses),
      reward: 0,
      audit,
      per_genre: computeTotalsByGenre(losses),
      per_document: losses,
    },
  };
  const outputDirectory = createTestDirectory(files);
  const scores = documents.map(({ text }) => createUniformScores(text));
  await writeReport({
    outputDirectory,
    result,
    documents,
    scores,
    vocabulary: BYTE_VOCABULARY,
    trainedDirectory: outputDirectory,
  });
  return readFileSync(join(outputDirectory, "report.html"), "utf8");
}

test("a word's surprisal is the sum over its bytes, for any tokenisation", () => {
  expect(computeWordSurprisals("é🐕 a\n", createUniformScores("é🐕 a\n"), BYTE_VOCABULARY)).toEqual([
    { word: "é🐕", bits: 48 },
    { word: " a", bits: 16 },
    { word: "\n", bits: 8 },
  ]);
  const scores = { ids: [1, 2], logprobs: [-4 * Math.LN2, -3 * Math.LN2] };
  const costs = computeWordSurprisals("ab cd", scores, [null, Buffer.from("ab c"), Buffer.from("d")]);
  expect(costs.map(({ bits }) => bits)).toEqual([expect.closeTo(2), expect.closeTo(5)]);
});

test("documents, reasons and curve names are HTML-escaped", async () => {
  const curve = JSON.stringify({ seconds: 1, train_bpb: 2, series: MARKUP });
  const page = await renderReport([{ id: MARKUP, genre: MARKUP, text: MARKUP }], { "loss.jsonl": curve });
  expect(page).toContain("&lt;script&gt;&quot;&amp;&quot;&lt;/script&gt;: train");
  expect(page).toContain("Provisional");
  expect(page).toContain('<p class="notice">The control replay settled nothing');
  expect(page).not.toMatch(/<script|NaN|undefined|Infinity/);
});

test("truncates a long document list without omitting a genre", async () => {
  const text = "a-rather-long-word ".repeat(2000);
  const documents = Array.from({ length: 20 }, (_, index) => ({
    id: `d${index}`,
    genre: index < 19 ? "big" : "small",
    text,
  }));
  const page = await renderReport(documents);
  expect(page).toContain("Showing the 6 of 20");
  expect(page).toContain("<summary>d19");
});

test("readCurves skips invalid lines and does not follow symlinks", async () => {
  const lines = ['{"seconds":1,"train_bpb":3,"tokens":9}', '{"seconds":2,"train_bpb":NaN}', '{"train_bpb":1}', "null"];
  const trained = createTestDirectory({
    "loss.jsonl": [...lines, '{"seconds":3,"train_bpb":2,"dev_bpb":null}', '{"sec'].join("\r\n"),
  });
  const points = [
    { seconds: 1, bpb: 3 },
    { seconds: 3, bpb: 2 },
  ];
  expect(await readCurves(trained)).toEqual([{ name: "train", points }]);
  const symlinkDirectory = createTestDirectory();
  symlinkSync(join(trained, "loss.jsonl"), join(symlinkDirectory, "loss.jsonl"));
  expect(await readCurves(symlinkDirectory)).toEqual([]);
});
