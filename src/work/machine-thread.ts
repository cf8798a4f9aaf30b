// The handler module that each of a remote worker's threads loads.
import type { Blobs } from "../base/blobs.ts";
import { JobBlobCache } from "../blobs/cache.ts";
import { BlobClient, type BlobEndpoint } from "../blobs/client.ts";
import { type Handler, type HandlerSource, type JobOutcome, serializeJobResult } from "./work.ts";

/** Creates one job's handler. `fetchingMs` is the time that the job has spent downloading blobs so far. */
export type DiskHandler = (disk: { blobs: Blobs & { fetchingMs: number }; scratch: string }) => Handler;

export interface MachineThreadOptions {
  directory: string;
  cacheDirectory: string;
  scratchDirectory: string;
  endpoint: BlobEndpoint;
  source: HandlerSource;
}

export interface ComputeResult {
  settled: JobOutcome;
  stored: string[];
  addedBytes: number;
}

export async function createHandler({
  directory,
  cacheDirectory,
  scratchDirectory,
  endpoint,
  source,
}: MachineThreadOptions): Promise<Handler> {
  const createJobHandler: DiskHandler = (await import(source.url)).createDiskHandler(source.options);
  const client = new BlobClient(endpoint);
  return async (input, control): Promise<ComputeResult> => {
    const blobs = new JobBlobCache(cacheDirectory, client, control.signal);
    const outcome = await serializeJobResult(() =>
      createJobHandler({ blobs, scratch: scratchDirectory })(input, control),
    );
    const { addedBytes } = blobs;
    if (!("blame" in outcome)) return { settled: outcome, stored: [...blobs.storedDigests], addedBytes };
    // Redacts the host path, since the message may be published.
    return {
      settled: { ...outcome, message: outcome.message.replaceAll(directory, "WORKER") },
      stored: [],
      addedBytes,
    };
  };
}
