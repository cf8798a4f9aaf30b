import { resolve } from "node:path";
import { EntryCache, EntryMismatchError, type EntrySources, openEntryHub } from "../../arena/entry-cache.ts";
import { openStandaloneExecutor } from "../../arena/executors/standalone.ts";
import { getHostConfigs, getThreadCount } from "../../arena/hosts.ts";
import { hasConfigFile, loadArenaConfig } from "../../arena/options.ts";
import type { Blobs } from "../../base/blobs.ts";
import { EntrantFault, HarnessFault, InputError } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { detectCompetition } from "../../competitions/registry.ts";
import type { Competition } from "../../ladder/competition.ts";
import type { CompetitionPlugin, DataOptions, HostConfig } from "../../ladder/plugin.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import type { EventSide } from "../../records/schemas.ts";
import type { JobControl } from "../../work/work.ts";
import { readPublishedRules } from "../arena-rules.ts";
import { copyAndCheckEntry } from "../checked-entry.ts";
import { fetchCurrentKing, playSparringDuels, type Sparring } from "./duels.ts";

export interface SparRequest extends DataOptions {
  dir: string;
  store?: string;
  arena: string;
  duels: number;
  hub?: string;
  /** A local copy of the king, used instead of the hub. */
  king?: string;
  runtime?: string;
}

export interface SparResult {
  rulebook: Rulebook;
  /** Undefined if the store has no king, in which case nothing is played. */
  outcome?: { king: EventSide; sparring: Sparring; notes: string[] };
}

/** Plays an entry against a store's king. Reads `control.signal` only after `setUp`, which may re-execute. */
export async function runSparSession(options: SparRequest, control: JobControl): Promise<SparResult> {
  const { onProgress } = control;
  const plugin = detectCompetition(options.dir);
  const {
    store,
    manifest,
    rulebook: publishedRulebook,
  } = await readPublishedRules(options.store ?? options.arena, plugin);
  const king = await fetchCurrentKing(store);
  if (!king) return { rulebook: publishedRulebook };
  const adapter = await plugin.loadSparringAdapter?.();
  adapter?.validateOptions(options);
  const hub = options.king ? undefined : await openEntryHub(store.location, manifest.hub, options.hub);
  if (!hub && !options.king)
    throw new InputError(
      `the king, ${king.repo}, is on the hub "${manifest.hub}": pass --hub, or a local copy with --king`,
    );
  const { host, threads } = await loadHostOptions(plugin, options);
  await plugin.setUp(host, onProgress);

  const { signal } = control;
  const notes: string[] = [];
  let estimatedSettings = publishedRulebook.settings;
  async function createRulebook(blobs: Blobs): Promise<Rulebook> {
    if (!adapter) return publishedRulebook;
    const substitute = await adapter.createSettings(publishedRulebook.settings, options, blobs);
    notes.push(...substitute.notes);
    estimatedSettings = substitute.estimatedSettings ?? estimatedSettings;
    return { ...publishedRulebook, settings: substitute.settings };
  }
  await using executor = await openStandaloneExecutor(plugin, { host, threads, rules: createRulebook });
  const { competition } = executor;
  await using entry = await copyAndCheckEntry(options.dir, competition, publishedRulebook.settings, signal);
  onProgress({ stage: "fetching the king", message: king.repo });
  await using kingFiles = options.king
    ? await checkKingCopy(king, options.king, competition, publishedRulebook)
    : await fetchKing(king, { competition, hub, signal }, publishedRulebook);
  const sparring = await playSparringDuels({
    ...executor,
    publishedRulebook: { ...publishedRulebook, settings: estimatedSettings },
    king: { directory: kingFiles.directory, committedDigest: king.weights_sha256 },
    directory: entry.directory,
    duelCount: options.duels,
    signal,
    onProgress,
  });
  return { rulebook: publishedRulebook, outcome: { king, sparring, notes } };
}

/** Reads the simulator and runtime paths from a local `tiltyard.toml`, if there is one. Ignores its rules. */
async function loadHostOptions(
  plugin: CompetitionPlugin,
  options: SparRequest,
): Promise<{ host: HostConfig; threads: number | undefined }> {
  const config = hasConfigFile(options) ? await loadArenaConfig(options) : undefined;
  const runtime = options.runtime && { runtime: resolve(options.runtime) };
  return {
    host: { ...(config && getHostConfigs(config)[plugin.rules.name]), ...runtime },
    threads: config && getThreadCount(config),
  };
}

async function checkKingCopy(king: EventSide, directory: string, competition: Competition, { settings }: Rulebook) {
  await using cleanup = new AsyncDisposableStack();
  const copy = await copyAndCheckEntry(directory, competition, settings).catch((error) => {
    throw error instanceof EntrantFault ? new InputError(`${directory} is not the king: ${error.message}`) : error;
  });
  cleanup.use(copy);
  if (copy.digest !== king.weights_sha256)
    throw new InputError(`${directory} is not the king: its digest is ${copy.digest}, expected ${king.weights_sha256}`);
  cleanup.move();
  return copy;
}

async function fetchKing(
  king: EventSide,
  sources: Omit<EntrySources, "localDirectories" | "scratch">,
  { settings }: Rulebook,
) {
  await using cleanup = new AsyncDisposableStack();
  const temporaryDirectory = cleanup.use(await createTemporaryDirectory());
  const entryCache = new EntryCache({ ...sources, localDirectories: new Map(), scratch: temporaryDirectory.path });
  const lookup = await entryCache.find(king, settings).catch((error) => {
    throw error instanceof EntryMismatchError
      ? new HarnessFault(`the hub's files are not the king's: ${error.message}`)
      : error;
  });
  if ("absent" in lookup) throw new HarnessFault(`the king, ${king.repo}, cannot be fetched: ${lookup.absent}`);
  cleanup.move();
  return { ...temporaryDirectory, directory: lookup.dir };
}
