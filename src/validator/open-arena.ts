import { type Logger, pino } from "pino";
import { type Config, getArenaPaths, getValidatorWallet } from "../arena/config.ts";
import { openArenaChain, openArenaHub } from "../arena/connections.ts";
import { createLocalExecutor } from "../arena/executors/local.ts";
import { getHostConfigs, getThreadCount } from "../arena/hosts.ts";
import type { OnProgress } from "../base/progress.ts";
import { BlobStore } from "../blobs/store.ts";
import { ensurePoolSecret } from "../duel/pool-secret.ts";
import type { HostConfig } from "../ladder/plugin.ts";
import type { Rulebook } from "../ladder/terms.ts";
import { openPool, registerPool } from "./pool/open.ts";
import { openValidator, type Validator } from "./validator.ts";

export interface OpenArenaOptions {
  signal: AbortSignal;
  onProgress: OnProgress;
  log?: Logger;
  /** Set only by the demo, whose built-in entries are trusted. */
  host?: Pick<HostConfig, "isolated">;
  /** Called with the arena locked, before anything is published. It throws to refuse the rules. */
  checkRulebook?(rulebook: Rulebook, blobs: BlobStore): Promise<void>;
}

/** Opens a validator with the chain, hub, competitions and executor that `config` specifies. */
export async function openArenaValidator(
  config: Config,
  { host, checkRulebook, log = pino({ enabled: false }), ...control }: OpenArenaOptions,
): Promise<Validator> {
  const paths = getArenaPaths(config.dir);
  const hosts = getHostConfigs(config, host);
  const blobs = new BlobStore(paths.blobs);
  await using resources = new AsyncDisposableStack();
  const chain = resources.use(await openArenaChain(config));

  async function createExecutors() {
    const competitions = [];
    const poolSecret = await ensurePoolSecret(paths.state);
    for (const { plugin, terms, table } of config.competitions) {
      const warn = (message: string) => log.warn({ competition: plugin.rules.name }, message);
      const settings = await plugin.settings(table, {
        dir: config.dir,
        blobs,
        publicChain: chain.kind === "public",
        poolSecret,
        warn,
      });
      const configuredRulebook = { ...terms, competition: plugin.rules.name, settings };
      const rulebook = await openPool({
        config,
        rules: plugin.rules,
        rulebook: configuredRulebook,
        poolSecret,
        signer,
        warn,
      });
      await checkRulebook?.(rulebook, blobs);
      competitions.push({ competition: await plugin.load(hosts[plugin.rules.name]!), rulebook });
    }
    const { database_url: databaseUrl } = config.work;
    const workers = databaseUrl
      ? await (await import("../arena/executors/remote.ts")).openRemoteExecutor(config, databaseUrl, blobs, log)
      : createLocalExecutor({ blobs: paths.blobs, scratch: paths.scratch, hosts }, getThreadCount(config));
    return { competitions, workers };
  }

  const [hub, signer] = [await openArenaHub(config), await chain.loadSigner(getValidatorWallet(config))];
  const validator = resources.use(
    await openValidator({ ...control, config, chain, hub, signer, blobs, log, createExecutors }),
  );
  for (const { rulebook } of validator.contexts) await registerPool(config, rulebook);
  const ownedResources = resources.move();
  return { ...validator, [Symbol.asyncDispose]: () => ownedResources.disposeAsync() };
}
