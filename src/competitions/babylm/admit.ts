import { join } from "node:path";
import { EntrantFault } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { admitEntry } from "../../grader/admit.ts";
import { assessAdmission } from "../../grader/assessment.ts";
import { getFaultContext } from "../../grader/faults.ts";
import type { Receipt } from "../../grader/review/index.ts";
import { computeTotals, computeTotalsByGenre } from "../../grader/scoring/metrics.ts";
import { listEntryFiles, snapshotEntry } from "../../grader/snapshot.ts";
import type { Admitted, JobContext, Refusal } from "../../ladder/competition.ts";
import { listPoolDocuments } from "../../ladder/pool/settings.ts";
import type { BabylmSettings } from "./rules.ts";
import type { BabylmHost } from "./table.ts";

/**
 * Reviews an entry, replays its training once and stores the output. The entry receives no held-out text, so the
 * report is public.
 */
export async function admitBabylmEntry(
  directory: string,
  context: JobContext<BabylmSettings>,
  host: BabylmHost,
): Promise<Admitted | Refusal> {
  const { blobs, settings, signal } = context;
  await using temporaryDirectory = await createTemporaryDirectory(context.scratch);
  const [corpus, artifact] = [join(temporaryDirectory.path, "corpus"), join(temporaryDirectory.path, "artifact")];
  const [snapshot, output] = [join(artifact, "submission"), join(artifact, "output")];
  await blobs.checkout(settings.corpus, corpus);
  const publicDocuments = settings.public_documents
    ? JSON.parse((await blobs.read(settings.public_documents)).toString())
    : undefined;

  const stageTimer = createStageTimer();
  let receipt: Receipt | null = null;
  /** `passed` is null for a stage that gave no verdict: a review that did not run, or an inconclusive control replay. */
  const listStageResults = (hasLastStagePassed: boolean) =>
    stageTimer.getResults(hasLastStagePassed).map((stage) => {
      const isUnreviewed = stage.name === "review" && stage.passed && receipt?.reviewer_model == null;
      return isUnreviewed ? { ...stage, passed: null } : stage;
    });
  const runOptions = {
    ...host,
    signal,
    onProgress: ((progress) => {
      stageTimer.enterStage(progress.stage);
      context.onProgress(progress);
    }) satisfies JobContext["onProgress"],
  };
  try {
    const { digest } = await snapshotEntry({ ...runOptions, source: directory, destination: snapshot, hub: true });
    const { trial, ...admission } = await admitEntry({
      ...runOptions,
      snapshot,
      digest,
      corpus,
      output,
      publicDocuments,
      heldOutTexts: await readPoolTexts(context),
      config: settings.grader,
      env: settings.review ? process.env : {},
      onReceipt: (latestReceipt) => {
        receipt = latestReceipt;
      },
    });
    const files = await listEntryFiles(artifact, { limitBytes: Number.POSITIVE_INFINITY, signal });
    const trialReport = trial && {
      text: publicDocuments ? "public documents" : "excerpts of the corpus",
      ...computeTotals(trial.documents),
      per_genre: computeTotalsByGenre(trial.documents),
      audit: trial.audit,
      log: trial.log,
    };
    const isControlInconclusive = "inconclusive" in (admission.evidence.control ?? {});
    const stageResults = listStageResults(true).map((stage) =>
      isControlInconclusive && stage.name === "control" ? { ...stage, passed: null } : stage,
    );
    return {
      artifact: await blobs.putTree(
        artifact,
        files.map(({ path }) => path),
      ),
      fingerprint: digest,
      ...assessAdmission(admission),
      report: { ...admission, trial: trialReport, stages: stageResults },
    };
  } catch (error) {
    if (!(error instanceof EntrantFault)) throw error;
    const { stage, log } = getFaultContext(error);
    return {
      refused: stage ? `${stage}: ${error.message}` : error.message,
      report: { receipt, log, stages: listStageResults(false) },
    };
  }
}

async function readPoolTexts({ blobs, settings }: JobContext<BabylmSettings>): Promise<string[]> {
  return Array.fromAsync(listPoolDocuments(settings), async ({ sha256 }) => (await blobs.read(sha256)).toString());
}

function createStageTimer() {
  const stageStarts: { name: string; startMs: number }[] = [];
  return {
    enterStage(name: string) {
      if (stageStarts.at(-1)?.name !== name) stageStarts.push({ name, startMs: performance.now() });
    },
    getResults: (hasLastStagePassed: boolean) =>
      stageStarts.map(({ name, startMs }, index) => ({
        name,
        seconds: Math.round((stageStarts[index + 1]?.startMs ?? performance.now()) - startMs) / 1000,
        passed: hasLastStagePassed || index < stageStarts.length - 1,
      })),
  };
}
