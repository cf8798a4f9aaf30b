/** Checks that held-out documents are not accessible to an entry or its author. */
import { stat } from "node:fs/promises";
import { InputError } from "../../base/faults.ts";
import type { CorpusFile } from "../../datasets/corpus.ts";
import type { Document } from "../../datasets/documents.ts";
import { findExposingMount } from "../../sandbox/index.ts";

/** `mountedDirectories` lists the directories, other than the corpus, that are mounted in the entry's sandbox. */
export async function assertUnreadableByEntry(
  path: string,
  corpus: CorpusFile[],
  mountedDirectories: string[] = [],
): Promise<void> {
  const createExposureError = (location: string) =>
    new InputError(`${path} is ${location}, where an entry could read it; move it to another directory`);
  const documentsStats = await stat(path, { bigint: true });
  if (!documentsStats.isFile())
    throw new InputError(`${path} is a pipe or a device; save the documents as a regular file`);
  // Compares device and inode rather than paths, because corpus files may be links.
  for (const file of corpus) {
    const { dev, ino } = await stat(file.path, { bigint: true });
    if (dev === documentsStats.dev && ino === documentsStats.ino)
      throw createExposureError(`inside the corpus (as ${file.name})`);
  }
  const exposingDirectory = await findExposingMount(path, mountedDirectories);
  if (exposingDirectory) throw createExposureError(`inside ${exposingDirectory}`);
}

export function assertNotPublic(path: string, heldOutDocuments: Document[], publicDocuments: Document[] = []): void {
  const publicTexts = new Set(publicDocuments.map(({ text }) => text));
  const duplicate = heldOutDocuments.find(({ text }) => publicTexts.has(text));
  if (duplicate)
    throw new InputError(`${path}: the held-out document "${duplicate.id}" is also among the public documents`);
}
