/**
 * Each temporary directory has a sibling lock file, which its owner locks before creating it. The kernel releases the
 * lock when the owner dies, so liveness does not depend on process ids, which are reused and differ between containers.
 */
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { lstat, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { tryFileLock } from "./lock.ts";

const execFileAsync = promisify(execFile);

const LOCK_SUFFIX = ".lock";
const LOCK_NAME = /^tiltyard-[0-9a-f]{12}\.lock$/;
const RECLAIM_INTERVAL_MS = 600_000;

/** Prevents garbage collection, which would release the locks. */
const heldLocks = new Set<Disposable>();
const recentlyScannedParents = new Set<string>();

/** Creates a private directory that `await using` removes. If its owner is killed, a later call removes it. */
export async function createTemporaryDirectory(parent = tmpdir()): Promise<{ path: string } & AsyncDisposable> {
  await mkdir(parent, { recursive: true });
  if (!recentlyScannedParents.has(parent)) {
    recentlyScannedParents.add(parent);
    setTimeout(() => recentlyScannedParents.delete(parent), RECLAIM_INTERVAL_MS).unref();
    await reclaimTemporaryDirectories(parent);
  }
  const path = join(parent, `tiltyard-${randomBytes(6).toString("hex")}`);
  await using cleanup = new AsyncDisposableStack();
  cleanup.use(await createOwnerLock(path + LOCK_SUFFIX));
  await mkdir(path, { mode: 0o700 });
  cleanup.defer(() => removeDirectory(path));
  const resources = cleanup.move();
  return { path, [Symbol.asyncDispose]: () => resources.disposeAsync() };
}

/** Removes this user's temporary directories in `parent` whose owners have died. Skips any that it cannot remove. */
export async function reclaimTemporaryDirectories(parent = tmpdir()): Promise<void> {
  for (const name of await readdir(parent).catch(() => []))
    if (LOCK_NAME.test(name)) await reclaimDirectory(join(parent, name)).catch(() => {});
}

async function reclaimDirectory(lockPath: string): Promise<void> {
  const path = lockPath.slice(0, -LOCK_SUFFIX.length);
  const [lockStats, stats] = [await lstat(lockPath), await lstat(path).catch(() => undefined)];
  const userId = process.getuid?.() ?? 0;
  if (!lockStats.isFile() || lockStats.uid !== userId) return;
  // Without a directory, the owner may be about to lock the file.
  if (stats ? !stats.isDirectory() || stats.uid !== userId : Date.now() - lockStats.mtimeMs < RECLAIM_INTERVAL_MS)
    return;
  using lock = tryFileLock(lockPath);
  if (!lock) return;
  if (stats) await removeDirectory(path);
  await rm(lockPath, { force: true });
}

async function createOwnerLock(lockPath: string): Promise<AsyncDisposable | undefined> {
  await writeFile(lockPath, "", { flag: "wx", mode: 0o600 });
  const lock = await Promise.try(tryFileLock, lockPath).catch(() => undefined);
  // On a file system that has no locks, the directory gets no lock file, and so is never reclaimed.
  if (!lock) return void (await rm(lockPath, { force: true }));
  heldLocks.add(lock);
  return {
    async [Symbol.asyncDispose]() {
      using _lock = lock;
      heldLocks.delete(lock);
      await rm(lockPath, { force: true });
    },
  };
}

function removeDirectory(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true }).catch(() => removeUntrustedDirectory(path));
}

/** Uses `chmod` and `rm`, since untrusted code may remove permissions or create paths too long for Node. */
export async function removeUntrustedDirectory(path: string): Promise<void> {
  await restoreOwnerPermissions(path);
  await execFileAsync("rm", ["-rf", "--", path]);
}

/** Recursively restores the owner's permission to read and delete files in `directory`. Does not follow symlinks. */
export async function restoreOwnerPermissions(directory: string): Promise<void> {
  await execFileAsync("chmod", ["-R", "--", "u+rwX", directory]);
}
