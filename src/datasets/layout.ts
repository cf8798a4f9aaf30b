import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { writeFileAtomic } from "../base/files/atomic.ts";
import { computeSha256 } from "../base/hash.ts";
import { sumBy } from "../base/sum.ts";
import type { Document } from "./documents.ts";

/** The paths within a data directory. Everything outside `private/` may be distributed to entrants. */
export function getDataPaths(outputDirectory: string) {
  return {
    corpus: join(outputDirectory, "corpus"),
    validation: join(outputDirectory, "validation.jsonl"),
    development: join(outputDirectory, "documents.jsonl"),
    pool: join(outputDirectory, "private", "heldout.jsonl"),
    config: join(outputDirectory, "config.json"),
  };
}

export const CORPUS_SUFFIX = ".train.txt";

export interface CorpusSummary {
  path: string;
  bytes: number;
  /** By file name. */
  sha256: Record<string, string>;
}

export interface DocumentSetSummary {
  path: string;
  documents: number;
  bytes: number;
}

export function countTextBytes(items: { text: string }[]): number {
  return sumBy(items, ({ text }) => Buffer.byteLength(text));
}

export function summarizeDocuments(path: string, documents: Document[]): DocumentSetSummary {
  const bytes = countTextBytes(documents);
  return { path, documents: documents.length, bytes };
}

/** Writes one file for each genre. */
export async function writeCorpus(path: string, textByGenre: Map<string, string>): Promise<CorpusSummary> {
  const corpus: CorpusSummary = { path, bytes: 0, sha256: {} };
  for (const [genre, text] of textByGenre) {
    const bytes = Buffer.from(text);
    await writeFileAtomic(join(path, genre + CORPUS_SUFFIX), bytes);
    corpus.sha256[genre + CORPUS_SUFFIX] = computeSha256(bytes);
    corpus.bytes += bytes.length;
  }
  return corpus;
}

/** Writes a verifier config that pins only the corpus, so it is valid for any documents and any machine. */
export async function writeConfig(path: string, corpusSha256: Record<string, string>): Promise<void> {
  await writeFileAtomic(path, `${JSON.stringify({ corpus_sha256: corpusSha256 }, null, 2)}\n`);
}

export async function writeDocuments(path: string, documents: Document[]): Promise<void> {
  await writeFileAtomic(
    path,
    documents.map(({ id, genre, text }) => `${JSON.stringify({ id, genre, text })}\n`).join(""),
  );
}

export async function writePool(outputDirectory: string, documents: Document[]): Promise<void> {
  await mkdir(join(outputDirectory, "private"), { recursive: true, mode: 0o700 });
  await writeDocuments(getDataPaths(outputDirectory).pool, documents);
}

/** Numbers texts within their genre, as `<set>-<genre>-0001`. */
export function assignDocumentIds(setName: string, texts: { genre: string; text: string }[]): Document[] {
  return [...Map.groupBy(texts, ({ genre }) => genre)].flatMap(([genre, members]) =>
    members.map(({ text }, index) => ({
      id: `${setName}-${genre}-${String(index + 1).padStart(4, "0")}`,
      genre,
      text,
    })),
  );
}
