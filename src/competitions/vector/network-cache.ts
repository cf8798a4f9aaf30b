import { readFile, stat } from "node:fs/promises";
import type { Blobs } from "../../base/blobs.ts";
import type { Network } from "../../policy/network.ts";
import { createPolicy, loadNetwork } from "../../policy/policy.ts";
import type { Policy } from "../../tabletop/types.ts";

/** Both sides of a duel, plus the previous duel's king. */
const MAX_CACHED_NETWORKS = 3;
const networkCache = new Map<string, Network>();

/** `blobs.read` checks the bytes that it returns, so a corrupt blob is never cached under `digest`. */
export function loadBlobPolicy(blobs: Pick<Blobs, "read">, digest: string): Promise<Policy> {
  return loadCachedPolicy(digest, () => blobs.read(digest));
}

export async function loadFilePolicy(path: string): Promise<Policy> {
  const { ino, mtimeMs } = await stat(path);
  return loadCachedPolicy(`${ino} ${mtimeMs} ${path}`, () => readFile(path));
}

/**
 * Returns the policy for admitted weights, from a per-thread LRU cache. Finish using it before the next call, which
 * may evict it.
 */
async function loadCachedPolicy(key: string, readWeights: () => Promise<Buffer>): Promise<Policy> {
  const network = networkCache.get(key) ?? loadNetwork(await readWeights());
  networkCache.delete(key);
  networkCache.set(key, network);
  for (const [evictedKey, evictedNetwork] of [...networkCache].slice(0, -MAX_CACHED_NETWORKS)) {
    networkCache.delete(evictedKey);
    evictedNetwork[Symbol.dispose]();
  }
  return createPolicy(network);
}
