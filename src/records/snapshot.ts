// Takes a consistent snapshot of a store directory while its validator may be writing.
import { existsSync, lstatSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { listFilesRecursively } from "../base/files/directories.ts";
import {
  CHAMPIONS_PATH,
  ENTRY_COUNT_PATH,
  HEAD_PATH,
  isPublishedPath,
  MANIFEST_PATH,
  QUEUE_PATH,
  RUNNING_PATH,
} from "./layout.ts";

/** The mutable files' contents by path, from one point in time, in the validator's write order. */
export type MutableFiles = Map<string, Buffer<ArrayBuffer>>;

const WRITE_ORDER = [
  MANIFEST_PATH,
  "index-",
  HEAD_PATH,
  "entries/page-",
  "hotkeys/",
  ENTRY_COUNT_PATH,
  QUEUE_PATH,
  CHAMPIONS_PATH,
  RUNNING_PATH,
];

export const isIndexPath = (path: string) => path.endsWith(".jsonl");

/** Reads no content if the fingerprint, which excludes `running.json`, equals `knownFingerprint`. */
export async function readMutableFiles(
  directory: string,
  knownFingerprint = "",
): Promise<{ fingerprint: string; files?: MutableFiles }> {
  for (let before = await listMutableFiles(directory); before.fingerprint !== knownFingerprint;) {
    const files: MutableFiles = new Map();
    for (const path of before.paths) {
      const bytes = await readFile(join(directory, path));
      // Drops a partially appended last line.
      files.set(path, isIndexPath(path) ? bytes.subarray(0, bytes.lastIndexOf("\n") + 1) : bytes);
    }
    const after = await listMutableFiles(directory);
    if (after.fingerprint === before.fingerprint) return { fingerprint: after.fingerprint, files };
    before = after;
  }
  return { fingerprint: knownFingerprint };
}

/** Lists the write-once files. Call it after `readMutableFiles`, so that it includes every file those reference. */
export function listImmutableFiles(directory: string): Promise<string[]> {
  return listPublishedFiles(directory, ["events", "reports", "media", "traces", "pools"]);
}

/** Lists, in order, the ids of the `POOL_ID.json` files in `directory`, which need not exist. */
export async function listPoolIds(directory: string): Promise<string[]> {
  const names = existsSync(directory) ? await readdir(directory) : [];
  return names.flatMap((name) => /^([0-9a-f]{64})\.json$/.exec(name)?.[1] ?? []).sort();
}

async function listMutableFiles(directory: string): Promise<{ paths: string[]; fingerprint: string }> {
  const topLevelNames = (await readdir(directory, { withFileTypes: true }))
    .filter((dirent) => dirent.isFile())
    .map(({ name }) => name);
  const publishedPaths = [
    ...topLevelNames.filter(isPublishedPath).sort(),
    ...(await listPublishedFiles(directory, ["entries", "hotkeys"])),
  ];
  const paths = WRITE_ORDER.flatMap((prefix) => publishedPaths.filter((path) => path.startsWith(prefix)));
  const stats = paths.filter((path) => path !== RUNNING_PATH).map((path) => lstatSync(join(directory, path)));
  return { paths, fingerprint: stats.map(({ ino, size, mtimeMs }) => [ino, size, mtimeMs]).join() };
}

/** Skips symlinks, which could resolve outside `directory`. */
async function listPublishedFiles(directory: string, subdirectories: string[]): Promise<string[]> {
  const existingSubdirectories = subdirectories.filter((subdirectory) =>
    lstatSync(join(directory, subdirectory), { throwIfNoEntry: false })?.isDirectory(),
  );
  const listSubdirectory = async (subdirectory: string) =>
    (await listFilesRecursively(join(directory, subdirectory))).map((path) => `${subdirectory}/${path}`);
  return (await Promise.all(existingSubdirectories.map(listSubdirectory))).flat().filter(isPublishedPath);
}
