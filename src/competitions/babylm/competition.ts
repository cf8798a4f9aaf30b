import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { EntrantFault } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { sumBy } from "../../base/sum.ts";
import { formatBytes } from "../../base/text.ts";
import { scanEntry } from "../../grader/checks/static.ts";
import { REQUIRED_FILES, TASK } from "../../grader/contract.ts";
import { getConfiguredReviewer } from "../../grader/review/index.ts";
import { digestEntry, MAX_ENTRY_BYTES } from "../../grader/snapshot.ts";
import type { Competition, Forfeit, JobContext, ListedFile, Refusal } from "../../ladder/competition.ts";
import { listPoolDocuments } from "../../ladder/pool/settings.ts";
import {
  type BabylmSettings,
  babylmRules,
  createScoredOutcome,
  type DocumentOutcome,
  type DocumentUnit,
} from "./rules.ts";
import type { BabylmHost } from "./table.ts";

/** Creates the language-model competition. An artifact contains `submission/` (the entry) and `output/` (its model). */
export function createBabylm({
  isolated = true,
  runtime,
}: BabylmHost): Competition<BabylmSettings, DocumentUnit, DocumentUnit, DocumentOutcome> {
  const host = { isolated, runtime };
  return {
    rules: babylmRules,
    // One job starts the server, scores all units and runs the audits.
    batch: "all",
    benchmark: async () => ({ task: TASK, isolated: String(isolated) }),
    screen: screenListing,
    digest: (directory) => digestEntry(directory, { hub: true }),
    precheck: async (directory) => void (await scanEntry(directory)),
    admit: async (directory, context) => (await import("./admit.ts")).admitBabylmEntry(directory, context, host),
    basis: ({ corpus, grader }) => ({ corpus, trainSeconds: grader.train_seconds }),
    play: (artifact, units, context) => scoreDocuments(artifact, units, context, host),
    pinned: (settings) => ({
      blobs: listPoolDocuments(settings)
        .map(({ sha256 }) => sha256)
        .concat(settings.public_documents ?? []),
      trees: [settings.corpus],
    }),
    needs: ({ review, grader }) => [
      "sandbox",
      ...(grader.require_h100 ? ["gpu"] : []),
      ...(review ? ["reviewer"] : []),
    ],
    async offers() {
      const { checkSandbox, hasGpu } = await import("../../sandbox/index.ts");
      const hasSandbox = await checkSandbox().then(
        () => true,
        () => false,
      );
      const capabilities = { sandbox: hasSandbox, gpu: hasGpu(), reviewer: getConfiguredReviewer() !== undefined };
      return Object.entries(capabilities).flatMap(([name, isAvailable]) => (isAvailable ? name : []));
    },
  };
}

function screenListing(listing: ListedFile[]): Refusal | undefined {
  const missingFile = REQUIRED_FILES.find((name) => !listing.some(({ path }) => path === name));
  if (missingFile) return { refused: `the entry has no ${missingFile} at its top level` };
  const totalBytes = sumBy(listing, ({ size }) => size);
  if (totalBytes > MAX_ENTRY_BYTES)
    return {
      refused: `the entry is ${formatBytes(totalBytes)}, exceeding the limit of ${formatBytes(MAX_ENTRY_BYTES)}`,
    };
  return undefined;
}

async function scoreDocuments(
  artifact: string,
  units: DocumentUnit[],
  context: JobContext<BabylmSettings>,
  host: BabylmHost,
): Promise<DocumentOutcome[] | Forfeit> {
  const { blobs, settings, signal, onProgress } = context;
  const { evaluateEntry } = await import("../../grader/evaluate.ts");
  await using temporaryDirectory = await createTemporaryDirectory(context.scratch);
  const [snapshot, outputDirectory] = [
    join(temporaryDirectory.path, "submission"),
    join(temporaryDirectory.path, "output"),
  ];
  await blobs.checkout(artifact, temporaryDirectory.path);
  await mkdir(outputDirectory, { recursive: true });
  const documents = [];
  for (const { unit_id: id, task: genre, text_sha256: digest } of units)
    documents.push({ id, genre, text: (await blobs.read(digest)).toString() });
  try {
    const evaluation = await evaluateEntry({
      ...host,
      snapshot,
      trained: outputDirectory,
      documents,
      heldOut: true,
      config: settings.grader,
      signal,
      onProgress,
    });
    return evaluation.documents.map(({ answered, nats }, index) =>
      answered ? createScoredOutcome(units[index]!, nats) : babylmRules.failed(units[index]!, "unanswered"),
    );
  } catch (error) {
    if (error instanceof EntrantFault) return { forfeit: error.message };
    throw error;
  }
}
