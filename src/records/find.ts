import { join } from "node:path";
import { COMPETITIONS_PATH, getIndexPath, HEAD_PATH, MANIFEST_PATH } from "./layout.ts";
import { isUrl, readStore } from "./reader.ts";
import { competitionsSchema } from "./schemas.ts";

/** Finds the stores at `location`: the path or URL of a store, a `records` directory, an arena or a dashboard. */
export async function findStores(location: string): Promise<string[]> {
  for (const candidate of [location, joinLocation(location, "records")]) {
    for (const path of [MANIFEST_PATH, HEAD_PATH, getIndexPath(0)])
      if (await hasJsonFile(candidate, path)) return [candidate];
    if (!(await hasJsonFile(candidate, COMPETITIONS_PATH))) continue;
    const competitionList = await readStore(candidate).json(COMPETITIONS_PATH, competitionsSchema);
    return competitionList?.competitions.map((name) => joinLocation(candidate, name)) ?? [];
  }
  return [];
}

/** Maps each competition under `records` to its store's location. Omits a store that has no manifest yet. */
export async function findStoresByCompetition(records: string): Promise<Map<string, string>> {
  const stores = new Map<string, string>();
  for (const location of await findStores(records)) {
    const manifest = await readStore(location).manifest();
    if (manifest) stores.set(manifest.competition, location);
  }
  return stores;
}

/** Checks the first byte, since some static hosts return `index.html` for every unknown path. */
async function hasJsonFile(location: string, path: string): Promise<boolean> {
  return (await readStore(location).bytes(path))?.toString("latin1", 0, 1) === "{";
}

function joinLocation(location: string, name: string): string {
  return isUrl(location) ? `${location.replace(/\/+$/, "")}/${name}` : join(location, name);
}
