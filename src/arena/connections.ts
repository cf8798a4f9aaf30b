import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { hasErrorCode } from "../base/faults.ts";
import type { Chain } from "../chain/chain.ts";
import { openChain } from "../chain/open.ts";
import type { Hub } from "../hub/hub.ts";
import { openHub } from "../hub/open.ts";
import { findHubToken } from "../hub/token.ts";
import { ignoreCorruptRecord, readStore } from "../records/reader.ts";
import { type Config, getArenaPaths, getChainOptions, getHubUrl } from "./config.ts";

export async function openArenaChain(config: Config): Promise<Chain> {
  const mustExist = config.network === "local" && (await findLocalServicesInUse(config)).chain;
  return openChain({ ...getChainOptions(config), mustExist });
}

export async function openArenaHub(config: Config): Promise<Hub> {
  const url = getHubUrl(config);
  const mustExist = url === "local" && (await findLocalServicesInUse(config)).hub;
  return openHub({ url, directory: config.dir, mustExist, token: findHubToken(url) });
}

/** Reads the published records, since an arena of format version 1 may lack the services' marker files. */
async function findLocalServicesInUse({ dir }: Config): Promise<{ chain: boolean; hub: boolean }> {
  const { records } = getArenaPaths(dir);
  const storeNames = await readdir(records).catch((error) => {
    if (!hasErrorCode(error, "ENOENT", "ENOTDIR")) throw error;
    return [];
  });
  const isInUse = { chain: false, hub: false };
  for (const storeName of storeNames) {
    const store = readStore(join(records, storeName));
    const manifest = await store.manifest().catch(ignoreCorruptRecord);
    isInUse.chain ||= manifest?.chain?.network === "local";
    isInUse.hub ||= manifest?.hub === "local" && Boolean((await store.head().catch(ignoreCorruptRecord))?.seq);
  }
  return isInUse;
}
