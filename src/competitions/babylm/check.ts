import { totalmem } from "node:os";
import { join } from "node:path";
import { EntrantFault } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { readCorpus, readExcerpts } from "../../datasets/corpus.ts";
import { writeDemoData } from "../../datasets/demo.ts";
import type { Document } from "../../datasets/documents.ts";
import { admitEntry } from "../../grader/admit.ts";
import { assessAdmission } from "../../grader/assessment.ts";
import { type ConfigOverrides, type GraderConfig, loadGraderConfig } from "../../grader/config.ts";
import { evaluateEntry } from "../../grader/evaluate.ts";
import { getFaultContext } from "../../grader/faults.ts";
import type { Evaluation } from "../../grader/score-and-audit.ts";
import { computeTotals } from "../../grader/scoring/metrics.ts";
import { snapshotEntry } from "../../grader/snapshot.ts";
import type { RunCheckOptions, RunCheckResult } from "../../ladder/plugin.ts";

type StepName = "files" | "replay" | "unseen bytes" | "deadlines";

const DEFAULT_TRAIN_SECONDS = 20;
/** Size of the official held-out set. */
const HELD_OUT_SIZE = { bytes: 5_160_000, meanDocumentBytes: 9400 };
const REDUCED_AUDIT_CONFIG = { audit_total_positions: 48, swapped_documents: 0, rescored_documents: 0 };

/** Runs the entrant's local check. Calls no reviewer and makes no network requests. */
export async function checkBabylmEntry(options: RunCheckOptions): Promise<RunCheckResult> {
  const {
    dir: directory,
    trainSeconds = DEFAULT_TRAIN_SECONDS,
    isolated = true,
    runtime,
    signal,
    onProgress,
  } = options;
  const settings = options.settings as { grader?: ConfigOverrides; review?: boolean } | undefined;
  const { memory_mb: memoryMb, ...graderOverrides } = settings?.grader ?? {};
  // The arena's GPU, memory and corpus-hash requirements do not apply to the entrant's machine.
  const config = await loadGraderConfig(undefined, {
    ...graderOverrides,
    train_seconds: trainSeconds,
    require_h100: false,
    corpus_sha256: undefined,
    memory_mb: memoryMb && memoryMb * 2 ** 20 < totalmem() ? memoryMb : undefined,
  });
  // The arena caps the control replay at its own `train_seconds`.
  config.control_seconds = Math.min(config.control_seconds, graderOverrides.train_seconds ?? Infinity);
  await using temporaryDirectory = await createTemporaryDirectory();
  const [snapshot, outputDirectory] = [
    join(temporaryDirectory.path, "snapshot"),
    join(temporaryDirectory.path, "output"),
  ];
  const corpus = options.corpus ?? (await writeDemoData(join(temporaryDirectory.path, "data"))).corpus;
  const corpusFiles = await readCorpus(corpus);
  const runOptions = { isolated, runtime, signal, onProgress, snapshot, config };
  const evaluateDocuments = (documents: Document[]) =>
    evaluateEntry({
      ...runOptions,
      config: { ...config, ...REDUCED_AUDIT_CONFIG },
      trained: outputDirectory,
      documents,
      heldOut: false,
    });
  const result: RunCheckResult = { passed: true, isolated, steps: [], notes: [] };

  let digest = "";

  const steps: Record<StepName, () => Promise<string>> = {
    async files() {
      const snapshotResult = await snapshotEntry({
        ...runOptions,
        source: directory,
        destination: snapshot,
        hub: true,
      });
      digest = snapshotResult.digest;
      return `${snapshotResult.files.length} files`;
    },
    async replay() {
      const admission = await admitEntry({ ...runOptions, digest, corpus, output: outputDirectory, env: {} });
      const { replay, notes } = admission;
      result.notes.push(...notes);
      if (assessAdmission(admission).hold && !settings?.review) result.notes.push(formatHoldWarning(config));
      return `train.sh took ${replay.train_seconds.toFixed(1)} s of ${trainSeconds} s, and no measured check failed`;
    },
    async "unseen bytes"() {
      const { documents } = await evaluateDocuments(createEdgeCaseDocuments());
      return `every byte that UTF-8 allows, CRLF and trailing spaces cost ${computeTotals(documents).bpb.toFixed(2)} bits per byte`;
    },
    async deadlines() {
      const texts = await readExcerpts(corpusFiles, config.concurrency, HELD_OUT_SIZE.meanDocumentBytes);
      const evaluation = await evaluateDocuments(
        texts.map((text, index) => ({ id: `excerpt-${index + 1}`, genre: "corpus", text })),
      );
      const seconds = estimateInferenceSeconds(evaluation, config);
      const timeoutSeconds = config.inference_timeout_seconds;
      const projection = `on this machine, 5.16 MB and the audits would take about ${Math.ceil(seconds)} s of ${timeoutSeconds} s`;
      if (seconds > timeoutSeconds) throw new EntrantFault(projection);
      return `${projection}; a model trained for longer may be slower`;
    },
  };

  for (const name of Object.keys(steps) as StepName[]) {
    try {
      result.steps.push({ name, passed: true, detail: await steps[name]() });
    } catch (error) {
      if (!(error instanceof EntrantFault)) throw error;
      const { stage, log } = getFaultContext(error);
      result.steps.push({ name, passed: false, detail: stage ? `${stage}: ${error.message}` : error.message });
      if (stage === "train" && error.message.includes("did not finish"))
        result.notes.push(
          "A validator's timeout is longer. If train.sh ignores TRAIN_BUDGET_SECONDS, increase --train-seconds.",
        );
      return { ...result, passed: false, log };
    }
  }
  return result;
}

function formatHoldWarning({ control_seconds, train_seconds }: GraderConfig): string {
  return (
    "Warning: an arena without a reviewer will hold this entry until its operator approves it, because the control " +
    `replay was inconclusive. Make train.sh succeed within ${Math.min(control_seconds, train_seconds)} s ` +
    "(TRAIN_BUDGET_SECONDS) on a corpus of at most 2 MiB whose letters are permuted."
  );
}

function estimateInferenceSeconds(
  { documents, timing, restart, audit, failed_requests }: Evaluation,
  config: GraderConfig,
): number {
  const scoringSeconds = (timing.scoring_seconds * HELD_OUT_SIZE.bytes) / computeTotals(documents).bytes;
  const auditSeconds =
    (audit.seconds * (config.audit_positions + config.causal_documents)) / failed_requests.audits.requests;
  return scoringSeconds + restart.startup_seconds + auditSeconds;
}

/** Returns out-of-distribution documents that together contain every byte value that is valid in UTF-8. */
export function createEdgeCaseDocuments(): Document[] {
  const listCharacters = (start: number, end: number, step: number) =>
    Array.from({ length: Math.ceil((end - start) / step) }, (_, index) => String.fromCodePoint(start + index * step));
  const texts = {
    "one-byte": "x",
    "ascii-and-controls": listCharacters(0, 0x80, 1).join(""),
    "two-byte-characters": [...listCharacters(0x80, 0xc0, 1), ...listCharacters(0xc6, 0x800, 0x40)].join(" "),
    "long-characters": [
      ...listCharacters(0x905, 0x10000, 0x1000),
      ...listCharacters(0x1f415, 0x110000, 0x3a000),
      "\u{10fffd}",
    ]
      .filter((text) => text.isWellFormed())
      .concat("한")
      .join(" "),
    "white-space": "A line that ends in spaces.  \r\n\r\n\tA  tabbed one \n \n\uFEFFand no final newline ",
  };
  return Object.entries(texts).map(([id, text]) => ({ id, genre: "unseen", text: text.normalize("NFC") }));
}
