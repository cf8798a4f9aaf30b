import type { BigIntStats } from "node:fs";
import type { Blobs } from "../base/blobs.ts";
import { createBlobFault, isUnmodified, readFileStats } from "./integrity.ts";

/**
 * Runs `operation`, and throws instead of returning its result or error if a blob that it opened by path or hard link
 * was modified in the meantime.
 */
export async function runWithBlobGuard<Result>(
  blobs: Blobs,
  operation: (guardedBlobs: Blobs) => Promise<Result>,
): Promise<Result> {
  const openedFiles = new Map<string, { path: string; stats: BigIntStats | undefined }>();
  async function openBlob(digest: string): Promise<string> {
    const path = await blobs.path(digest);
    openedFiles.getOrInsertComputed(digest, () => ({ path, stats: readFileStats(path) }));
    return path;
  }
  const guardedBlobs: Blobs = {
    put: (bytes) => blobs.put(bytes),
    putFile: (path) => blobs.putFile(path),
    putTree: (directory, paths) => blobs.putTree(directory, paths),
    read: (digest) => blobs.read(digest),
    list: (tree) => blobs.list(tree),
    path: openBlob,
    async checkout(tree, directory) {
      for (const file of await blobs.list(tree)) await openBlob(file.sha256);
      await blobs.checkout(tree, directory);
    },
  };
  return operation(guardedBlobs).finally(() => {
    for (const [digest, { path, stats }] of openedFiles)
      if (!stats || !isUnmodified(stats, readFileStats(path)))
        throw createBlobFault(digest, "was modified while a job was using it");
  });
}
