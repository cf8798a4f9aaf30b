import { existsSync } from "node:fs";
import { join } from "node:path";
import { COMPETITIONS } from "../competitions/registry.ts";
import { CONFIG_FILE, type Config, type ConfigOverrides, readConfig } from "./config.ts";

/** Selects an arena's config file and overrides its chain settings. The keys are the command-line flags. */
export interface ArenaOptions {
  arena?: string | undefined;
  config?: string | undefined;
  network?: string | undefined;
  netuid?: number | undefined;
  "wallet.name"?: string | undefined;
  "wallet.hotkey"?: string | undefined;
  "wallet.path"?: string | undefined;
}

export function getConfigPath(options: ArenaOptions): string {
  return options.config ?? join(options.arena ?? ".", CONFIG_FILE);
}

export function hasConfigFile(options: ArenaOptions): boolean {
  return existsSync(getConfigPath(options));
}

export function getConfigOverrides(options: ArenaOptions): ConfigOverrides {
  const wallet = { name: options["wallet.name"], hotkey: options["wallet.hotkey"], path: options["wallet.path"] };
  return { network: options.network, netuid: options.netuid, wallet };
}

export function loadArenaConfig(options: ArenaOptions): Promise<Config> {
  return readConfig(getConfigPath(options), COMPETITIONS, getConfigOverrides(options));
}
