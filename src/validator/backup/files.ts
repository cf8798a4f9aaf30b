import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { backup, DatabaseSync } from "node:sqlite";
import { getErrorMessage, HarnessFault, hasErrorCode } from "../../base/faults.ts";

export const CHAIN_DIRECTORY = "local-chain";
export const CHAIN_DATABASE = `${CHAIN_DIRECTORY}/chain.sqlite`;
export const HUB_DIRECTORY = "local-hub";

/** Copying every page in one step keeps a concurrent writer from restarting the copy. */
const MAX_PAGES_PER_STEP = 2 ** 31 - 1;

/** Writes a consistent snapshot of a SQLite database that another process may be writing. */
export async function snapshotDatabase(sourcePath: string, snapshotPath: string): Promise<void> {
  try {
    using source = new DatabaseSync(sourcePath, { timeout: 30_000 });
    await backup(source, snapshotPath, { rate: MAX_PAGES_PER_STEP });
    using snapshot = new DatabaseSync(snapshotPath);
    const checkResult = snapshot.prepare("PRAGMA quick_check(1)").get()!.quick_check;
    if (checkResult !== "ok") throw new Error(`it is corrupt (${checkResult})`);
  } catch (error) {
    throw new HarnessFault(`cannot copy ${sourcePath}: ${getErrorMessage(error)}`);
  }
}

/** Lists the files at or under `path`, relative to `root`. Follows symbolic links, and skips files that are deleted. */
export async function listFiles(root: string, path: string, excludedPaths: string[] = []): Promise<string[]> {
  if (excludedPaths.includes(path)) return [];
  try {
    const stats = await stat(join(root, path));
    if (!stats.isDirectory()) return stats.isFile() ? [path] : [];
    const names = (await readdir(join(root, path))).sort();
    return (await Promise.all(names.map((name) => listFiles(root, `${path}/${name}`, excludedPaths)))).flat();
  } catch (error) {
    if (hasErrorCode(error, "ENOENT")) return [];
    throw error;
  }
}

/** Lists the competitions that have a store under `recordsDirectory`, including closed ones. */
export async function listStoreNames(recordsDirectory: string): Promise<string[]> {
  const dirents = await readdir(recordsDirectory, { withFileTypes: true }).catch((error) => {
    if (hasErrorCode(error, "ENOENT")) return [];
    throw error;
  });
  return dirents.filter((dirent) => !dirent.isFile() && /^[a-z][a-z0-9-]*$/.test(dirent.name)).map(({ name }) => name);
}
