import { randomBytes } from "node:crypto";
import { type Config, getArenaPaths, parseConfig } from "../arena/config.ts";
import { getHostConfigs, getThreadCount } from "../arena/hosts.ts";
import { loadArenaConfig } from "../arena/options.ts";
import { EntrantFault, InputError } from "../base/faults.ts";
import { requireEmptyDirectory } from "../base/files/directories.ts";
import { COMPETITIONS, detectCompetition } from "../competitions/registry.ts";
import { ensurePoolSecret } from "../duel/pool-secret.ts";
import type { SeedBlock } from "../ladder/draws.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";
import type { Side } from "../ladder/units.ts";
import type { LadderEvent } from "../records/schemas.ts";
import type { JobControl } from "../work/work.ts";

export interface DuelEntriesOptions {
  directories: Record<Side, string>;
  outputDirectory: string;
  entropy: SeedBlock | null;
  clips: boolean;
  /** The arena whose rules apply. */
  arena: string | undefined;
  /** The competition's config table, used if `arena` is undefined. */
  table: Record<string, unknown>;
}

/** Plays two entries and writes a one-event store. Reads `control.signal` only after `setUp`, which may re-execute. */
export async function duelEntries(options: DuelEntriesOptions, control: JobControl): Promise<LadderEvent> {
  const { directories, outputDirectory, entropy, clips } = options;
  const { onProgress } = control;
  const plugin = detectSharedCompetition(directories);
  const competition = plugin.rules.name;
  const config = await loadDuelConfig(plugin, options);
  const competitionConfig = config.competitions.find(({ plugin: candidate }) => candidate === plugin);
  if (!competitionConfig) throw new InputError(`the arena ${options.arena} does not run ${competition}`);
  await requireEmptyDirectory(outputDirectory);
  const host = getHostConfigs(config)[competition]!;
  await plugin.setUp({ ...host, clips }, onProgress);

  const { signal } = control;
  const { openStandaloneExecutor } = await import("../arena/executors/standalone.ts");
  const { copyAndCheckEntry } = await import("./checked-entry.ts");
  const { createEd25519Signer } = await import("../chain/signature.ts");
  const { runStandaloneDuel } = await import("../duel/standalone.ts");
  await using executor = await openStandaloneExecutor(plugin, {
    host,
    threads: getThreadCount(config),
    rules: async (blobs) => ({
      ...competitionConfig.terms,
      competition,
      settings: await plugin.settings(competitionConfig.table, {
        dir: config.dir,
        blobs,
        publicChain: false,
        // Without the arena's secret, a private pool would be dealt differently on each run.
        poolSecret: "documents" in plugin.keys ? await ensurePoolSecret(getArenaPaths(config.dir).state) : undefined,
      }),
    }),
  });
  const checkSide = (side: Side) =>
    copyAndCheckEntry(directories[side], executor.competition, executor.rulebook.settings, signal).catch((error) => {
      throw error instanceof EntrantFault
        ? new EntrantFault(`${directories[side]} is refused: ${error.message}`)
        : error;
    });
  await using king = await checkSide("king");
  await using challenger = await checkSide("challenger");
  return await runStandaloneDuel({
    ...executor,
    directories: { king: king.directory, challenger: challenger.directory },
    entropy,
    clips,
    outputDirectory,
    // An ephemeral key: the signature binds the store's files together but identifies no validator.
    signer: createEd25519Signer(randomBytes(32)),
    signal,
    onProgress,
  });
}

function detectSharedCompetition({ king, challenger }: Record<Side, string>): CompetitionPlugin {
  const [kingPlugin, challengerPlugin] = [detectCompetition(king), detectCompetition(challenger)];
  if (kingPlugin === challengerPlugin) return kingPlugin;
  throw new InputError(
    `${king} is a ${kingPlugin.rules.name} entry and ${challenger} is a ${challengerPlugin.rules.name} entry`,
  );
}

async function loadDuelConfig(plugin: CompetitionPlugin, { arena, table }: DuelEntriesOptions): Promise<Config> {
  if (arena) return loadArenaConfig({ arena });
  const { name } = plugin.rules;
  if (!plugin.isSelfContained) throw new InputError(`a ${name} duel requires an arena's data: pass --arena DIR`);
  return parseConfig({ [name]: table }, "the options", COMPETITIONS);
}
