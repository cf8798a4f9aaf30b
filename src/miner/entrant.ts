// Resolves the wallet, competition and hotkey that an entrant's flags imply.
import type { Config } from "../arena/config.ts";
import { openArenaChain } from "../arena/connections.ts";
import type { ArenaOptions } from "../arena/options.ts";
import { InputError } from "../base/faults.ts";
import type { Wallet } from "../chain/chain.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import { loadEntrantConfig, openArenaStores, openStoresAt, type RulesOptions } from "./arena-rules.ts";
import type { StatusRequest } from "./status.ts";

export function getEntrantWallet(options: ArenaOptions, { network, wallet }: Config): Wallet {
  // A local arena's config file names the validator's hotkey, never an entrant's.
  if (network === "local" ? options["wallet.hotkey"] : wallet.hotkey) return wallet;
  throw new InputError("no hotkey is specified; pass --wallet.hotkey");
}

/** Returns the name of the competition that defines `options.architecture`, or else of the arena's only store. */
export async function inferCompetitionName(options: RulesOptions, config: Config): Promise<string> {
  const plugin = COMPETITIONS.find(
    ({ architectures }) => options.architecture && architectures?.[options.architecture],
  );
  const names = plugin ? [plugin.rules.name] : [...(await openArenaStores(config, options)).keys()];
  if (names.length === 1) return names[0]!;
  throw new InputError("the competition is ambiguous; pass --competition");
}

/** `hotkey` is an address or a wallet's hotkey name. An address with `store` and no `network` needs no chain. */
export async function resolveStatusRequest(
  options: ArenaOptions & { hotkey?: string; store?: string },
): Promise<StatusRequest> {
  const { isAddress } = await import("../chain/address.ts");
  const address = options.hotkey && isAddress(options.hotkey) ? options.hotkey : undefined;
  if (address && options.store && !options.network)
    return { hotkey: address, commitment: undefined, stores: await openStoresAt(options.store) };

  const arenaOptions = { ...options, "wallet.hotkey": options.hotkey ?? options["wallet.hotkey"] };
  const config = await loadEntrantConfig(arenaOptions);
  if (options.hotkey && !address && /^5\w{40,}$/.test(options.hotkey))
    throw new InputError(`${options.hotkey} is not a valid address; check it for a typo`);
  await using chain = await openArenaChain(config);
  const hotkey = address ?? (await chain.loadSigner(getEntrantWallet(arenaOptions, config))).address;
  return { hotkey, commitment: await chain.getCommitment(hotkey), stores: await openArenaStores(config, options) };
}
