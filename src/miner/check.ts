import type { ArenaOptions } from "../arena/options.ts";
import { detectCompetition } from "../competitions/registry.ts";
import type { DataOptions, RunCheckResult } from "../ladder/plugin.ts";
import type { JobControl } from "../work/work.ts";
import { type RulesOptions, resolveCheckRules } from "./arena-rules.ts";
import { copyAndCheckEntry } from "./checked-entry.ts";

export interface CheckOptions extends ArenaOptions, RulesOptions, DataOptions {
  dir: string;
  /** Overrides the arena's `sandbox.runtime`. */
  runtime?: string;
  sandbox: boolean;
  /** False skips the plugin's `runCheck`. */
  replay: boolean;
}

export interface CheckResult {
  competition: string;
  digest: string;
  /** Files that a submission would omit. */
  excludedPaths: string[];
  runResult: RunCheckResult | undefined;
  /** The detail of the step of `runResult` that failed. */
  refusalReason: string | undefined;
}

/** Runs the static checks, which throw an EntrantFault on failure, and then the plugin's `runCheck`. */
export async function checkEntry(options: CheckOptions, { signal, onProgress }: JobControl): Promise<CheckResult> {
  const plugin = detectCompetition(options.dir);
  const { competition, settings, runtime } = await resolveCheckRules(plugin, options);
  await using entry = await copyAndCheckEntry(options.dir, competition, settings, signal);
  const runResult = options.replay
    ? await plugin.runCheck?.({
        dir: entry.directory,
        settings,
        corpus: options.corpus,
        trainSeconds: options.trainSeconds,
        runtime: options.runtime ?? runtime,
        isolated: options.sandbox,
        signal,
        onProgress,
      })
    : undefined;
  return {
    competition: plugin.rules.name,
    digest: entry.digest,
    excludedPaths: entry.excludedPaths,
    runResult,
    refusalReason: runResult?.steps.find(({ passed }) => !passed)?.detail,
  };
}
