import { realpath, rename, rm, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { HarnessFault, InputError } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { computeFileSha256 } from "../base/hash.ts";
import type { OnProgress } from "../base/progress.ts";
import { readCorpus } from "../datasets/corpus.ts";
import { readDocuments } from "../datasets/documents.ts";
import { isInside } from "../sandbox/index.ts";
import { type Admission, admitEntry } from "./admit.ts";
import { createAuditFinding } from "./audit/verdict.ts";
import { assertUnreadableByEntry } from "./checks/leak-checks.ts";
import { checkMachine } from "./checks/machine.ts";
import { scanEntry } from "./checks/static.ts";
import { type ConfigOverrides, loadGraderConfig } from "./config.ts";
import { evaluateEntry } from "./evaluate.ts";
import { AuditViolation, getFaultContext } from "./faults.ts";
import { GradeState } from "./output/grade-state.ts";
import {
  getRetainedOutputDirectory,
  type OutputDirectory,
  openOutputDirectory,
  RETAINED_OUTPUT_MARKER,
} from "./output/output-directory.ts";
import { buildCompletedResult, buildFailedResult, type CompletedResult, type Result } from "./output/result.ts";
import { reviewEntry } from "./review/index.ts";
import { snapshotEntry } from "./snapshot.ts";
import { runStage } from "./stages.ts";
import { createDeadline } from "./timing.ts";

export interface GradeOptions {
  dir: string;
  /** The corpus directory. Not required if `trained` is set. */
  corpus?: string;
  /** The path of a JSON Lines file. */
  documents: string;
  out: string;
  configFile?: string;
  /** Overrides the keys of `configFile`. */
  config?: ConfigOverrides;
  /** A directory of retained training output to rescore instead of training. */
  trained?: string;
  /** Retains the trained files in `output/` under `out`. */
  keep?: boolean;
  /** If true, nothing written under `out` may reveal the documents to the entrant. */
  heldOut?: boolean;
  isolated?: boolean;
  runtime?: string;
  trajectory?: string;
  /** The source of the `FML_REVIEW_*` variables. */
  env?: Record<string, string | undefined>;
  signal?: AbortSignal;
  onProgress?: OnProgress;
}

/**
 * Runs every stage and writes the result under `options.out`, on failure too. Returns the result on success or an
 * `EntrantFault`; rethrows any other error.
 */
export async function gradeEntry(options: GradeOptions): Promise<Result> {
  if ((await getOutputPathRelativeToEntry(options)) === "")
    throw new InputError(`--out must not be the entry directory (${options.out}); pass another directory`);
  if (options.corpus && isInside(await resolveRealPath(options.out), await resolveRealPath(options.corpus)))
    throw new InputError(
      `--out must not be inside --corpus (${options.corpus}), where the results would be read as training text`,
    );
  const outputDirectory = await openOutputDirectory(options.out);
  const state = new GradeState(outputDirectory);
  try {
    const result = await runStages(options, outputDirectory, state);
    await outputDirectory.writeResult(result);
    return result;
  } catch (error) {
    const result = buildFailedResult(error, state);
    const { log } = getFaultContext(error);
    if (log) await outputDirectory.writeFile(result.stage === "train" ? "train.log" : "serve.log", log);
    await outputDirectory.writeResult(result);
    if (result.blame !== "entrant") throw error;
    return result;
  }
}

async function runStages(
  options: GradeOptions,
  outputDirectory: OutputDirectory,
  state: GradeState,
): Promise<CompletedResult> {
  const { heldOut = false } = options;
  const { receiptStore } = state;
  const stageOptions = { signal: options.signal, onProgress: options.onProgress, stageTracker: state };
  const { config, documents, documentsSha256, retainedDirectory } = await runStage("preflight", stageOptions, () =>
    readInputs(options),
  );
  const lifetimeSeconds = config.verifier_lifetime_seconds ?? Number.POSITIVE_INFINITY;
  const lifetimeError = new HarnessFault(
    `grading exceeded its timeout (verifier_lifetime_seconds = ${lifetimeSeconds})`,
  );
  using deadline = createDeadline(lifetimeSeconds, lifetimeError, options.signal);
  // With `keep`, train on the file system of `options.out`, so that the output can be renamed instead of copied.
  await using temporaryDirectory = await createTemporaryDirectory(retainedDirectory ? options.out : undefined);
  const snapshot = join(temporaryDirectory.path, "snapshot");
  const runOptions = { ...options, ...stageOptions, snapshot, config, signal: deadline.signal };

  const relativeOutputPath = await getOutputPathRelativeToEntry(options);
  const { digest } = await snapshotEntry({
    ...runOptions,
    source: options.dir,
    destination: snapshot,
    exclude: (path) => path === relativeOutputPath,
  });
  state.digest = digest;

  let trainedDirectory = options.trained ?? join(temporaryDirectory.path, "output");
  let admission: Admission | undefined;
  if (options.trained) {
    await runStage("scan", runOptions, () => scanEntry(snapshot));
    await receiptStore.setReceipt(await reviewEntry({ directory: snapshot, digest, env: {} }));
  } else {
    const heldOutTexts = heldOut ? documents.map(({ text }) => text) : undefined;
    admission = await admitEntry(
      { ...runOptions, digest, corpus: options.corpus!, output: trainedDirectory, heldOutTexts },
      receiptStore,
    );
    await outputDirectory.writeFile("train.log", admission.replay.log_tail);
    if (admission.trial) await outputDirectory.writeFile("serve.log", admission.trial.log);
  }
  const machine = admission?.machine ?? (await runStage("preflight", runOptions, () => checkMachine(runOptions)));
  if (retainedDirectory) {
    await rm(retainedDirectory, { recursive: true, force: true });
    await writeFile(join(options.out, RETAINED_OUTPUT_MARKER), "");
    await rename(trainedDirectory, retainedDirectory);
    trainedDirectory = retainedDirectory;
  }

  const evaluation = await evaluateEntry({ ...runOptions, trained: trainedDirectory, documents, heldOut }).catch(
    async (error) => {
      if (error instanceof AuditViolation) await receiptStore.addFindings([createAuditFinding(false, error.message)]);
      throw error;
    },
  );
  await receiptStore.addFindings([
    createAuditFinding(true, `A fresh server upheld the scores at ${evaluation.audit.dist_positions} positions`),
  ]);
  const result = buildCompletedResult({
    digest,
    config,
    machine,
    documentsSha256,
    receipt: receiptStore.receipt,
    admission,
    evaluation,
  });
  if (evaluation.raw) {
    await outputDirectory.writeFile("serve.log", evaluation.raw.log);
    const { writeReport } = await import("./output/report/index.ts");
    await writeReport({ ...evaluation.raw, outputDirectory: options.out, result, documents, trainedDirectory });
  }
  return result;
}

/** The snapshot excludes this path, so that results written inside the entry directory do not change its digest. */
async function getOutputPathRelativeToEntry(options: GradeOptions): Promise<string> {
  return relative(await resolveRealPath(options.dir), await resolveRealPath(options.out));
}

function resolveRealPath(path: string): Promise<string> {
  return realpath(path).catch(() => resolve(path));
}

async function readInputs(options: GradeOptions) {
  const { dir: entryDirectory, corpus, trained: trainedDirectory, runtime, configFile } = options;
  if (!corpus && !trainedDirectory)
    throw new InputError("pass --corpus to train the entry, or --trained to rescore retained output");
  const config = await loadGraderConfig(configFile, options.config);
  const documents = await readDocuments(options.documents, config.expected_samples);
  const mountedDirectories = [entryDirectory, trainedDirectory, runtime].filter((path) => path !== undefined);
  await assertUnreadableByEntry(
    options.documents,
    trainedDirectory ? [] : await readCorpus(corpus!),
    mountedDirectories,
  );
  const retainedDirectory = options.keep && !trainedDirectory ? getRetainedOutputDirectory(options.out) : undefined;
  return { config, documents, documentsSha256: await computeFileSha256(options.documents), retainedDirectory };
}
