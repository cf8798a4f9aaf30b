import { parseInput } from "../base/schema.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import type { InitOptions, InitTable } from "../ladder/plugin.ts";
import { deadlineSchema } from "./config.ts";
import { initArena } from "./init.ts";

export interface CreateArenaOptions extends InitOptions {
  submissions?: number | undefined;
  closesAt?: string | undefined;
}

/** Creates an arena with a table for each competition whose `createInitTable` returns one for `options`. */
export async function createArena(directory: string, { submissions, closesAt, ...options }: CreateArenaOptions) {
  if (closesAt !== undefined) parseInput(deadlineSchema, closesAt, "--closes-at");
  const terms = { ...(submissions && { submissions_per_hotkey: submissions }), closes_at: closesAt };
  const results: (InitTable & { name: string })[] = [];
  for (const plugin of COMPETITIONS) {
    const result = await plugin.createInitTable?.(options);
    if (result) results.push({ name: plugin.rules.name, ...result });
  }
  const tables = Object.fromEntries(results.map(({ name, table }) => [name, { ...terms, ...table }]));
  return {
    configPath: await initArena(directory, tables),
    competitions: Object.keys(tables),
    warnings: results.flatMap(({ warnings = [] }) => warnings),
    overlaps: results.flatMap(({ overlaps = [] }) => overlaps),
  };
}
