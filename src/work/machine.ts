// A remote worker's thread pool and blob cache, independent of the job queue.
import { rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { getErrorMessage } from "../base/faults.ts";
import { resolveModuleUrl } from "../base/paths.ts";
import { retryWithBackoff } from "../base/retry.ts";
import { trimCache } from "../blobs/cache.ts";
import { BlobClient, type BlobEndpoint, ValidatorUnreachableError } from "../blobs/client.ts";
import { BlobStore } from "../blobs/store.ts";
import type { ComputeResult, MachineThreadOptions } from "./machine-thread.ts";
import type { Log, StoredJobResult } from "./queue.ts";
import { openThreadPool } from "./threads.ts";
import { type HandlerSource, type JobControl, serializeJobError } from "./work.ts";

export interface MachineOptions {
  /** Contains the blob cache and temporary files. No other process may use it. */
  directory: string;
  endpoint: BlobEndpoint;
  /** A module that exports `createDiskHandler(options): DiskHandler`. */
  source: HandlerSource;
  threadCount?: number | undefined;
  maxCacheBytes: number;
  log: Log;
}

/** Blobs that the job uses are not evicted until it is disposed of. */
export interface MachineJob extends AsyncDisposable {
  /** Rejects only if `control.signal` aborts. */
  compute(input: unknown, control: JobControl): Promise<Omit<StoredJobResult, "worker">>;
  /** Uploads the blobs that the job stored, retrying while the validator is unreachable. */
  uploadBlobs(signal: AbortSignal): Promise<void>;
}

export interface Machine extends AsyncDisposable {
  readonly threadCount: number;
  startJob(): MachineJob;
}

const UPLOAD_CONCURRENCY = 4;
/** File mtimes have a coarser resolution than `Date.now()`. */
const MTIME_TOLERANCE_MS = 50;

export async function openMachine(options: MachineOptions): Promise<Machine> {
  const { directory, endpoint, source, threadCount = availableParallelism(), maxCacheBytes, log } = options;
  const [cache, scratchDirectory] = [new BlobStore(join(directory, "blobs")), join(directory, "scratch")];
  // Runs at start and at disposal: the cache contains held-out text, and is not fsynced, so a power loss may corrupt
  // it.
  const removeFiles = () =>
    Promise.all([cache.root, scratchDirectory].map((path) => rm(path, { recursive: true, force: true })));
  await removeFiles();
  let cachedBytes = 0;
  let pendingTrim: Promise<void> | undefined;
  const activeJobs = new Set<{ startedMs: number }>();
  const client = new BlobClient(endpoint);
  const threadOptions: MachineThreadOptions = {
    cacheDirectory: cache.root,
    directory,
    scratchDirectory,
    endpoint,
    source,
  };
  const pool = openThreadPool(
    { url: resolveModuleUrl("./machine-thread", import.meta.url).href, options: threadOptions },
    threadCount,
  );

  async function enforceCacheLimit(): Promise<void> {
    const inUseSinceMs = Math.min(
      Date.now(),
      ...[...activeJobs].map(({ startedMs }) => startedMs - MTIME_TOLERANCE_MS),
    );
    cachedBytes = 0;
    try {
      const remainingBytes = await trimCache(cache.root, maxCacheBytes, inUseSinceMs);
      cachedBytes += remainingBytes;
    } catch (error) {
      log.warn({ reason: getErrorMessage(error) }, "cache eviction failed");
    }
    pendingTrim = undefined;
  }

  function startJob(): MachineJob {
    const job = { startedMs: Date.now(), stored: [] as string[] };
    activeJobs.add(job);
    return {
      async compute(input, control) {
        try {
          const result = (await pool.run({ input, needs: [], isExclusive: false }, control)) as ComputeResult;
          cachedBytes += result.addedBytes;
          job.stored = result.stored;
          return { settled: result.settled, stored: result.stored };
        } catch (error) {
          // An interrupted job added an unknown number of bytes, so this forces a rescan of the cache.
          cachedBytes = Number.POSITIVE_INFINITY;
          control.signal.throwIfAborted();
          return { settled: serializeJobError(error), stored: [] };
        }
      },
      async uploadBlobs(signal) {
        let hasWarned = false;
        const onOutage = (error: Error) => {
          if (!hasWarned) log.warn({ reason: error.message }, "result upload failed; retrying");
          hasWarned = true;
        };
        const uploadBlob = (digest: string) =>
          retryWithBackoff(ValidatorUnreachableError, () => client.upload(digest, cache, signal), { signal, onOutage });
        await pMap(job.stored, uploadBlob, { concurrency: UPLOAD_CONCURRENCY });
      },
      async [Symbol.asyncDispose]() {
        activeJobs.delete(job);
        if (cachedBytes > maxCacheBytes) pendingTrim ??= enforceCacheLimit();
        await pendingTrim;
      },
    };
  }

  return {
    threadCount,
    startJob,
    async [Symbol.asyncDispose]() {
      await pool[Symbol.asyncDispose]();
      client[Symbol.dispose]();
      await removeFiles();
    },
  };
}
