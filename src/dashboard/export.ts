import { existsSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import pMap from "p-map";
import { InputError } from "../base/faults.ts";
import { writeFileAtomic } from "../base/files/atomic.ts";
import { listFilesRecursively } from "../base/files/directories.ts";
import type { OnProgress } from "../base/progress.ts";
import { findStoresByCompetition } from "../records/find.ts";
import { COMPETITIONS_PATH, getIndexPath } from "../records/layout.ts";
import { readStore } from "../records/reader.ts";
import { listImmutableFiles, readMutableFiles } from "../records/snapshot.ts";
import { publishCompetitions } from "../records/writer.ts";
import { ensurePageBuilt } from "./page.ts";

export interface ExportOptions {
  records: string;
  out: string;
  onProgress?: OnProgress | undefined;
}

/** Writes the page and the stores to `out` as a static site. A repeated call updates the export. */
export async function exportDashboard({ records, out: outputDirectory, onProgress }: ExportOptions) {
  const stores = await findStoresByCompetition(records);
  if (stores.size === 0) throw new InputError(`${records} contains no records to export; publish a store first`);
  // A previous export contains both. Exporting into an arena would overwrite its records and sit beside private files.
  const [hasPage, hasRecords] = ["index.html", `records/${COMPETITIONS_PATH}`].map((path) =>
    existsSync(join(outputDirectory, path)),
  );
  if (hasPage !== hasRecords) {
    const existingContent = hasPage ? "another site's index.html" : "an arena's records";
    throw new InputError(
      `output directory ${outputDirectory} contains ${existingContent}; export to a separate directory`,
    );
  }
  const pageDirectory = await ensurePageBuilt();
  for (const [competition, store] of stores)
    await copyStore(store, join(outputDirectory, "records", competition), onProgress);
  await publishCompetitions(join(outputDirectory, "records"), [...stores.keys()]);
  for (const path of await listFilesRecursively(pageDirectory))
    await writeIfChanged(outputDirectory, path, await readFile(join(pageDirectory, path)));
  return { out: outputDirectory, competitions: [...stores.keys()] };
}

/** Writes each file after the files it references, so the export is consistent at every point. */
async function copyStore(sourceStore: string, targetStore: string, onProgress: OnProgress | undefined): Promise<void> {
  const mutableFiles = (await readMutableFiles(sourceStore)).files!;
  for (let fileNumber = 0; ; fileNumber++) {
    const exportedBytes = await readStore(targetStore).bytes(getIndexPath(fileNumber));
    if (!exportedBytes) break;
    if (!mutableFiles.get(getIndexPath(fileNumber))?.subarray(0, exportedBytes.length).equals(exportedBytes))
      throw new InputError(
        `${targetStore} contains events that are not in ${sourceStore}; export to a separate directory`,
      );
  }

  const getFileSize = (store: string, path: string) => statSync(join(store, path), { throwIfNoEntry: false })?.size;
  const pathsToCopy = (await listImmutableFiles(sourceStore)).filter(
    (path) => getFileSize(targetStore, path) !== getFileSize(sourceStore, path),
  );
  let copiedCount = 0;
  const copyFile = async (path: string) => {
    await writeIfChanged(targetStore, path, await readFile(join(sourceStore, path)));
    onProgress?.({ stage: "exporting", done: ++copiedCount, total: pathsToCopy.length });
  };
  await pMap(pathsToCopy, copyFile, { concurrency: 8 });
  for (const [path, bytes] of mutableFiles) await writeIfChanged(targetStore, path, bytes);
}

/** Preserves the mtime of an unchanged file, so that mtime-based sync tools upload only changes. */
async function writeIfChanged(directory: string, path: string, bytes: Buffer): Promise<void> {
  if (!(await readStore(directory).bytes(path))?.equals(bytes)) {
    await writeFileAtomic(join(directory, path), bytes, { durable: false });
  }
}
