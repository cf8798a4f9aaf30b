import { existsSync, readdirSync } from "node:fs";
import { type Command, Option } from "commander";
import { resolveModuleUrl } from "../../../base/paths.ts";
import type { Scaffold } from "../../../ladder/plugin.ts";
import { addCommand, getCommandGroup } from "../../command.ts";

const COMPETITIONS_DIRECTORY = "../../../competitions";

const SCAFFOLDS = await importScaffolds();

export function addMinerNew(program: Command): void {
  const minerNew = getCommandGroup(program, "miner")
    .command("new")
    .description("Create a working entry from a template");
  for (const [name, scaffold] of SCAFFOLDS) {
    const command = addCommand<Record<string, unknown>>(minerNew, {
      usage: `${name} <dir>`,
      summary: scaffold.summary,
      example: scaffold.example,
      run: ({ args, options, onProgress }) => scaffold.writeEntry(args[0]!, options, onProgress),
    });
    for (const { flags, description, choices, defaultValue } of scaffold.options) {
      const option = new Option(flags, description).default(defaultValue);
      command.addOption(choices ? option.choices(choices) : option);
    }
  }
}

/**
 * Imports each `competitions/NAME/scaffold` module, by NAME. Reading `plugin.scaffold` from the registry would load zod
 * and every competition's rules, which takes longer than `--help` or `miner new` itself.
 */
async function importScaffolds(): Promise<[name: string, scaffold: Scaffold][]> {
  const modules = readdirSync(new URL(COMPETITIONS_DIRECTORY, import.meta.url))
    .sort()
    .map((name) => ({ name, url: resolveModuleUrl(`${COMPETITIONS_DIRECTORY}/${name}/scaffold`, import.meta.url) }))
    .filter(({ url }) => existsSync(url));
  return Promise.all(modules.map(async ({ name, url }) => [name, (await import(url.href)).scaffold]));
}
