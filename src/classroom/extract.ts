// The `EntrantFault` messages here are hashed into `StoredUpload.content`, so their text is a stored format.
import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import yauzl from "yauzl";
import { EntrantFault } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { sum } from "../base/sum.ts";
import { formatBytes } from "../base/text.ts";
import type { ExecutionContext } from "../duel/jobs.ts";
import { MAX_ENTRY_BYTES, MAX_ENTRY_FILE_COUNT } from "../grader/snapshot.ts";
import { checkPaths } from "../hub/validation.ts";
import { getFilesUnder, isDirectory, isZip, openZip, type UploadFile } from "./files.ts";
import { isArchive } from "./lms/formats.ts";

export interface SearchOptions {
  /** File names that identify a directory as an entry. */
  entryFiles: string[];
  scratchDirectory: string;
  signal: AbortSignal;
}

const MAX_ZIP_DEPTH = 3;
const MAX_LISTED_PATHS = 3;

/** Finds the entry's files inside wrapper directories and zips. Throws an EntrantFault unless there is exactly one. */
export async function findEntry(
  uploadFiles: UploadFile[],
  options: SearchOptions,
): Promise<{ files: UploadFile[] } & AsyncDisposable> {
  await using disposables = new AsyncDisposableStack();
  let files = uploadFiles;
  for (let depth = 0; ; depth++) {
    const unsafeFile = files.find(({ path }) => yauzl.validateFileName(path) !== null);
    if (unsafeFile) throw new EntrantFault(`the path ${formatPaths([unsafeFile.path])} leads outside the upload`);
    files = files.filter((file) => !isDirectory(file)).map((file) => ({ ...file, path: file.path.normalize() }));
    const root = findEntryRoot(files, options.entryFiles);
    if (root !== undefined) {
      const movedDisposables = disposables.move();
      return { files: getFilesUnder(files, root), [Symbol.asyncDispose]: () => movedDisposables.disposeAsync() };
    }
    const zip = requireSingleZip(files, options.entryFiles);
    if (depth === MAX_ZIP_DEPTH) throw new EntrantFault(`its zips are nested more than ${MAX_ZIP_DEPTH} deep`);
    checkReadable([zip]);
    const location =
      zip.location ??
      join(disposables.use(await createTemporaryDirectory(options.scratchDirectory)).path, randomUUID());
    if (!zip.location) await writeFile(location, zip.read(), { signal: options.signal });
    const zipOptions = { name: formatPaths([zip.path]), maxFileCount: 2 * MAX_ENTRY_FILE_COUNT, Fault: EntrantFault };
    files = disposables.use(await openZip(location, zipOptions)).files;
  }
}

/** Validates paths and sizes, writes `files` to `directory`, and runs `precheck`. Returns the entry's digest. */
export async function extractEntry(
  files: UploadFile[],
  directory: string,
  { competition, rulebook, signal }: Pick<ExecutionContext, "competition" | "rulebook"> & { signal: AbortSignal },
): Promise<string> {
  checkPaths(files.map(({ path }) => path));
  checkReadable(files);
  const refusal = competition.screen(
    files.map(({ path, size }) => ({ path, size })),
    rulebook.settings,
  );
  if (refusal) throw new EntrantFault(refusal.refused);
  for (const { path, read } of files) {
    await mkdir(dirname(join(directory, path)), { recursive: true });
    await writeFile(join(directory, path), read(), { signal });
  }
  await competition.precheck?.(directory, rulebook.settings);
  return competition.digest(directory);
}

/** Returns the directory that contains the most `entryFiles`; ties go to the shallowest. */
function findEntryRoot(files: UploadFile[], entryFiles: string[]): string | undefined {
  const getDirectory = (path: string) => path.slice(0, path.lastIndexOf("/") + 1);
  const markerFiles = files.filter(({ path }) => entryFiles.includes(path.slice(getDirectory(path).length)));
  const ranked = [...Map.groupBy(markerFiles, ({ path }) => getDirectory(path))]
    .map(([directory, directoryMarkers]) => ({
      directory,
      count: directoryMarkers.length,
      depth: directory.split("/").length,
    }))
    .sort((a, b) => b.count - a.count || a.depth - b.depth);
  const [best] = ranked;
  // If there is a zip, an incomplete set of `entryFiles` outside it is not the entry.
  if (!best || (best.count < entryFiles.length && files.some(isZip))) return undefined;
  const tiedCandidates = ranked.filter(
    ({ directory, count }) => count === best.count && !directory.startsWith(best.directory),
  );
  if (tiedCandidates.length > 0)
    throw new EntrantFault(
      `it contains more than one entry: ${formatPaths([best, ...tiedCandidates].map(({ directory }) => directory))}`,
    );
  return best.directory;
}

function requireSingleZip(files: UploadFile[], entryFiles: string[]): UploadFile {
  const paths = files.map(({ path }) => path);
  const zips = files.filter(isZip);
  if (zips.length === 1) return zips[0]!;
  if (zips.length > 1)
    throw new EntrantFault(`it contains more than one zip: ${formatPaths(zips.map(({ path }) => path))}`);
  if (files.length === 0) throw new EntrantFault("it contains no files");
  checkReadable(files);
  if (paths.some(isArchive))
    throw new EntrantFault(`${formatPaths(paths.filter(isArchive))} is not a zip; submit a zip or a directory`);
  throw new EntrantFault(`it has no ${entryFiles.join(" or ")}, only ${formatPaths(paths)}`);
}

function checkReadable(files: UploadFile[]): void {
  const unreadableFile = files.find(({ unreadableReason }) => unreadableReason);
  if (unreadableFile)
    throw new EntrantFault(`${formatPaths([unreadableFile.path])} ${unreadableFile.unreadableReason}`);
  const totalBytes = sum(files.map(({ size }) => size));
  if (totalBytes > MAX_ENTRY_BYTES)
    throw new EntrantFault(`it unpacks to ${formatBytes(totalBytes)}; the limit is ${formatBytes(MAX_ENTRY_BYTES)}`);
}

function formatPaths(paths: string[]): string {
  const listedPaths = paths.toSorted().slice(0, MAX_LISTED_PATHS);
  const suffix = paths.length > listedPaths.length ? ` and ${paths.length - listedPaths.length} more` : "";
  return listedPaths.map((path) => path.slice(0, 200)).join(", ") + suffix;
}
