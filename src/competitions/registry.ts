import { readdirSync, statSync } from "node:fs";
import { extname } from "node:path";
import { EntrantFault, InputError } from "../base/faults.ts";
import type { Competition } from "../ladder/competition.ts";
import type { CompetitionPlugin, HostConfig } from "../ladder/plugin.ts";
import { babylmPlugin } from "./babylm/plugin.ts";
import { vectorPlugin } from "./vector/plugin.ts";

/** The built-in competitions. Register a new competition by adding its plugin here. */
export const COMPETITIONS: CompetitionPlugin[] = [babylmPlugin, vectorPlugin];

export function getCompetition(name: string): CompetitionPlugin {
  const plugin = COMPETITIONS.find(({ rules }) => rules.name === name);
  if (plugin) return plugin;
  throw new InputError(
    `unknown competition "${name}"; expected ${COMPETITIONS.map(({ rules }) => rules.name).join(" or ")}`,
  );
}

export function loadCompetition(name: string, host: HostConfig = {}): Promise<Competition> {
  return getCompetition(name).load(host);
}

/** Infers the competition from the file names in the entry's `directory`. */
export function detectCompetition(directory: string, plugins = COMPETITIONS): CompetitionPlugin {
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`${directory} is not a directory`);
  const fileNames = readdirSync(directory);
  const findPlugin = (isMatch: (expected: string, name: string) => boolean) =>
    plugins.find(({ entryFiles }) => entryFiles.some((expected) => fileNames.some((name) => isMatch(expected, name))));
  // A misnamed .safetensors file still identifies the competition, whose `screen` gives a more specific error.
  const plugin =
    findPlugin((expected, name) => expected === name) ??
    findPlugin((expected, name) => name.endsWith(".safetensors") && extname(expected) === extname(name));
  if (plugin) return plugin;
  const expectedFiles = plugins.map(({ rules, entryFiles }) => `${entryFiles.join(", ")} (${rules.name})`);
  throw new EntrantFault(`${directory} is not an entry: it contains none of ${expectedFiles.join(" or ")}`);
}
