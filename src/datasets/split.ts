import { InputError } from "../base/faults.ts";
import { requireEmptyDirectory } from "../base/files/directories.ts";
import type { OnProgress } from "../base/progress.ts";
import { formatBytes } from "../base/text.ts";
import { isInside } from "../sandbox/directories.ts";
import { OFFICIAL_SIZES, type SizeRange, splitIntoChunks } from "./chunking.ts";
import {
  assignDocumentIds,
  type CorpusSummary,
  countTextBytes,
  type DocumentSetSummary,
  getDataPaths,
  summarizeDocuments,
  writeConfig,
  writeCorpus,
  writeDocuments,
  writePool,
} from "./layout.ts";
import { findOverlaps } from "./overlap.ts";
import { readSource, type Source } from "./source.ts";
import { type TextChunk, withholdChunks } from "./withhold.ts";

export interface SplitResult {
  corpus: CorpusSummary;
  validation: DocumentSetSummary;
  pool: DocumentSetSummary;
  config: string;
  /** The number of chunks left in the corpus, or dropped, because they overlap other text. */
  overlapping: number;
  skipped: Source["skipped"];
}

/** A set's default size is `fraction` of the chunks, capped at the official task's document count. */
const VALIDATION_SIZE = { fraction: 0.03, maxCount: 169 };
const POOL_SIZE = { fraction: 0.12, maxCount: 551 };

/** Chunk size scales with the source, so that a small one still yields enough documents for a confidence interval. */
const TARGET_CHUNK_COUNT = 1400;

const MIN_CHUNK_COUNT = 20;

/** Splits the text in `source` into a corpus, public validation documents and a pool, and writes a config. */
export async function splitText(options: {
  source: string;
  out: string;
  /** The document counts of the validation set and the pool. */
  validation?: number;
  pool?: number;
  seed?: number;
  onProgress?: OnProgress;
}): Promise<SplitResult> {
  const { source, out: outputDirectory, seed = 0, onProgress } = options;
  if (isInside(outputDirectory, source))
    throw new InputError(
      `--out ${outputDirectory} is inside the source directory ${source} and would be read as input; pass a directory outside it`,
    );
  await requireEmptyDirectory(outputDirectory);
  onProgress?.({ stage: "reading" });
  const { texts, skipped } = await readSource(source);
  const { chunks, minBytes, bytes } = splitSourceTexts(texts, seed);
  if (chunks.length < MIN_CHUNK_COUNT)
    throw new InputError(
      `${source} contains ${formatBytes(bytes)} of text, too little to split; provide at least 20 KiB`,
    );
  const getDefaultCount = ({ fraction, maxCount }: typeof POOL_SIZE) =>
    Math.min(Math.ceil(fraction * chunks.length), maxCount);
  const counts = [options.validation ?? getDefaultCount(VALIDATION_SIZE), options.pool ?? getDefaultCount(POOL_SIZE)];
  if (counts[0]! + counts[1]! > chunks.length / 2)
    throw new InputError(
      `${source} yields ${chunks.length} documents, half of which must remain in the corpus; lower --validation (${counts[0]}) or --pool (${counts[1]})`,
    );

  onProgress?.({ stage: "finding overlaps" });
  const { sets, overlappingCount } = withholdChunks({ chunks, counts, minBytes, seed });
  if (sets.some((set) => !set.length))
    throw new InputError(
      `${source} has too few passages of ${minBytes} bytes or more that appear only once (${overlappingCount} overlap ` +
        "other text); remove repeated text, or concatenate very short files",
    );

  onProgress?.({ stage: "writing" });
  const paths = getDataPaths(outputDirectory);
  const { corpus, documents, droppedCount } = await writeRemainder(paths.corpus, chunks, sets);
  const [validation, pool] = [
    assignDocumentIds("validation", documents[0]!),
    assignDocumentIds("heldout", documents[1]!),
  ];
  await writeDocuments(paths.validation, validation);
  await writePool(outputDirectory, pool);
  await writeConfig(paths.config, corpus.sha256);
  return {
    corpus,
    validation: summarizeDocuments(paths.validation, validation),
    pool: summarizeDocuments(paths.pool, pool),
    config: paths.config,
    overlapping: overlappingCount + droppedCount,
    skipped,
  };
}

/** Withholds development documents from a corpus, for tuning without using validation data. */
export async function splitForDevelopment(corpusDirectory: string, outputDirectory: string): Promise<void> {
  const { chunks, minBytes } = splitSourceTexts((await readSource(corpusDirectory)).texts, 0);
  const count = Math.min(Math.ceil(VALIDATION_SIZE.fraction * chunks.length), VALIDATION_SIZE.maxCount);
  const { sets } = withholdChunks({ chunks, counts: [count], minBytes, seed: 0 });
  const paths = getDataPaths(outputDirectory);
  const { corpus, documents } = await writeRemainder(paths.corpus, chunks, sets);
  await writeDocuments(paths.development, assignDocumentIds("dev", documents[0]!));
  await writeConfig(paths.config, corpus.sha256);
}

function splitSourceTexts(
  texts: Source["texts"],
  seed: number,
): { chunks: TextChunk[]; minBytes: number; bytes: number } {
  const bytes = countTextBytes(texts);
  const maxBytes = Math.min(Math.max(Math.round((2 * bytes) / TARGET_CHUNK_COUNT), 1024), OFFICIAL_SIZES.maxBytes);
  const sizes: SizeRange = { minBytes: Math.max(maxBytes >> 3, 256), maxBytes };
  const chunks = texts.flatMap(({ genre, text }, index) =>
    splitIntoChunks(text, sizes, `${seed}|${index}`).map((text) => ({ genre, text })),
  );
  return { chunks, minBytes: sizes.minBytes, bytes };
}

/** Writes the chunks outside `sets` as the corpus, then drops documents that overlap a newly joined chunk boundary. */
async function writeRemainder(path: string, chunks: TextChunk[], sets: TextChunk[][]) {
  const withheldChunks = sets.flat();
  const withheldSet = new Set(withheldChunks);
  const textByGenre = new Map<string, string>();
  for (const chunk of chunks)
    if (!withheldSet.has(chunk)) textByGenre.set(chunk.genre, (textByGenre.get(chunk.genre) ?? "") + chunk.text);
  const corpus = await writeCorpus(path, textByGenre);
  const overlaps = await findOverlaps({
    corpus: path,
    documents: withheldChunks.map(({ text }, index) => ({ id: `${index}`, text })),
  });
  for (const { id } of overlaps) withheldSet.delete(withheldChunks[Number(id)]!);
  return {
    corpus,
    documents: sets.map((set) => set.filter((chunk) => withheldSet.has(chunk))),
    droppedCount: overlaps.length,
  };
}
