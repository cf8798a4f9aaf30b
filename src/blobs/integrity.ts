// Digest checks of stored files, and the error that reports a failed check.
import { type BigIntStats, rmSync, statSync } from "node:fs";
import { HarnessFault, hasErrorCode } from "../base/faults.ts";
import { computeFileSha256 } from "../base/hash.ts";

/** A smaller file is hashed on every use, which bounds the size of `verifiedFiles`. */
const MIN_CACHED_BYTES = 1n << 20n;

/** The stats of each large file when it was last verified, by path. Shared by every store of this thread. */
const verifiedFiles = new Map<string, BigIntStats>();

export const readFileStats = (path: string) => statSync(path, { bigint: true, throwIfNoEntry: false });

/** Whether both describe one inode, with no write in between. */
export function isUnmodified(before: BigIntStats, after: BigIntStats | undefined): after is BigIntStats {
  return before.ino === after?.ino && before.size === after.size && before.mtimeNs === after.mtimeNs;
}

/** Whether the file at `path` hashes to `digest`. Deletes a corrupt file, so that it is rebuilt like a missing one. */
export async function verifyBlobFile(path: string, digest: string): Promise<boolean> {
  if (refreshVerifiedStats(path)) return true;
  const stats = readFileStats(path);
  if (!stats) return false;
  const actualDigest = await computeFileSha256(path).catch((error) => {
    if (!hasErrorCode(error, "ENOENT", "EIO")) throw error;
  });
  if (actualDigest === digest) {
    if (stats.size >= MIN_CACHED_BYTES) verifiedFiles.set(path, stats);
    return true;
  }
  // Another thread may have replaced the file during hashing.
  if (readFileStats(path)?.ino !== stats.ino) return verifyBlobFile(path, digest);
  rmSync(path, { force: true });
  return false;
}

/** Whether `path` is unchanged since it was verified. A new ctime is accepted only with a new hard link count. */
export function refreshVerifiedStats(path: string): boolean {
  const before = verifiedFiles.get(path);
  if (!before) return false;
  const after = readFileStats(path);
  const isVerified = isUnmodified(before, after) && (before.ctimeNs === after.ctimeNs || before.nlink !== after.nlink);
  if (isVerified) verifiedFiles.set(path, after);
  else verifiedFiles.delete(path);
  return isVerified;
}

/** Makes this thread hash every blob again, which also detects corruption that changed no timestamp. */
export function clearVerifiedFiles(): void {
  verifiedFiles.clear();
}

export function createBlobFault(digest: string, problem: string): HarnessFault {
  return new HarnessFault(`blob ${digest} ${problem}`);
}

/** The digest that a `createBlobFault` error names. Parses the message, since only that crosses threads and machines. */
export function findFaultyDigest(error: unknown): string | undefined {
  return error instanceof HarnessFault ? /^blob ([0-9a-f]{64}) /.exec(error.message)?.[1] : undefined;
}
