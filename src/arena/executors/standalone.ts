import { join } from "node:path";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { BlobStore } from "../../blobs/store.ts";
import type { ExecutionContext } from "../../duel/jobs.ts";
import type { CompetitionPlugin, HostConfig } from "../../ladder/plugin.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import { createLocalExecutor } from "./local.ts";

export interface StandaloneExecutor extends ExecutionContext, AsyncDisposable {
  blobs: BlobStore;
}

/** Runs jobs outside an arena, on local threads, with a temporary blob store that disposal removes. */
export async function openStandaloneExecutor(
  plugin: CompetitionPlugin,
  {
    host,
    threads,
    rules,
  }: { host: HostConfig; threads?: number | undefined; rules(blobs: BlobStore): Promise<Rulebook> },
): Promise<StandaloneExecutor> {
  await using resources = new AsyncDisposableStack();
  const { path } = resources.use(await createTemporaryDirectory());
  const blobs = new BlobStore(join(path, "blobs"), { durable: false });
  const rulebook = await rules(blobs);
  const competition = await plugin.load(host);
  const options = {
    blobs: blobs.root,
    durable: false,
    scratch: join(path, "scratch"),
    hosts: { [plugin.rules.name]: host },
  };
  const workers = resources.use(createLocalExecutor(options, threads));
  const ownedResources = resources.move();
  return { competition, rulebook, workers, blobs, [Symbol.asyncDispose]: () => ownedResources.disposeAsync() };
}
