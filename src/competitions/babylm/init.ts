import { resolve } from "node:path";
import { InputError } from "../../base/faults.ts";
import { readDocuments } from "../../datasets/documents.ts";
import { getDataPaths } from "../../datasets/layout.ts";
import { describeOverlaps, findOverlaps } from "../../datasets/overlap.ts";
import { loadGraderConfig } from "../../grader/config.ts";
import type { InitOptions, InitTable } from "../../ladder/plugin.ts";

/** Validates the data that `options` names, and returns a `[babylm]` table with absolute paths. */
export async function createInitTable({ data, trainSeconds = 3600, ...paths }: InitOptions): Promise<InitTable> {
  const { corpus, documents, publicDocuments, grader } = data
    ? await readDataDirectory(data)
    : { ...paths, grader: undefined };
  if (!corpus || !documents) throw new InputError("babylm requires both --corpus and --documents");
  if (publicDocuments) await readDocuments(publicDocuments);
  const overlaps = await findOverlaps({ corpus, documents: await readDocuments(documents) });
  return {
    overlaps,
    warnings: overlaps.length ? [`warning: ${describeOverlaps(overlaps)}`] : [],
    table: {
      corpus: resolve(corpus),
      documents: resolve(documents),
      public_documents: publicDocuments && resolve(publicDocuments),
      train_seconds: trainSeconds,
      grader,
    },
  };
}

/** Returns the paths in a directory written by `data split`, and the hashes that pin its corpus. */
async function readDataDirectory(directory: string) {
  const { corpus, pool, validation, config } = getDataPaths(directory);
  const { corpus_sha256 } = await loadGraderConfig(config);
  return { corpus, documents: pool, publicDocuments: validation, grader: { corpus_sha256 } };
}
