import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, rename, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import {
  CONFIG_FILE,
  type Config,
  getArenaPaths,
  getHubUrl,
  getPublicHubUrl,
  getValidatorWallet,
  readConfig,
} from "../../arena/config.ts";
import { openArenaChain } from "../../arena/connections.ts";
import { getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { flushToDisk, writeFileAtomic } from "../../base/files/atomic.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import type { CompetitionPlugin } from "../../ladder/plugin.ts";
import { findStoresByCompetition } from "../../records/find.ts";
import { readStore } from "../../records/reader.ts";
import { listImmutableFiles, readMutableFiles } from "../../records/snapshot.ts";
import { Database } from "../state/database.ts";
import { type Adoption, adoptRecords } from "./adopt.ts";
import { checkArchive, extractArchive, type TaskControl } from "./archive.ts";
import { CHAIN_DATABASE, listFiles, listStoreNames } from "./files.ts";
import { extendLocalChain, resolveLostEntries, stageLongerChain } from "./local-services.ts";
import {
  copyStore,
  openMirrorSource,
  readPublishedStore,
  type StoreSource,
  selectNewestStore,
} from "./published-store.ts";

export interface RestoreOptions extends TaskControl {
  archivePath: string;
  directory: string;
  plugins: CompetitionPlugin[];
  /** A directory or URL with published records, which may be newer than the backup. */
  store?: string | undefined;
  /** If false, the configured mirrors are not read. */
  useMirror?: boolean | undefined;
  acceptLostEntries?: boolean | undefined;
}

/** Restores a backup into `directory`, which must have no state. Every check precedes the first installed file. */
export async function restoreBackup(options: RestoreOptions) {
  const { archivePath, directory } = options;
  await requireNoState(directory);
  const listing = await checkArchive(archivePath, options);
  const isNewDirectory = (await mkdir(directory, { recursive: true })) !== undefined;
  try {
    await using staging = await createTemporaryDirectory(directory);
    await extractArchive(archivePath, listing, staging.path, options);
    const result = await reconcileStagedArena(staging.path, options);
    options.signal.throwIfAborted();
    await installStagedArena(staging.path, directory);
    return { ...result, excluded: listing.excluded };
  } catch (error) {
    if (isNewDirectory) await rmdir(directory).catch(() => {});
    throw error;
  }
}

async function requireNoState(directory: string): Promise<void> {
  const { state } = getArenaPaths(directory);
  const names = await readdir(state).catch((error) => {
    if (hasErrorCode(error, "ENOENT")) return [];
    throw hasErrorCode(error, "ENOTDIR") ? new InputError(`${directory} is not a directory`) : error;
  });
  if (names.length > 0)
    throw new InputError(
      `${state} is not empty, and restore never overwrites it; pass another directory, or stop the validator and move ${state} away`,
    );
}

async function reconcileStagedArena(stagingDirectory: string, options: RestoreOptions) {
  const { directory, plugins } = options;
  const hasExistingConfig = existsSync(join(directory, CONFIG_FILE));
  const config = await readConfig(join(hasExistingConfig ? directory : stagingDirectory, CONFIG_FILE), plugins);
  const paths = getArenaPaths(stagingDirectory);
  if (config.network === "local") await stageLongerChain(stagingDirectory, directory);
  await mkdir(paths.state, { recursive: true });
  using database = new Database(paths.database, "write");

  const adoptions: Adoption[] = [];
  let rulesBlock = 0;
  for (const [competition, sources] of await listStoreSources(stagingDirectory, config, options)) {
    options.onProgress({ stage: "verifying records", message: competition });
    const store = readStore(join(paths.records, competition));
    const signer = (await store.manifest())?.signer ?? (await loadSignerAddress(config, stagingDirectory));
    const backupStore = await readPublishedStore({ ...store, location: "the backup" }, { signer, competition });
    const stores = [backupStore];
    for (const source of sources) stores.push(await readPublishedStore(source, { signer, competition }));
    const published = selectNewestStore(stores);
    const publishedRules = published.manifest?.rules;
    if (
      !hasExistingConfig &&
      publishedRules &&
      backupStore.manifest &&
      !isDeepStrictEqual(publishedRules, backupStore.manifest.rules)
    )
      throw new InputError(
        `the ${competition} rules in ${published.source.location} differ from the backup's; put the current ${CONFIG_FILE} and its data in ${directory}, and restore again`,
      );
    if (published !== backupStore) await copyStore(published, store.location);
    adoptions.push(
      await adoptRecords(database, competition, { published, store, backupSeq: backupStore.lines.length }),
    );
    rulesBlock = Math.max(rulesBlock, published.manifest?.rules_block ?? 0);
  }

  const warnings = hasExistingConfig ? [`kept the existing ${join(directory, CONFIG_FILE)}`] : [];
  if (getHubUrl(config) === "local")
    warnings.push(
      ...(await resolveLostEntries([stagingDirectory, directory], adoptions, options.acceptLostEntries ?? false)),
    );
  const blockCount = config.network === "local" ? await extendLocalChain(stagingDirectory, adoptions, rulesBlock) : 0;
  if (blockCount > 0) warnings.push(`rebuilt ${blockCount} blocks of the local chain from the records`);
  const competitions = adoptions.map(({ state, events, entryIds }) => ({
    competition: state.competition,
    eventCount: state.getLastSeq(),
    adoptedEventCount: events.length,
    adoptedEntryCount: entryIds.size,
  }));
  return { competitions, warnings };
}

/** The signer of a competition that had published nothing when it was backed up. */
async function loadSignerAddress(config: Config, stagingDirectory: string): Promise<string> {
  await using chain = await openArenaChain({ ...config, dir: stagingDirectory });
  return (await chain.loadSigner(getValidatorWallet(config))).address;
}

/** Maps each competition to the copies of its store outside the backup. */
async function listStoreSources(stagingDirectory: string, config: Config, options: RestoreOptions) {
  const { directory, store, useMirror = true, signal } = options;
  const stagedNames = await listStoreNames(getArenaPaths(stagingDirectory).records);
  const sources = new Map<string, StoreSource[]>(stagedNames.map((name) => [name, []]));
  for (const { plugin, mirror } of config.competitions) {
    if (!mirror || !useMirror) continue;
    const source = await openMirrorSource(mirror, getPublicHubUrl(config), signal).catch((error) => {
      throw new HarnessFault(
        `cannot check the mirror ${mirror} for newer events: ${getErrorMessage(error)}. Retry, or pass --no-mirror`,
      );
    });
    sources.getOrInsert(plugin.rules.name, []).push(source);
  }
  if (store !== undefined) {
    const locations = await findStoresByCompetition(store);
    if (locations.size === 0) throw new InputError(`there is no store at ${store}; pass an arena's records to --store`);
    for (const [name, location] of locations) sources.getOrInsert(name, []).push(readStore(location));
  }
  const { records } = getArenaPaths(directory);
  for (const name of await listStoreNames(records)) sources.getOrInsert(name, []).push(readStore(join(records, name)));
  return sources;
}

/** Installs `state/` last, so an interrupted restore can be repeated. Replaces only the records and the local chain. */
async function installStagedArena(stagingDirectory: string, directory: string): Promise<void> {
  const [stagedPaths, paths] = [getArenaPaths(stagingDirectory), getArenaPaths(directory)];
  const changedDirectories = new Set([directory]);
  async function moveFile(path: string): Promise<void> {
    const targetPath = join(directory, path);
    await mkdir(dirname(targetPath), { recursive: true, mode: path.startsWith("records/") ? 0o777 : 0o700 });
    await rename(join(stagingDirectory, path), targetPath);
    changedDirectories.add(dirname(targetPath));
  }
  await requireNoState(directory);
  for (const name of await listStoreNames(stagedPaths.records)) {
    const stagedStore = join(stagedPaths.records, name);
    const { files: mutableFiles = new Map() } = await readMutableFiles(stagedStore);
    for (const path of await listImmutableFiles(stagedStore)) await moveFile(`records/${name}/${path}`);
    for (const [path, bytes] of mutableFiles) await writeFileAtomic(join(paths.records, name, path), bytes);
  }
  for (const name of (await readdir(stagingDirectory)).filter((name) => name !== "state"))
    for (const path of await listFiles(stagingDirectory, name))
      if (path === CHAIN_DATABASE || !existsSync(join(directory, path))) await moveFile(path);
  await chmod(stagedPaths.state, 0o700);
  for (const changedDirectory of changedDirectories) await flushToDisk(changedDirectory);
  await rename(stagedPaths.state, paths.state);
  await flushToDisk(directory);
}
