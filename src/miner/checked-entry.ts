import { EntrantFault } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { copyFiles, listEntryFiles } from "../grader/snapshot.ts";
import { checkPaths, isExcludedFromUpload } from "../hub/validation.ts";
import type { Competition } from "../ladder/competition.ts";

export interface CheckedEntry extends AsyncDisposable {
  /** A private copy, so that the digest, the checks and the upload all read the same bytes. */
  directory: string;
  paths: string[];
  digest: string;
  excludedPaths: string[];
}

/**
 * Copies `sourceDirectory` and runs admission's static checks. Throws an `EntrantFault` if the arena would refuse it.
 */
export async function copyAndCheckEntry(
  sourceDirectory: string,
  competition: Competition,
  settings: unknown,
  signal?: AbortSignal,
): Promise<CheckedEntry> {
  const excludedPaths: string[] = [];
  const exclude = (path: string) => isExcludedFromUpload(path) && excludedPaths.push(path) > 0;
  // `competition.screen` enforces the size limit.
  const files = await listEntryFiles(sourceDirectory, { hub: true, exclude, limitBytes: Infinity, signal });
  const paths = files.map(({ path }) => path);
  checkPaths(paths);
  const refusal = competition.screen(
    files.map(({ path, bytes }) => ({ path, size: bytes })),
    settings,
  );
  if (refusal) throw new EntrantFault(refusal.refused);

  await using cleanup = new AsyncDisposableStack();
  const { path: directory } = cleanup.use(await createTemporaryDirectory());
  await copyFiles(files, directory, signal);
  await competition.precheck?.(directory, settings);
  const digest = await competition.digest(directory);
  const disposables = cleanup.move();
  return { directory, paths, digest, excludedPaths, [Symbol.asyncDispose]: () => disposables.disposeAsync() };
}
