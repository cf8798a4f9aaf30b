import { InputError } from "../base/faults.ts";
import type { Chain } from "./chain.ts";

/** The endpoints of btcli's network names. btcli's `local` is `ws://127.0.0.1:9944`; Tiltyard's uses no node. */
const ENDPOINTS = new Map([
  ["finney", "wss://entrypoint-finney.opentensor.ai:443"],
  ["test", "wss://test.finney.opentensor.ai:443"],
  ["archive", "wss://archive.chain.opentensor.ai:443"],
]);

export interface ChainOptions {
  /** `local`, `finney`, `test`, `archive`, or a node's `ws://` or `wss://` address. */
  network: string;
  netuid?: number | undefined;
  /** The arena's directory, which contains the local chain. */
  directory: string;
  /** True if the arena's state shows that its local chain was in use, so that a missing one is an outage. */
  mustExist?: boolean | undefined;
  timeoutMs?: number | undefined;
}

/** Connects lazily, so an outage surfaces in a call that can be retried. */
export async function openChain({ network, netuid, directory, mustExist, timeoutMs }: ChainOptions): Promise<Chain> {
  if (network === "local") return (await import("./local.ts")).openLocalChain({ directory, mustExist });
  const url = ENDPOINTS.get(network) ?? network;
  if (!/^wss?:\/\//.test(url) || !URL.canParse(url))
    throw new InputError(
      `the network must be local, ${[...ENDPOINTS.keys()].join(", ")}, or a ws:// or wss:// address`,
    );
  if (netuid === undefined) throw new InputError("a public chain requires a subnet number; pass --netuid");
  return (await import("./subtensor.ts")).openSubtensor({ url, netuid, timeoutMs });
}
