import type { Command } from "commander";
import { createIntegerParser } from "./parsers.ts";

export const STORE_HELP = "the arena's published records: a directory or a URL";

/** Adds `--arena`, and the chain flags that btcli and Attune use. */
export function withArenaOptions(command: Command): Command {
  return command
    .option("--arena <dir>", "the arena directory", ".")
    .option("--config <file>", "a config file other than the arena's tiltyard.toml; its directory is the arena")
    .option("--network <name>", "local, finney, test, archive, or a node's ws:// or wss:// URL")
    .option("--netuid <number>", "the subnet id", createIntegerParser(0, 65_535))
    .option("--wallet.name <name>", "the btcli wallet")
    .option("--wallet.hotkey <name>", "the hotkey in that wallet")
    .option("--wallet.path <dir>", "the directory that contains the wallets");
}
