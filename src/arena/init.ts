import { mkdir, writeFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { stringify } from "smol-toml";
import { hasErrorCode, InputError } from "../base/faults.ts";
import { termsSchema } from "../ladder/terms.ts";
import { CONFIG_FILE } from "./config.ts";
import { findArenaRelativePath } from "./relative-path.ts";

const CONFIG_HEADER = `# A Tiltyard arena. A competition is open if it has a table here.
# docs/configuration.md lists every key.

# "local" needs no wallet: the chain and the hub are directories beside this file.
network = "local"
`;

/** Writes a new config file and returns its path. Each table lists the common terms, then the competition's keys. */
export async function initArena(directory: string, competitions: Record<string, object>): Promise<string> {
  const { margin, rule, share, submissions_per_hotkey } = termsSchema.parse({});
  const tables = Object.entries(competitions).map(([name, overrides]) =>
    stringify({ [name]: { margin, rule, share, submissions_per_hotkey, ...relativizePaths(directory, overrides) } }),
  );
  const configPath = join(directory, CONFIG_FILE);
  try {
    await mkdir(directory, { recursive: true });
  } catch (error) {
    throw hasErrorCode(error, "EEXIST", "ENOTDIR") ? new InputError(`${directory} is not a directory`) : error;
  }
  try {
    await writeFile(configPath, [CONFIG_HEADER, ...tables].join("\n"), { flag: "wx" });
  } catch (error) {
    throw hasErrorCode(error, "EEXIST")
      ? new InputError(`${configPath} already exists; edit it, or pass another directory`)
      : error;
  }
  return configPath;
}

/** Makes each absolute path inside the arena relative, so that the arena can be moved. */
function relativizePaths(directory: string, table: object): object {
  return Object.fromEntries(
    Object.entries(table).map(([key, value]) => [
      key,
      typeof value === "string" && isAbsolute(value) ? (findArenaRelativePath(directory, value) ?? value) : value,
    ]),
  );
}
