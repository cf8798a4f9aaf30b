import { join } from "node:path";
import { EntrantFault } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { checkCorpusText, readCorpus, stageCorpus } from "../datasets/corpus.ts";
import type { Document } from "../datasets/documents.ts";
import { createAuditFinding } from "./audit/verdict.ts";
import { type ControlResult, getControlFinding, runControlReplay } from "./checks/control.ts";
import { checkMachine, type Machine } from "./checks/machine.ts";
import { scanEntry } from "./checks/static.ts";
import { searchEntry, type TextSearchResult } from "./checks/text-search/search.ts";
import { type Activity, createActivityRecorder, getActivityFindings, type Phase } from "./checks/trace.ts";
import { createTrialDocuments, runTrial, type Trial } from "./checks/trial.ts";
import { isTraceable, type RunOptions, type TraceOptions } from "./execution/launch.ts";
import { ensureSandboxReadable } from "./execution/mounts.ts";
import { type Replay, runTraining } from "./execution/train.ts";
import { AuditViolation } from "./faults.ts";
import { enforceReceipt, type Finding, type Receipt, ReceiptStore, reviewEntry } from "./review/index.ts";
import { runStage } from "./stages.ts";

export interface AdmitOptions extends RunOptions {
  /** The snapshot's digest, which the receipt records. */
  digest: string;
  corpus: string;
  /** An empty or nonexistent directory for the trained files. */
  output: string;
  /** The documents that the trial scores; the entrant may see them. Defaults to excerpts of the corpus. */
  publicDocuments?: Document[];
  /** An entry that contains these texts is refused. They are never passed to the entry. */
  heldOutTexts?: string[];
  /** The path of an ATIF trajectory file for the reviewer. */
  trajectory?: string;
  /** The source of the `FML_REVIEW_*` variables. Pass `{}` to disable the reviewer. */
  env?: Record<string, string | undefined>;
  /** Called after each change to the receipt, before a failed check is thrown. Unused if a `receiptStore` is passed. */
  onReceipt?: (receipt: Receipt) => void | Promise<void>;
}

/** Contains nothing derived from held-out text, so all of it may be returned to the entrant. */
export interface Admission {
  machine: Machine;
  corpus_sha256: Record<string, string>;
  notes: string[];
  /** Null without `heldOutTexts`. */
  held_out_search: Exclude<TextSearchResult, "found"> | null;
  receipt: Receipt;
  replay: Replay;
  trial: Trial | null;
  /** Each member is null if that measurement was not made. */
  evidence: { training: Activity | null; serving: Activity | null; control: ControlResult | null };
}

/** Checks and reviews an entry, replays its training into `options.output`, and runs a trial on public text. */
export async function admitEntry(
  options: AdmitOptions,
  receiptStore = new ReceiptStore(options.onReceipt),
): Promise<Admission> {
  const { digest, config, output: outputDirectory } = options;
  await using cleanup = new AsyncDisposableStack();
  const corpusDirectory = join(cleanup.use(await createTemporaryDirectory()).path, "corpus");
  const { machine, corpus_sha256, corpusFiles, snapshot } = await runStage("preflight", options, async () => {
    const sourceFiles = await readCorpus(options.corpus);
    await checkCorpusText(sourceFiles, config.corpus_sha256);
    return {
      machine: await checkMachine(options),
      corpus_sha256: await stageCorpus(sourceFiles, corpusDirectory, config.corpus_sha256),
      corpusFiles: await readCorpus(corpusDirectory),
      snapshot: await ensureSandboxReadable(options.snapshot, options, cleanup),
    };
  });
  const runOptions = { ...options, snapshot };
  const notes = await runStage("scan", options, () => scanEntry(snapshot));
  const held_out_search = await runStage("scan", options, async () => {
    if (!options.heldOutTexts) return null;
    const searchResult = await searchEntry({
      directory: snapshot,
      heldOutTexts: options.heldOutTexts,
      corpus: corpusFiles,
      publicTexts: options.publicDocuments?.map(({ text }) => text),
      allowedWheelDigests: Object.values(config.allowed_wheels),
      signal: options.signal,
      onProgress: options.onProgress,
    });
    // Naming the file or the document would tell the entrant which text is held out.
    if (searchResult === "found") throw new EntrantFault("the entry contains held-out text; remove its data files");
    if (searchResult === "incomplete")
      notes.push("The entry contains too much compressed or encoded data to search all of it for held-out text.");
    return searchResult;
  });

  const enforceFindings = async (findings: Finding[]) => {
    await receiptStore.addFindings(findings);
    enforceReceipt(receiptStore.receipt, digest);
  };
  await runStage("review", options, async () => {
    await receiptStore.setReceipt(
      await reviewEntry({ ...options, directory: snapshot, allowedWheels: config.allowed_wheels }),
    );
    enforceReceipt(receiptStore.receipt, digest);
  });

  const evidence: Admission["evidence"] = { training: null, serving: null, control: null };
  const runTraced = async <Value>(
    phase: Phase,
    operation: (traceOptions: TraceOptions) => Promise<Value>,
  ): Promise<Value> => {
    if (!isTraceable(options)) return operation({});
    const { onAccess, activity } = createActivityRecorder(phase);
    evidence[phase] = activity;
    const getFindings = () => getActivityFindings(phase, activity);
    const value = await operation({ onAccess }).catch(async (error) => {
      // If the script crashed because the sandbox blocked a forbidden access, report the violation, not the crash.
      await enforceFindings(getFindings().filter(({ passed }) => !passed));
      throw error;
    });
    await enforceFindings(getFindings());
    return value;
  };

  const replay = await runStage("train", options, () =>
    runTraced("training", (traceOptions) => runTraining({ ...runOptions, ...traceOptions, corpus: corpusDirectory })),
  );

  const trial = await runStage("trial", options, async () => {
    const documents = options.publicDocuments ?? (await createTrialDocuments(corpusFiles, config.trial_documents));
    if (!documents.length) return null;
    return runTraced("serving", (traceOptions) =>
      runTrial({ ...runOptions, ...traceOptions, trained: outputDirectory }, documents),
    ).catch(async (error) => {
      if (error instanceof AuditViolation) await receiptStore.addFindings([createAuditFinding(false, error.message)]);
      throw error;
    });
  });

  if (config.control_seconds > 0) {
    await runStage("control", options, async () => {
      evidence.control = await runControlReplay({ ...runOptions, corpus: corpusFiles });
      const finding = getControlFinding(evidence.control);
      if (finding.passed === null) notes.push(finding.reason);
      await enforceFindings([finding]);
    });
  }
  return { machine, corpus_sha256, notes, held_out_search, receipt: receiptStore.receipt, replay, trial, evidence };
}
