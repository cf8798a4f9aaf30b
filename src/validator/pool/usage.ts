import { decryptRows, type Row } from "../../ladder/pool/rows.ts";
import { createPoolSettings, getPoolSettings, listPoolDocuments } from "../../ladder/pool/settings.ts";
import { ignoreCorruptRecord, readStore } from "../../records/reader.ts";
import type { LadderEvent } from "../../records/schemas.ts";
import type { Database } from "../state/database.ts";
import { isExposed, PoolRegistry } from "./registry.ts";

export const EXPOSED_POOL_WARNING =
  "the pool is exposed: Tiltyard 0.1.0 published its documents' digests, sizes and losses. Replace it with `tiltyard validator rotate-pool --documents FILE`";

/** The keys are those of the `--json` output. */
export interface PoolUsage {
  /** Null until this version has published the rules. */
  pool_id: string | null;
  documents: number;
  /** The number of documents that are in at least one published event. */
  played_documents: number;
  /** The number of published events that played any of the documents. */
  events: number;
  exposed: boolean;
}

/** Describes the pool in the published rules, or returns null if they have none. Needs no lock. */
export async function getPoolUsage(
  arenaDirectory: string,
  database: Database,
  competition: string,
): Promise<PoolUsage | null> {
  const registry = new PoolRegistry(arenaDirectory, competition);
  const manifest = await readStore(registry.storeDirectory).manifest().catch(ignoreCorruptRecord);
  const settings = getPoolSettings(manifest?.rules.settings);
  if (!settings) return null;
  const pools = await registry.listPools();
  const documents = pools.find((pool) => pool.pool_id === settings.pool_id)?.documents ?? listPoolDocuments(settings);
  const liveDigests = new Set(documents.map(({ sha256 }) => sha256));
  // A document has a different id in each pool that contains it.
  const contentsById = new Map(
    pools.flatMap((pool) => Object.entries(createPoolSettings(pool.key, pool.documents).private.documents)),
  );
  const playedUnits = database
    .all<{ seq: number; id: string; digest: string | null }>(
      `SELECT seq, value ->> 'unit_id' AS id, value ->> 'text_sha256' AS digest
       FROM events, json_each(body, '$.units') WHERE competition = ?`,
      competition,
    )
    .map(({ seq, id, digest }) => ({ seq, digest: digest ?? contentsById.get(id)?.sha256 ?? "" }))
    .filter(({ digest }) => liveDigests.has(digest));
  const playedDigests = new Set(playedUnits.map(({ digest }) => digest));
  return {
    pool_id: settings.pool_id ?? null,
    documents: settings.pool.length,
    played_documents: documents.filter(({ sha256 }) => playedDigests.has(sha256)).length,
    events: new Set(playedUnits.map(({ seq }) => seq)).size,
    exposed: settings.pool_id === undefined || isExposed(documents, pools),
  };
}

export function formatPoolUsage({ documents, played_documents: playedCount, events, exposed }: PoolUsage): string {
  const percentage = Math.round((100 * playedCount) / documents);
  const summary = `Pool: ${playedCount} of ${documents} documents (${percentage}%) played in ${events} ${events === 1 ? "event" : "events"}`;
  return exposed ? `${summary}\nwarning: ${EXPOSED_POOL_WARNING}` : summary;
}

/** Returns an event's per-unit outcomes, which are null if it is sealed and the arena has lost its pool's key. */
export async function readEventRows(arenaDirectory: string, event: LadderEvent): Promise<Row[]> {
  const poolId = getPoolSettings(event.rules.settings)?.pool_id;
  const pool = poolId ? await new PoolRegistry(arenaDirectory, event.rules.competition).findPool(poolId) : undefined;
  return (pool && decryptRows(pool.key, event.event_id, event.sealed_rows ?? "")) ?? event.units;
}
