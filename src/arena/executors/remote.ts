// The validator side of the distributed job queue (`work.database_url`).

import { realpathSync } from "node:fs";
import { computeSha256 } from "../../base/hash.ts";
import { serveBlobs } from "../../blobs/server.ts";
import type { BlobStore } from "../../blobs/store.ts";
import { ensureToken } from "../../blobs/transport.ts";
import type { Log } from "../../work/queue.ts";
import { openRemoteWorkers } from "../../work/remote.ts";
import type { Workers } from "../../work/work.ts";
import { type Config, getArenaPaths } from "../config.ts";
import { getCompatibilityTags, type Handshake } from "./handshake.ts";

/** Sends jobs through the database, and serves their blobs. */
export async function openRemoteExecutor(
  config: Config,
  databaseUrl: string,
  blobs: BlobStore,
  log: Log,
): Promise<Workers> {
  const { work, dir, competitions } = config;
  const tokenFile = getArenaPaths(dir).workerToken;
  const token = await ensureToken(tokenFile);
  // Hashing the path isolates arenas that share a database, even if one is a copy with the same `token`.
  const schema = `tiltyard_${computeSha256(`schema ${token} ${realpathSync(dir)}`).slice(0, 16)}`;
  const handshake: Handshake = { schema, competitions: competitions.map(({ plugin }) => plugin.rules.name) };

  await using resources = new AsyncDisposableStack();
  const workers = resources.use(
    await openRemoteWorkers({
      databaseUrl,
      schema,
      slots: work.in_flight,
      heartbeatSeconds: work.heartbeat_seconds,
      hasBlob: (digest) => blobs.has(digest),
      log,
    }),
  );
  const onError = (err: unknown) => log.warn({ err }, "blob transfer to or from a worker failed");
  const { address } = resources.use(
    await serveBlobs({
      store: blobs,
      token,
      host: work.files_host,
      port: work.files_port,
      handshake,
      onError,
    }),
  );
  log.info({ address, tokenFile, schema }, "waiting for workers");
  const ownedResources = resources.move();
  return {
    slots: workers.slots,
    run: ({ needs, ...job }, control) =>
      workers.run({ ...job, needs: [...needs, ...getCompatibilityTags(config, needs.includes("sandbox"))] }, control),
    deleteFinishedJobs: () => workers.deleteFinishedJobs!(),
    [Symbol.asyncDispose]: () => ownedResources.disposeAsync(),
  };
}
