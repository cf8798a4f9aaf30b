import { EntryCache, openEntryHub } from "../../arena/entry-cache.ts";
import { EntrantFault, InputError } from "../../base/faults.ts";
import type { CompetitionPlugin } from "../../ladder/plugin.ts";
import type { VerificationContext } from "../checks/records.ts";

/** The values of `--hub` and `--entry`. */
export interface EntryOptions {
  hub?: string | undefined;
  entries?: string[] | undefined;
}

export async function openEntryCache(
  { store, manifest, signal }: VerificationContext,
  plugin: CompetitionPlugin,
  options: EntryOptions,
  scratch: string,
): Promise<EntryCache> {
  const competition = await plugin.load({});
  const localDirectories = new Map<string, string>();
  for (const directory of options.entries ?? []) {
    const digest = await competition.digest(directory).catch((error) => {
      throw error instanceof EntrantFault ? new InputError(`--entry ${directory}: ${error.message}`) : error;
    });
    localDirectories.set(digest, directory);
  }
  const hub = await openEntryHub(store.location, manifest!.hub, options.hub);
  return new EntryCache({ competition, hub, localDirectories, scratch, signal });
}
