import { readConfig } from "../arena/config.ts";
import { initArena } from "../arena/init.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import type { OnProgress } from "../base/progress.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import type { CompetitionPlugin, DataOptions } from "../ladder/plugin.ts";
import { openDestination } from "../miner/destination.ts";
import { submitEntry } from "../miner/submit.ts";
import { openArenaValidator } from "../validator/open-arena.ts";
import { runValidator } from "../validator/run.ts";
import { readSeasonStatus, type SeasonStatus } from "../validator/season-status.ts";

export interface DemoOptions {
  arenaDirectory: string;
  /** The plugins that `setUpDemo` returned. */
  plugins: CompetitionPlugin[];
  data: DataOptions;
  isolated: boolean;
  signal: AbortSignal;
  onProgress: OnProgress;
}

/** Creates an arena, submits each plugin's demo entries, and runs the validator until the queues are empty. */
export async function playDemo(options: DemoOptions): Promise<SeasonStatus> {
  const { arenaDirectory, plugins, data, isolated, signal, onProgress } = options;
  const tables: Record<string, object> = {};
  for (const { rules, demo } of plugins) tables[rules.name] = await demo!.createTable(arenaDirectory, data);
  const config = await readConfig(await initArena(arenaDirectory, tables), COMPETITIONS);
  const failureController = new AbortController();
  await using validator = await openArenaValidator(config, {
    signal: AbortSignal.any([signal, failureController.signal]),
    onProgress,
    host: { isolated },
  });

  for (const plugin of plugins) {
    for (const [repo, scaffoldOptions] of Object.entries(plugin.demo!.entries)) {
      onProgress({ stage: `submitting ${repo}` });
      await using entry = await createTemporaryDirectory();
      await plugin.scaffold!.writeEntry(entry.path, scaffoldOptions);
      await using destination = await openDestination(config, plugin);
      await submitEntry({ ...destination, dir: entry.path, repo, wallet: { hotkey: repo.split("/")[0] }, signal });
    }
  }
  await runValidator(validator, { once: true, weights: true, onFatalError: (error) => failureController.abort(error) });
  return await readSeasonStatus(config, validator.chain);
}
