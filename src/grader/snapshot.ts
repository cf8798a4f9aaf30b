import { createHash } from "node:crypto";
import { createReadStream, type Stats } from "node:fs";
import { chmod, constants, copyFile, lstat, readdir, readlink, realpath, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, relative } from "node:path";
import { EntrantFault, hasErrorCode, InputError } from "../base/faults.ts";
import { formatBytes } from "../base/text.ts";
import { createWorldReadableDirectory, isInside } from "../sandbox/index.ts";
import { runStage, type StageOptions } from "./stages.ts";

export interface EntryFile {
  /** Relative to the entry directory, with `/` separators. */
  path: string;
  /** The absolute host path, with symlinks resolved. */
  source: string;
  bytes: number;
  executable: boolean;
}

export interface ListOptions {
  /** Lists the entry as the Hub stores it: without execute bits or the top-level `.gitattributes`. */
  hub?: boolean;
  /** Returns true for the relative path of a file or directory to skip. */
  exclude?: (path: string) => boolean;
  limitBytes?: number;
  /** The directory's path in the process that wrote it. Absolute symlinks under this path are allowed. */
  seenAt?: string;
  signal?: AbortSignal;
}

export const MAX_ENTRY_BYTES = 2 * 2 ** 30;
export const MAX_ENTRY_FILE_COUNT = 20_000;
const MAX_PATH_BYTES = 1024;

/** Lists the regular files of an untrusted directory in digest order. Follows symlinks that resolve inside it. */
export async function listEntryFiles(directory: string, options: ListOptions = {}): Promise<EntryFile[]> {
  const { hub, exclude, limitBytes: maxBytes = MAX_ENTRY_BYTES, seenAt: mountPath, signal } = options;
  const root = await resolveDirectory(directory);
  const files: EntryFile[] = [];
  const totals = { pathCount: 0, bytes: 0 };

  async function walkDirectory(ancestorDirectories: string[], prefix: string): Promise<void> {
    const directory = ancestorDirectories.at(-1)!;
    for (const nameBytes of (await readdir(directory, "buffer")).sort(Buffer.compare)) {
      signal?.throwIfAborted();
      const name = nameBytes.toString();
      const path = prefix + name;
      if ((hub && path === ".gitattributes") || exclude?.(path)) continue;
      if (!nameBytes.equals(Buffer.from(name))) throw new EntrantFault(`the name of ${path} is not UTF-8`);
      if (Buffer.byteLength(path) > MAX_PATH_BYTES)
        throw new EntrantFault(`a path exceeds the limit of ${MAX_PATH_BYTES} bytes: ${path.slice(0, 80)}…`);
      if (++totals.pathCount > MAX_ENTRY_FILE_COUNT)
        throw new EntrantFault(`the number of files and directories exceeds the limit of ${MAX_ENTRY_FILE_COUNT}`);

      const { source, stats } = await resolveSymlink(join(directory, name), path, root, mountPath);
      if (stats.isDirectory()) {
        if (ancestorDirectories.includes(source))
          throw new EntrantFault(`the link ${path} points to a directory that contains it`);
        await walkDirectory([...ancestorDirectories, source], `${path}/`);
      } else if (stats.isFile()) {
        totals.bytes += stats.size;
        if (totals.bytes > maxBytes)
          throw new EntrantFault(`the total file size exceeds the limit of ${formatBytes(maxBytes)}`);
        files.push({ path, source, bytes: stats.size, executable: !hub && (stats.mode & 0o111) !== 0 });
      } else
        throw new EntrantFault(`${path} is a device, pipe or socket; only regular files and directories are allowed`);
    }
  }

  await walkDirectory([root], "");
  return files;
}

async function resolveDirectory(directory: string): Promise<string> {
  const stats = await stat(directory).catch((error) => {
    throw hasErrorCode(error, "ENOENT", "ENOTDIR") ? new InputError(`${directory} does not exist`) : error;
  });
  if (!stats.isDirectory()) throw new InputError(`${directory} is a file, but a directory is required`);
  return realpath(directory);
}

async function resolveSymlink(
  absolutePath: string,
  path: string,
  root: string,
  mountPath?: string,
): Promise<{ source: string; stats: Stats }> {
  const stats = await lstat(absolutePath);
  if (!stats.isSymbolicLink()) return { source: absolutePath, stats };
  const target = await readlink(absolutePath);
  const remappedTarget = mountPath && isInside(target, mountPath) && join(root, relative(mountPath, target));
  const pathToResolve = isAbsolute(target) ? remappedTarget : absolutePath;
  const source = pathToResolve && (await realpath(pathToResolve).catch(() => undefined));
  // Every case has the same message, so that a symlink cannot probe which host paths exist.
  if (!source || !isInside(source, root))
    throw new EntrantFault(
      `the link ${path} must be relative and point to an existing path inside the same directory tree`,
    );
  return { source, stats: await stat(source) };
}

/** Computes the submission digest that the replay contract defines. */
export async function digestEntry(directory: string, options: ListOptions = {}): Promise<string> {
  return digestFiles(await listEntryFiles(directory, options), options.signal);
}

async function digestFiles(files: EntryFile[], signal?: AbortSignal): Promise<string> {
  const digest = createHash("sha256");
  const encodeUint64 = (value: number) => Buffer.from(value.toString(16).padStart(16, "0"), "hex");
  for (const { path, source, bytes, executable } of files) {
    digest
      .update(encodeUint64(Buffer.byteLength(path)))
      .update(path)
      .update(encodeUint64(bytes))
      .update(Uint8Array.of(executable ? 1 : 0));
    for await (const chunk of createReadStream(source, { signal })) digest.update(chunk);
  }
  return digest.digest("hex");
}

/** Copies `files` to `destination`, read-only and readable by the sandbox user. */
export async function copyFiles(files: EntryFile[], destination: string, signal?: AbortSignal): Promise<void> {
  const createdDirectories = new Set([".", await createWorldReadableDirectory(destination)]);
  const createDirectory = async (directory: string) => {
    if (createdDirectories.has(directory)) return;
    createdDirectories.add(directory);
    await createDirectory(dirname(directory));
    await createWorldReadableDirectory(destination, directory);
  };
  for (const { path, source, executable } of files) {
    signal?.throwIfAborted();
    await createDirectory(dirname(path));
    await copyFile(source, join(destination, path), constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
    await chmod(join(destination, path), executable ? 0o555 : 0o444);
  }
}

/**
 * Copies an entry to an empty or nonexistent `destination` and digests the copy, so later edits to `source` have no
 * effect.
 */
export function snapshotEntry(
  options: { source: string; destination: string } & ListOptions & StageOptions,
): Promise<{ digest: string; files: EntryFile[] }> {
  const { source, destination, signal } = options;
  return runStage("snapshot", options, async () => {
    await copyFiles(await listEntryFiles(source, options), destination, signal);
    const files = await listEntryFiles(destination, { signal });
    return { digest: await digestFiles(files, signal), files };
  });
}
