// Every pool that an arena has published, as one file each under `state/pools/COMPETITION`.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { getArenaPaths } from "../../arena/config.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { computePoolId, countSharedDocuments, type PoolDocument } from "../../ladder/pool/settings.ts";
import { parseRecord } from "../../records/reader.ts";
import { retiredPoolSchema } from "../../records/schemas.ts";
import { listPoolIds } from "../../records/snapshot.ts";

/** `seq` and `retired_at` are set at retirement. `exposed` marks a pool whose plain digests 0.1.0 published. */
const storedPoolSchema = retiredPoolSchema
  .partial({ seq: true, retired_at: true })
  .extend({ exposed: z.literal(true).optional() })
  .refine(({ key, pool_id: poolId }) => computePoolId(key) === poolId, "key does not match pool_id; restore a backup");

export type StoredPool = z.output<typeof storedPoolSchema>;

export const isRetired = (pool: StoredPool) => pool.retired_at !== undefined;

export function isExposed(documents: PoolDocument[], pools: StoredPool[]): boolean {
  return pools.some((pool) => pool.exposed && countSharedDocuments(documents, pool.documents) > 0);
}

export class PoolRegistry {
  readonly competition: string;
  readonly storeDirectory: string;
  private readonly directory: string;

  constructor(arenaDirectory: string, competition: string) {
    const paths = getArenaPaths(arenaDirectory);
    this.competition = competition;
    this.storeDirectory = join(paths.records, competition);
    this.directory = join(paths.state, "pools", competition);
  }

  async listPools(): Promise<StoredPool[]> {
    const pools = [];
    for (const poolId of await listPoolIds(this.directory)) pools.push((await this.findPool(poolId))!);
    return pools;
  }

  async findPool(poolId: string): Promise<StoredPool | undefined> {
    const path = this.getPath(poolId);
    return existsSync(path) ? parseRecord(storedPoolSchema, await readFile(path, "utf8"), path) : undefined;
  }

  /** Does nothing if the pool is already registered. */
  async addPool(key: string, documents: PoolDocument[], fields: Pick<StoredPool, "exposed"> = {}): Promise<void> {
    const poolId = computePoolId(key);
    if (!existsSync(this.getPath(poolId))) await this.writePool({ pool_id: poolId, key, documents, ...fields });
  }

  writePool(pool: StoredPool): Promise<void> {
    return writeFileAtomic(this.getPath(pool.pool_id), JSON.stringify(pool));
  }

  private getPath(poolId: string): string {
    return join(this.directory, `${poolId}.json`);
  }
}
