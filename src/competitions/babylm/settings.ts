import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import type { Blobs } from "../../base/blobs.ts";
import { InputError } from "../../base/faults.ts";
import { checkCorpusHashes, checkCorpusText, readCorpus } from "../../datasets/corpus.ts";
import { readDocuments } from "../../datasets/documents.ts";
import { describeOverlaps, findOverlaps } from "../../datasets/overlap.ts";
import { assertNotPublic, assertUnreadableByEntry } from "../../grader/checks/leak-checks.ts";
import { getConfiguredReviewer } from "../../grader/review/index.ts";
import type { SettingsContext } from "../../ladder/plugin.ts";
import { createPoolSettings, derivePoolKey } from "../../ladder/pool/settings.ts";
import type { BabylmSettings } from "./rules.ts";
import type { BabylmTable } from "./table.ts";

/** Stores the corpus and documents of `[babylm]` as blobs, and returns settings that reference them by digest. */
export async function readSettings(
  table: BabylmTable,
  { dir: directory, blobs, publicChain, poolSecret = randomBytes(32).toString("hex"), warn }: SettingsContext,
): Promise<BabylmSettings> {
  if (!table.corpus || !table.documents) throw new InputError("[babylm] requires both `corpus` and `documents`");
  const review = table.review ?? getConfiguredReviewer() !== undefined;
  if ((publicChain || review) && !(review && getConfiguredReviewer())) {
    const cause = publicChain
      ? "babylm cannot open on a public chain without a reviewer"
      : "[babylm] has review = true";
    throw new InputError(`${cause}: set the FML_REVIEW_* variables (see docs/review.md)`);
  }
  const [corpusDirectory, poolPath] = [resolve(directory, table.corpus), resolve(directory, table.documents)];
  const documents = await readDocuments(poolPath, table.grader.expected_samples);
  if (documents.some(({ genre }) => genre === "average"))
    throw new InputError(`${poolPath}: genre "average" is reserved for the overall score; rename the genre`);
  const publicDocuments = table.public_documents
    ? await readDocuments(resolve(directory, table.public_documents))
    : undefined;
  const corpusFiles = await readCorpus(corpusDirectory);
  await checkCorpusText(corpusFiles, table.grader.corpus_sha256);
  await assertUnreadableByEntry(poolPath, corpusFiles);
  assertNotPublic(poolPath, documents, publicDocuments);
  if (warn) {
    const overlaps = await findOverlaps({ corpus: corpusDirectory, documents });
    if (overlaps.length) warn(describeOverlaps(overlaps));
  }

  const corpus = await blobs.putTree(
    corpusDirectory,
    corpusFiles.map(({ name }) => name),
  );
  const hashes = new Map((await blobs.list(corpus)).map((file) => [file.path, file.sha256]));
  checkCorpusHashes(hashes, table.grader.corpus_sha256);
  const pool = [];
  for (const { genre, text } of documents) {
    const bytes = Buffer.from(text);
    pool.push({ genre, bytes: bytes.length, sha256: await blobs.put(bytes) });
  }
  return {
    ...createPoolSettings(derivePoolKey(poolSecret, pool), pool),
    documents_per_duel: table.documents_per_duel,
    corpus,
    public_documents: publicDocuments ? await blobs.put(Buffer.from(JSON.stringify(publicDocuments))) : null,
    review,
    grader: {
      ...table.grader,
      train_seconds: table.train_seconds ?? table.grader.train_seconds,
      corpus_sha256: Object.fromEntries(hashes),
    },
  };
}

/** Omits the review and the public documents, which do not affect the trained model. */
export async function createRetrainingSettings(
  settings: BabylmSettings,
  corpusDirectory: string,
  blobs: Blobs,
): Promise<BabylmSettings> {
  const fileNames = (await readCorpus(corpusDirectory)).map(({ name }) => name);
  const corpus = await blobs.putTree(corpusDirectory, fileNames);
  const hashes = new Map((await blobs.list(corpus)).map((file) => [file.path, file.sha256]));
  checkCorpusHashes(hashes, settings.grader.corpus_sha256);
  return { ...settings, corpus, public_documents: null, review: false };
}
