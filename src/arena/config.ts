import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parse, TomlDate, TomlError } from "smol-toml";
import { z } from "zod";
import { InputError } from "../base/faults.ts";
import { parseInput } from "../base/schema.ts";
import { sum } from "../base/sum.ts";
import { readUserText } from "../base/text.ts";
import type { Wallet } from "../chain/chain.ts";
import type { ChainOptions } from "../chain/open.ts";
import { HUGGING_FACE_URL } from "../hub/open.ts";
import { isRepo } from "../hub/validation.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";
import { type Terms, termsSchema } from "../ladder/terms.ts";
import type { Manifest } from "../records/schemas.ts";

export const CONFIG_FILE = "tiltyard.toml";
const MAX_CONFIG_BYTES = 1 << 20;

const portSchema = z.int().min(0).max(65_535);
const createTableSchema = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).prefault({} as never);

// Built on demand: `init` imports this module but parses no config.
const createArenaSchema = () =>
  z.strictObject({
    network: z.string().default("local"),
    netuid: z.int().min(0).max(65_535).optional(),
    wallet: createTableSchema({
      name: z.string().optional(),
      hotkey: z.string().optional(),
      path: z.string().optional(),
    }),
    hub: createTableSchema({
      url: z.string().optional(),
      outage: z.enum(["wait", "drop"]).default("wait"),
      grace_seconds: z.number().min(0).optional(),
    }),
    validator: createTableSchema({
      poll_seconds: z.number().positive().max(3600).optional(),
      weights_blocks: z.int().min(1).optional(),
      max_faults: z.int().min(1).default(5),
      keep_entries: z.int().min(0).default(200),
      keep_gib: z.number().min(0).default(50),
      metrics_host: z.string().default("127.0.0.1"),
      metrics_port: portSchema.optional(),
    }),
    work: createTableSchema({
      threads: z.int().min(1).max(1024).optional(),
      admit_at_once: z.int().min(1).max(1024).default(1),
      database_url: z.string().optional(),
      in_flight: z.int().min(1).max(100_000).default(1024),
      heartbeat_seconds: z.int().min(10).max(3600).default(30),
      files_host: z.string().default("127.0.0.1"),
      files_port: portSchema.default(8471),
    }),
    sandbox: createTableSchema({ runtime: z.string().optional() }),
  });

const formatDateError = (literal: string) =>
  `${literal} is invalid; expected a date, time and UTC offset that exist, such as 2030-05-31T23:59:00+02:00`;

/** A TOML date-time or an ISO 8601 string. The UTC offset is required, so that the host's time zone has no effect. */
export const deadlineSchema = z
  .union([z.instanceof(TomlDate).transform((date) => date.toISOString()), z.string()])
  .pipe(z.iso.datetime({ offset: true, error: ({ input }) => formatDateError(String(input)) }))
  .transform((text) => new Date(text).toISOString())
  .nullable()
  .default(null);

const datasetSchema = z.string().refine(isRepo, "expected a Hugging Face dataset as OWNER/NAME").optional();

type ArenaTables = z.output<ReturnType<typeof createArenaSchema>>;

export interface OpenCompetition {
  plugin: CompetitionPlugin;
  terms: Terms;
  /** The values of the keys in `plugin.keys`. */
  table: Record<string, unknown>;
  /** The Hub dataset that mirrors the competition's store. */
  mirror?: string | undefined;
}

export type Config = ArenaTables & { dir: string; competitions: OpenCompetition[] };

/** Attune's chain flags, which take precedence over the config file. */
export interface ConfigOverrides {
  network?: string | undefined;
  netuid?: number | undefined;
  wallet?: Partial<Config["wallet"]>;
}

export async function readConfig(
  configPath: string,
  plugins: CompetitionPlugin[],
  overrides: ConfigOverrides = {},
): Promise<Config> {
  if (!existsSync(configPath)) {
    throw new InputError(
      `${configPath} does not exist: create an arena with \`tiltyard init DIR\`, or select one with --arena DIR`,
    );
  }
  const text = await readUserText(configPath, MAX_CONFIG_BYTES);
  try {
    // Each date parser accepts values that the other rejects: Date rolls 31 June over, and Temporal clamps second 60.
    parse(text, { useLegacyDate: false });
    return parseConfig(parse(text), configPath, plugins, overrides);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    throw new InputError(`${configPath}, line ${error.line}: ${formatSyntaxError(error, text)}`);
  }
}

function formatSyntaxError({ message, line, column }: TomlError, text: string): string {
  // The remaining lines of `message` quote the source around the error, which may contain a password.
  const [cause] = message.split("\n");
  const remainingText = text.split("\n")[line - 1]?.slice(column - 1) ?? "";
  const dateLiteral = /^(\d{4}-\d|\d\d:)[\d:.+TZ -]*/i.exec(remainingText)?.[0];
  if (dateLiteral) return formatDateError(dateLiteral.trim());
  const codePoint = remainingText.codePointAt(0) ?? 0;
  if (codePoint < 0x80) return cause!;
  // Reports the code point, since typographic quotes and no-break spaces resemble their ASCII counterparts.
  const name = `U+${codePoint.toString(16).toUpperCase().padStart(4, "0")}`;
  return `${cause}; column ${column} contains ${name}, but TOML requires an ASCII quote, space or letter`;
}

/** Parses a TOML document. A competition is open if `document` contains its table. */
export function parseConfig(
  document: unknown,
  configPath: string,
  plugins: CompetitionPlugin[],
  overrides: ConfigOverrides = {},
): Config {
  const tableSchemas = plugins.map((plugin) => [
    plugin.rules.name,
    termsSchema.extend({ ...plugin.keys, closes_at: deadlineSchema, mirror: datasetSchema }).optional(),
  ]);
  const parsed = parseInput(
    createArenaSchema().extend(Object.fromEntries(tableSchemas)),
    document,
    configPath,
  ) as Record<string, unknown>;
  const competitions = plugins.flatMap((plugin): OpenCompetition[] => {
    if (!parsed[plugin.rules.name]) return [];
    const { mirror, ...values } = parsed[plugin.rules.name] as { mirror?: string };
    const { pluginEntries = [], terms = [] } = Object.groupBy(Object.entries(values), ([key]) =>
      key in plugin.keys ? "pluginEntries" : "terms",
    );
    return [{ plugin, terms: Object.fromEntries(terms) as Terms, table: Object.fromEntries(pluginEntries), mirror }];
  });
  const totalShare = sum(competitions.map(({ terms }) => terms.share));
  if (totalShare > 1 + 1e-9)
    throw new InputError(
      `${configPath}: the competitions' share values sum to ${totalShare}, exceeding 1; reduce a share`,
    );
  const mirrors = competitions.flatMap(({ mirror }) => mirror?.toLowerCase() ?? []);
  if (new Set(mirrors).size < mirrors.length)
    throw new InputError(`${configPath}: two competitions have the same mirror; use a distinct dataset for each`);

  const arena = parsed as ArenaTables;
  const directory = resolve(dirname(configPath));
  const walletOverrides = Object.entries(overrides.wallet ?? {}).filter(([, value]) => value !== undefined);
  const walletPath = arena.wallet.path;
  if (walletPath && !walletPath.startsWith("~")) arena.wallet.path = resolve(directory, walletPath);
  return {
    ...arena,
    network: overrides.network ?? arena.network,
    netuid: overrides.netuid ?? arena.netuid,
    wallet: { ...arena.wallet, ...Object.fromEntries(walletOverrides) },
    sandbox: { runtime: arena.sandbox.runtime && resolve(directory, arena.sandbox.runtime) },
    dir: directory,
    competitions,
  };
}

/** Returns the timing settings, whose defaults depend on whether the chain and hub are local. */
export function getTimingConfig(config: Config) {
  const { network, hub, validator } = config;
  const isLocalHub = getHubUrl(config) === "local";
  // The database stores integer milliseconds.
  const toMilliseconds = (seconds: number) => Math.ceil(1000 * seconds);
  return {
    pollMs: toMilliseconds(validator.poll_seconds ?? (network === "local" ? 1 : 12)),
    graceMs: toMilliseconds(hub.outage === "drop" ? 0 : (hub.grace_seconds ?? (isLocalHub ? 0 : 900))),
    weightsBlocks: validator.weights_blocks ?? 360,
  };
}

export function getHubUrl({ hub, network }: Pick<Config, "hub" | "network">): string {
  return hub.url ?? (network === "local" ? "local" : getPublicHubUrl({ hub }));
}

/** Returns the URL of the Hub that hosts mirrors, even if the arena uses a local hub for entries. */
export function getPublicHubUrl({ hub }: Pick<Config, "hub">): string {
  return hub.url && hub.url !== "local" ? hub.url : process.env.HF_ENDPOINT || HUGGING_FACE_URL;
}

export function getChainOptions({ network, netuid, dir }: Config): ChainOptions {
  return { network, netuid, directory: dir };
}

/** Returns whether a manifest's `chain` is compatible with the config. A node URL matches any public network. */
export function isSameChain(chain: NonNullable<Manifest["chain"]>, { network, netuid }: Config): boolean {
  const names = [chain.network, network].map((name) => (name === "archive" ? "finney" : name));
  if (names.includes("local")) return names[0] === names[1];
  return chain.netuid === netuid && (names[0] === names[1] || names.some((name) => URL.canParse(name)));
}

/** On the local chain, `wallet.hotkey` defaults to "validator". */
export function getValidatorWallet({ network, wallet }: Config): Wallet {
  return network === "local" ? { hotkey: "validator", ...wallet } : wallet;
}

/** Returns the paths in an arena directory. Only `records` may be published. */
export function getArenaPaths(directory: string) {
  const stateDirectory = join(directory, "state");
  return {
    records: join(directory, "records"),
    state: stateDirectory,
    database: join(stateDirectory, "validator.db"),
    lock: join(stateDirectory, "validator.lock"),
    blobs: join(stateDirectory, "blobs"),
    scratch: join(stateDirectory, "scratch"),
    workerToken: join(stateDirectory, "worker-token"),
  };
}
