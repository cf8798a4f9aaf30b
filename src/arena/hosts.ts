import type { OnProgress } from "../base/progress.ts";
import type { HostConfig } from "../ladder/plugin.ts";
import type { Config } from "./config.ts";

/** Returns this machine's `HostConfig` for each open competition, by name. */
export function getHostConfigs(
  { competitions, dir, sandbox }: Config,
  overrides?: HostConfig,
): Record<string, HostConfig> {
  return Object.fromEntries(
    competitions.map(({ plugin, table }) => [
      plugin.rules.name,
      { table, dir, runtime: sandbox.runtime, ...overrides },
    ]),
  );
}

/** Returns the number of job threads, or undefined for one per core. */
export function getThreadCount({ work, competitions }: Config): number | undefined {
  return (
    work.threads ??
    competitions.map(({ plugin, table }) => plugin.threads?.(table)).find((count) => count !== undefined)
  );
}

/** Installs the jobs' dependencies. It may re-execute the process, so call it before other work and heavy imports. */
export async function setUpArena(config: Config, onProgress: OnProgress, overrides?: HostConfig): Promise<void> {
  // With `work.database_url`, jobs run only on remote workers.
  if (config.work.database_url) return;
  const hosts = getHostConfigs(config, overrides);
  for (const { plugin } of config.competitions) await plugin.setUp(hosts[plugin.rules.name]!, onProgress);
}
