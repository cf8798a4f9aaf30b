// Resolves the config, stores and rules that an entrant's commands use.

import { join, resolve } from "node:path";
import { type Config, getArenaPaths, getHubUrl, isSameChain, parseConfig } from "../arena/config.ts";
import {
  type ArenaOptions,
  getConfigOverrides,
  getConfigPath,
  hasConfigFile,
  loadArenaConfig,
} from "../arena/options.ts";
import { InputError } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { parseInput } from "../base/schema.ts";
import { BlobStore } from "../blobs/store.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";
import { type Rulebook, termsSchema } from "../ladder/terms.ts";
import { findStoresByCompetition } from "../records/find.ts";
import { readStore, type StoreReader } from "../records/reader.ts";
import type { Manifest } from "../records/schemas.ts";

/** The flags that specify a public arena's rules. */
export interface RulesOptions {
  store?: string | undefined;
  architecture?: string | undefined;
  manifest?: string | undefined;
}

/** With a public `--network` and no config file, builds the config from the flags alone. */
export async function loadEntrantConfig(options: ArenaOptions): Promise<Config> {
  const isConfiguredByFlags =
    options.network && options.network !== "local" && !options.config && !hasConfigFile(options);
  return isConfiguredByFlags
    ? parseConfig({}, getConfigPath(options), COMPETITIONS, getConfigOverrides(options))
    : loadArenaConfig(options);
}

/** Opens the stores at `location`, keyed by competition. */
export async function openStoresAt(location: string): Promise<Map<string, StoreReader>> {
  const locations = await findStoresByCompetition(location);
  if (locations.size === 0)
    throw new InputError(`there is no store at ${location}; pass an arena's records with --store`);
  return new Map([...locations].map(([competition, storeLocation]) => [competition, readStore(storeLocation)]));
}

/** Returns the store of `plugin` at `location`, with its manifest and published rules. */
export async function readPublishedRules(location: string, plugin: CompetitionPlugin) {
  const store = (await openStoresAt(location)).get(plugin.rules.name);
  const manifest = await store?.manifest();
  if (!store || !manifest) throw new InputError(`${location} contains no ${plugin.rules.name} store`);
  return { store, manifest, rulebook: parseRulebook(manifest, plugin) };
}

function parseRulebook({ rules }: Manifest, plugin: CompetitionPlugin): Rulebook {
  return { ...rules, settings: parseInput(plugin.rules.settings, rules.settings, "the arena's published rules") };
}

/** Opens the stores at `--store`, or else those in the arena directory, which may not exist yet. */
export async function openArenaStores(config: Config, { store }: RulesOptions): Promise<Map<string, StoreReader>> {
  if (store) return openStoresAt(store);
  const { records } = getArenaPaths(config.dir);
  return new Map(
    config.competitions.map(({ plugin }) => [plugin.rules.name, readStore(join(records, plugin.rules.name))]),
  );
}

/** Resolves `miner check`'s rules. Precedence: `--store`, `--architecture`, the arena, the first architecture. */
export async function resolveCheckRules(plugin: CompetitionPlugin, options: ArenaOptions & RulesOptions) {
  const hasArena = options.config || options.arena !== "." || hasConfigFile(options);
  const config = hasArena ? await loadArenaConfig(options) : undefined;
  const table = findTable(config, plugin);
  async function resolveSettings(): Promise<unknown> {
    if (options.store) return (await readPublishedRules(options.store, plugin)).rulebook.settings;
    // Only architecture checks need computed settings, and computing others may require hashing a corpus.
    if (!plugin.architectures) return table;
    if (config && table && !options.architecture) return computeSettings(plugin, table, config);
    return getArchitectureRulebook(plugin, options.architecture ?? Object.keys(plugin.architectures)[0]).settings;
  }
  return {
    competition: await loadEntrantCompetition(plugin, config, options),
    settings: await resolveSettings(),
    runtime: config?.sandbox.runtime,
  };
}

function findTable(config: Config | undefined, plugin: CompetitionPlugin) {
  return config?.competitions.find((competitionConfig) => competitionConfig.plugin === plugin)?.table;
}

export function loadEntrantCompetition(
  plugin: CompetitionPlugin,
  config: Config | undefined,
  { manifest }: RulesOptions,
) {
  return plugin.load({
    dir: config?.dir,
    table: { ...findTable(config, plugin), ...(manifest && { manifest: resolve(manifest) }) },
  });
}

async function computeSettings(
  plugin: CompetitionPlugin,
  table: Record<string, unknown>,
  { dir: directory }: Config,
): Promise<unknown> {
  await using temporaryDirectory = await createTemporaryDirectory();
  return await plugin.settings(table, {
    dir: directory,
    blobs: new BlobStore(temporaryDirectory.path, { durable: false }),
    publicChain: false,
  });
}

export async function resolveRules(
  config: Config,
  plugin: CompetitionPlugin,
  options: RulesOptions,
): Promise<{ rulebook: Rulebook; stores: Map<string, StoreReader> }> {
  const stores = await openArenaStores(config, options);
  const store = stores.get(plugin.rules.name);
  const rulebook = await (config.network === "local" ? readLocalRulebook : readPublicRulebook)(config, plugin, store);
  if (rulebook) return { rulebook, stores };
  if (!options.store) return { rulebook: getArchitectureRulebook(plugin, options.architecture), stores: new Map() };
  throw new InputError(
    `${options.store} is not the store of ${plugin.rules.name} on this network's subnet ${config.netuid}`,
  );
}

async function readLocalRulebook(
  config: Config,
  plugin: CompetitionPlugin,
  store: StoreReader | undefined,
): Promise<Rulebook> {
  const competition = plugin.rules.name;
  const competitionConfig = config.competitions.find((candidate) => candidate.plugin === plugin);
  if (!competitionConfig)
    throw new InputError(`this arena does not run ${competition}: its tiltyard.toml has no [${competition}] table`);
  // Prefers the published settings, because computing them may require hashing a corpus.
  const publishedSettings = (await store?.manifest())?.rules.settings;
  return {
    ...competitionConfig.terms,
    competition,
    settings: publishedSettings ?? (await computeSettings(plugin, competitionConfig.table, config)),
  };
}

async function readPublicRulebook(
  config: Config,
  plugin: CompetitionPlugin,
  store: StoreReader | undefined,
): Promise<Rulebook | undefined> {
  const manifest = await store?.manifest();
  if (!manifest?.chain || !isSameChain(manifest.chain, config)) return undefined;
  // The manifest must not select the host that receives our token, but the arena would never find an upload to another
  // hub, so a mismatch is an error.
  const [arenaHubUrl, configuredHubUrl] = [manifest.hub, getHubUrl(config)].map((url) => url?.replace(/\/+$/, ""));
  if (arenaHubUrl && arenaHubUrl !== configuredHubUrl)
    throw new InputError(`this arena reads entries from ${arenaHubUrl}, but the configured hub is ${configuredHubUrl}`);
  return parseRulebook(manifest, plugin);
}

/** `architecture` has no default, because weights valid for one architecture are refused by an arena with another. */
function getArchitectureRulebook(plugin: CompetitionPlugin, architecture: string | undefined): Rulebook {
  const competition = plugin.rules.name;
  const architectures = Object.entries(plugin.architectures ?? {});
  const match = architectures.find(([name]) => name === architecture);
  // An arena that publishes no rules is Attune's, which decides by the margin alone.
  if (match)
    return { ...termsSchema.parse({ rule: "margin" }), competition, settings: plugin.rules.settings.parse(match[1]) };
  const architectureHint = architectures.length
    ? `, or pass its architecture with --architecture (${architectures.map(([name]) => name).join(" or ")})`
    : "";
  throw new InputError(
    `the entry must be checked against this arena's rules: pass its published records with --store${architectureHint}`,
  );
}
