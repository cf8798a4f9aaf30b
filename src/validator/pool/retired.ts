import { rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { countSharedDocuments, listPoolDocuments } from "../../ladder/pool/settings.ts";
import { formatPrettyJson } from "../../records/json.ts";
import { getPoolPath, MANIFEST_PATH, POOLS_PATH } from "../../records/layout.ts";
import { manifestSchema, retiredPoolSchema } from "../../records/schemas.ts";
import { type RecordSigner, signRecord } from "../../records/signing.ts";
import { listPoolIds } from "../../records/snapshot.ts";
import { isSignedBy, parseJson, readIfExists } from "../publishing/signed-files.ts";
import { isRetired, type PoolRegistry, type StoredPool } from "./registry.ts";

/**
 * Adopts each retirement that only the store contains, as after a restore from an earlier backup, and then writes the
 * record of each retired pool if it is missing or corrupt. Idempotent.
 */
export async function syncRetiredPools(registry: PoolRegistry, signer: RecordSigner): Promise<void> {
  const { storeDirectory, competition } = registry;
  const readText = async (path: string) => String(await readIfExists(join(storeDirectory, path)));
  const readSigned = async (path: string) => {
    const text = await readText(path);
    return isSignedBy(signer.address, competition, path, text) ? parseJson(text) : undefined;
  };
  const retiredPools = new Map((await registry.listPools()).filter(isRetired).map((pool) => [pool.pool_id, pool]));
  const listedIds = manifestSchema.safeParse(await readSigned(MANIFEST_PATH)).data?.retired_pools ?? [];
  for (const poolId of new Set([...listedIds, ...(await listPoolIds(join(storeDirectory, POOLS_PATH)))])) {
    if (retiredPools.has(poolId)) continue;
    const path = join(storeDirectory, getPoolPath(poolId));
    const pool = retiredPoolSchema.safeParse(await readSigned(getPoolPath(poolId))).data;
    if (pool) await registry.writePool(pool);
    else if (listedIds.includes(poolId))
      throw new InputError(
        `${path} is missing or corrupt, but the manifest lists it; copy it from a mirror or a backup`,
      );
    else await rm(path);
  }
  for (const pool of retiredPools.values()) {
    const path = getPoolPath(pool.pool_id);
    const text = formatPrettyJson(signRecord(signer, competition, path, retiredPoolSchema.parse(pool)));
    if ((await readText(path)) !== text) await writeFileAtomic(join(storeDirectory, path), text);
  }
}

/** Returns a retired pool that shares a document with the pool in `settings`. */
export async function findRevealedPool(registry: PoolRegistry, settings: unknown): Promise<StoredPool | undefined> {
  const documents = listPoolDocuments(settings);
  return (await registry.listPools()).find(
    (pool) => isRetired(pool) && countSharedDocuments(documents, pool.documents) > 0,
  );
}
