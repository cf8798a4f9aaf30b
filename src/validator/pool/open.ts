import { type Config, getArenaPaths } from "../../arena/config.ts";
import { InputError } from "../../base/faults.ts";
import type { Rules } from "../../ladder/competition.ts";
import { assertPoolCanCrown, canPoolCrown } from "../../ladder/pool/min-size.ts";
import { countSharedDocuments, derivePoolKey, getPoolKey, listPoolDocuments } from "../../ladder/pool/settings.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import { ignoreCorruptRecord, readStore } from "../../records/reader.ts";
import type { RecordSigner } from "../../records/signing.ts";
import { CompetitionState } from "../state/competition-state.ts";
import { Database } from "../state/database.ts";
import { isExposed, PoolRegistry } from "./registry.ts";
import { findRevealedPool, syncRetiredPools } from "./retired.ts";
import { EXPOSED_POOL_WARNING } from "./usage.ts";

export interface OpenPoolOptions {
  config: Config;
  rules: Rules;
  rulebook: Rulebook;
  poolSecret: string;
  signer: RecordSigner;
  warn(message: string): void;
}

/** Returns the rules to publish, or throws if their pool must not be played. Call it with the arena locked. */
export async function openPool({
  config,
  rules,
  rulebook,
  poolSecret,
  signer,
  warn,
}: OpenPoolOptions): Promise<Rulebook> {
  const { competition, settings } = rulebook;
  if (getPoolKey(settings) === undefined) return rulebook;
  const registry = new PoolRegistry(config.dir, competition);
  await syncRetiredPools(registry, signer);
  for (const exposedDocuments of (await listUnsaltedSettings(config, registry)).map(listPoolDocuments))
    if (exposedDocuments.length > 0)
      await registry.addPool(derivePoolKey(poolSecret, exposedDocuments), exposedDocuments, { exposed: true });

  const documents = listPoolDocuments(settings);
  const revealedPool = await findRevealedPool(registry, settings);
  if (revealedPool)
    throw new InputError(
      `${countSharedDocuments(documents, revealedPool.documents)} of the ${documents.length} [${competition}] documents are in pool ${revealedPool.pool_id.slice(0, 12)}, which was retired at ${revealedPool.retired_at}; use documents that have never been in a pool`,
    );
  if (isExposed(documents, await registry.listPools())) {
    warn(EXPOSED_POOL_WARNING);
    // 0.1.0 decided an exhausted pool by the margin alone under either rule, and its arenas must still open.
    if (!canPoolCrown(rules, rulebook)) {
      warn(
        `the pool of ${documents.length} documents is too small for rule = "confirm", so rule = "margin" applies until it is replaced`,
      );
      return { ...rulebook, rule: "margin" };
    }
  }
  assertPoolCanCrown(rules, rulebook);
  return rulebook;
}

/** Call it once the rules are published, so that `rotate-pool` never retires a pool that was refused. */
export async function registerPool(config: Config, { competition, settings }: Rulebook): Promise<void> {
  const key = getPoolKey(settings);
  if (key !== undefined) await new PoolRegistry(config.dir, competition).addPool(key, listPoolDocuments(settings));
}

/** Returns the settings of the manifest, the open duel and the events, where they contain plain digests. */
async function listUnsaltedSettings(config: Config, { competition, storeDirectory }: PoolRegistry): Promise<unknown[]> {
  const manifest = await readStore(storeDirectory).manifest().catch(ignoreCorruptRecord);
  using database = new Database(getArenaPaths(config.dir).database, "read");
  const duelSettings = new CompetitionState(database, competition).getOpenDuel()?.rulebook.settings;
  const eventSettings = database.all<{ settings: string }>(
    `SELECT DISTINCT body -> '$.rules.settings' AS settings FROM events
     WHERE competition = ? AND body ->> '$.rules.settings.pool_id' IS NULL`,
    competition,
  );
  return [manifest?.rules.settings, duelSettings, ...eventSettings.map((row) => JSON.parse(row.settings))].filter(
    (settings) => getPoolKey(settings) === undefined,
  );
}
