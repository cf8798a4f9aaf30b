import { resolve } from "node:path";
import type { Config } from "../../arena/config.ts";
import { InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { formatBytes } from "../../base/text.ts";
import type { BlobStore } from "../../blobs/store.ts";
import { readDocuments } from "../../datasets/documents.ts";
import { countSharedDocuments, getPoolSettings, listPoolDocuments } from "../../ladder/pool/settings.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import { formatPrettyJson } from "../../records/json.ts";
import { MAX_FILE_BYTES } from "../../records/reader.ts";
import { formatTimestamp } from "../../records/schemas.ts";
import { type OpenArenaOptions, openArenaValidator } from "../open-arena.ts";
import { startMirroring } from "../publishing/mirror.ts";
import { publishRules } from "../publishing/publish.ts";
import { prepareInstallation } from "./install.ts";
import { isRetired, PoolRegistry, type StoredPool } from "./registry.ts";
import { syncRetiredPools } from "./retired.ts";

/** For the signature and the fields that are set at retirement. */
const RECORD_OVERHEAD_BYTES = 1024;

export interface RotateOptions extends Omit<OpenArenaOptions, "checkRulebook"> {
  configPath: string;
  documents: string;
  publishText?: boolean | undefined;
}

/**
 * Makes `documents` the live pool, and retires every other pool that the arena has published. A key is revealed only
 * after the king has passed a trial on the new pool and the config names it, so an interrupted call can be repeated.
 */
export async function rotatePool(config: Config, { configPath, documents, publishText, ...options }: RotateOptions) {
  const competition = config.competitions.find(({ plugin }) => "documents" in plugin.keys);
  if (!competition) throw new InputError("no competition of this arena has a private pool");
  const { name } = competition.plugin.rules;
  const documentsPath = resolve(documents);
  const documentCount = (await readDocuments(documentsPath)).length;
  const installation = await prepareInstallation(
    { arena: config.dir, config: configPath, documents: documentsPath },
    name,
  );
  const registry = new PoolRegistry(config.dir, name);

  const retiringPools: StoredPool[] = [];
  async function checkRulebook({ competition: rulebookName, settings }: Rulebook, blobs: BlobStore): Promise<void> {
    if (rulebookName !== name) return;
    const pools = await registry.listPools();
    if (pools.length === 0)
      throw new InputError(
        `[${name}] has published no pool, so there is none to retire; set \`documents\` in ${configPath}`,
      );
    for (const pool of pools) {
      if (isRetired(pool) || (pool.pool_id === getPoolSettings(settings)?.pool_id && !pool.exposed)) continue;
      const sharedCount = countSharedDocuments(listPoolDocuments(settings), pool.documents);
      if (sharedCount > 0)
        throw new InputError(
          `${sharedCount} of the ${documentCount} documents in ${documents} are in pool ${pool.pool_id.slice(0, 12)}, which would be retired; use documents that have never been in a pool`,
        );
      retiringPools.push(
        publishText ? await attachText(pool, blobs, resolve(config.dir, String(competition!.table.documents))) : pool,
      );
    }
  }
  const competitions = config.competitions.map((candidate) =>
    candidate === competition ? { ...candidate, table: { ...candidate.table, documents: documentsPath } } : candidate,
  );
  await using validator = await openArenaValidator({ ...config, competitions }, { ...options, checkRulebook });
  if (retiringPools.length === 0)
    throw new InputError(
      `${documents} is already the live pool, and every earlier pool is retired; pass new documents`,
    );
  const context = validator.contexts.find(({ state }) => state.competition === name)!;
  const { state, rulebook, clock } = context;

  const openDuel = state.getOpenDuel();
  const poolId = getPoolSettings(rulebook.settings)!.pool_id!;
  const isDuelRestarted = openDuel !== undefined && getPoolSettings(openDuel.rulebook.settings)?.pool_id !== poolId;
  if (isDuelRestarted) state.closeDuel();
  await installation.installPool();
  const retirement = { seq: state.getLastSeq(), retired_at: formatTimestamp(new Date(clock.nowMs())) };
  for (const pool of retiringPools) await registry.writePool({ ...pool, ...retirement });
  await syncRetiredPools(registry, validator.signer);
  await publishRules(context);
  await using mirroring = startMirroring(validator);
  await mirroring.flush();
  return {
    competition: name,
    poolId,
    path: installation.path,
    documentCount,
    retiredPools: retiringPools,
    isDuelRestarted,
  };
}

/** Reads each text from its blob or else from `sourcePath`. 0.1.0 evicted its earlier pools, which get no text. */
async function attachText(pool: StoredPool, blobs: BlobStore, sourcePath: string): Promise<StoredPool> {
  const sourceDocuments = await readDocuments(sourcePath).catch(() => []);
  const sourceTexts = new Map(sourceDocuments.map(({ text }) => [computeSha256(text), text]));
  const documents = [];
  for (const document of pool.documents) {
    const { sha256 } = document;
    const text = (await blobs.verify(sha256)) ? (await blobs.read(sha256)).toString() : sourceTexts.get(sha256);
    if (text === undefined && pool.exposed) return pool;
    if (text === undefined)
      throw new InputError(
        `the text of pool ${pool.pool_id.slice(0, 12)} is neither stored nor in ${sourcePath}; restore that file, or omit --publish-text`,
      );
    documents.push({ ...document, text });
  }
  const byteCount = formatPrettyJson({ ...pool, documents }).length + RECORD_OVERHEAD_BYTES;
  if (byteCount > MAX_FILE_BYTES)
    throw new InputError(
      `with its text, the pool's record is ${formatBytes(byteCount)}, exceeding the limit of ${formatBytes(MAX_FILE_BYTES)}; omit --publish-text`,
    );
  return { ...pool, documents };
}
