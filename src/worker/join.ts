// The worker side of the distributed job queue (`work.database_url`).

import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import { CONFIG_FILE, type Config, getArenaPaths, parseConfig, readConfig } from "../arena/config.ts";
import { getCompatibilityTags, type Handshake } from "../arena/executors/handshake.ts";
import { getHostConfigs, getThreadCount } from "../arena/hosts.ts";
import { blameOf, getErrorMessage, InputError } from "../base/faults.ts";
import { requireEmptyDirectory } from "../base/files/directories.ts";
import { acquireFileLock } from "../base/files/lock.ts";
import { getCacheDirectory, resolveModuleUrl } from "../base/paths.ts";
import type { OnProgress } from "../base/progress.ts";
import { retryWithBackoff } from "../base/retry.ts";
import { BlobClient, ValidatorUnreachableError } from "../blobs/client.ts";
import { checkToken, readToken } from "../blobs/transport.ts";
import { COMPETITIONS } from "../competitions/registry.ts";
import type { HostConfig } from "../ladder/plugin.ts";
import { openMachine } from "../work/machine.ts";
import type { Log } from "../work/queue.ts";
import { runWorker } from "../work/worker.ts";

export interface WorkerOptions {
  validator?: string;
  databaseUrl?: string;
  tokenFile?: string;
  arena?: string;
  config?: string;
  threads?: number;
  dir?: string;
  cacheGib: number;
}

interface WorkerControl {
  signal: AbortSignal;
  onProgress: OnProgress;
  log: Log;
}

/** Runs a validator's jobs until `signal` aborts. Precedence: flags, environment variables, config file. */
export async function joinArena(flags: WorkerOptions, control: WorkerControl): ReturnType<typeof runWorker> {
  const { signal, onProgress, log } = control;
  const configPath = flags.config ?? join(flags.arena ?? ".", CONFIG_FILE);
  const hasConfigFile = flags.config !== undefined || flags.arena !== undefined || existsSync(configPath);
  const config = hasConfigFile ? await readConfig(configPath, COMPETITIONS) : parseConfig({}, configPath, COMPETITIONS);
  const databaseUrl = flags.databaseUrl ?? (process.env.TILTYARD_DATABASE_URL || config.work.database_url);
  if (!databaseUrl)
    throw new InputError(
      "no database URL is configured; set --database-url, TILTYARD_DATABASE_URL or work.database_url",
    );
  const endpoint = { address: flags.validator ?? getLocalAddress(config), token: await resolveToken(flags, config) };

  using client = new BlobClient(endpoint);
  const onOutage = (error: Error) => onProgress({ stage: "waiting", message: error.message });
  const handshake = (await retryWithBackoff(ValidatorUnreachableError, () => client.fetchHandshake(signal), {
    signal,
    onOutage,
  })) as Handshake;
  const { hosts, offers } = await setUpCompetitions(handshake, config, control);

  const directory = resolve(flags.dir ?? join(getCacheDirectory(), "worker"));
  using _lock = await lockWorkerDirectory(directory);
  await using machine = await openMachine({
    directory,
    endpoint,
    source: { url: resolveModuleUrl("../arena/job-handler", import.meta.url).href, options: hosts },
    threadCount: flags.threads ?? getThreadCount(config),
    maxCacheBytes: flags.cacheGib * 2 ** 30,
    log,
  });
  // The suffix is random because containers can have identical host names and process ids.
  const name = `${hostname()}-${randomBytes(3).toString("hex")}`;
  return await runWorker({ databaseUrl, schema: handshake.schema, name, offers, machine, signal, log });
}

/** Returns the validator's address for a worker on the same machine. */
function getLocalAddress({ work: { files_host: host, files_port: port } }: Config): string {
  const connectHost = ["0.0.0.0", "::"].includes(host) ? "localhost" : host;
  return `${connectHost.includes(":") ? `[${connectHost}]` : connectHost}:${port}`;
}

async function resolveToken({ tokenFile }: WorkerOptions, config: Config): Promise<string> {
  if (tokenFile) return readToken(tokenFile);
  const { TILTYARD_WORKER_TOKEN: tokenFromEnv } = process.env;
  if (tokenFromEnv) return checkToken(tokenFromEnv, "TILTYARD_WORKER_TOKEN");
  const { workerToken } = getArenaPaths(config.dir);
  if (existsSync(workerToken)) return readToken(workerToken);
  throw new InputError(
    "no worker token is configured; set --token-file or TILTYARD_WORKER_TOKEN; the validator writes it to state/worker-token in its arena when it starts",
  );
}

/** Sets up the validator's open competitions. One whose setup fails is skipped, so other workers claim its jobs. */
async function setUpCompetitions({ competitions }: Handshake, config: Config, { onProgress, log }: WorkerControl) {
  const configuredHosts = getHostConfigs(config);
  const hosts: Record<string, HostConfig> = {};
  const offers = new Set<string>();
  for (const plugin of COMPETITIONS.filter(({ rules }) => competitions.includes(rules.name))) {
    const competition = plugin.rules.name;
    const host = configuredHosts[competition] ?? { runtime: config.sandbox.runtime };
    try {
      await plugin.setUp({ ...host, clips: true }, onProgress);
      for (const offer of await (await plugin.load(host)).offers()) offers.add(offer);
      hosts[competition] = host;
    } catch (error) {
      if (blameOf(error) === "bug") throw error;
      log.warn({ competition, reason: getErrorMessage(error) }, "competition setup failed; skipping its jobs");
    }
  }
  if (Object.keys(hosts).length === 0) throw new InputError(`this machine cannot run ${competitions.join(" or ")}`);
  return { hosts, offers: [...offers, ...getCompatibilityTags(config)] };
}

async function lockWorkerDirectory(directory: string): Promise<Disposable> {
  const lockPath = join(directory, "worker.lock");
  // The worker deletes files in `directory`, so it must be empty or already a worker directory.
  if (!existsSync(lockPath)) await requireEmptyDirectory(directory);
  await mkdir(directory, { recursive: true, mode: 0o700 });
  return acquireFileLock(
    lockPath,
    `another worker is using ${directory}; run one worker per machine, or pass a distinct --dir to each`,
  );
}
