// The entry module of each job thread.
import { BlobStore } from "../blobs/store.ts";
import { loadCompetition } from "../competitions/registry.ts";
import { createJobHandler, type JobResult } from "../duel/jobs.ts";
import type { Competition } from "../ladder/competition.ts";
import type { HostConfig } from "../ladder/plugin.ts";
import type { DiskHandler } from "../work/machine-thread.ts";
import type { Handler } from "../work/work.ts";

export interface HandlerOptions {
  blobs: string;
  /** False skips fsync, for blobs that are deleted when the process exits. */
  durable?: boolean;
  scratch: string;
  /** By competition name. */
  hosts: Record<string, HostConfig>;
}

export function createHandler({ blobs, durable, scratch, hosts }: HandlerOptions): Handler {
  return createJobHandler(createCompetitionLoader(hosts), { blobs: new BlobStore(blobs, { durable }), scratch });
}

/** Creates the job handler of `tiltyard worker`. */
export function createDiskHandler(hosts: HandlerOptions["hosts"]): DiskHandler {
  const getLoadedCompetition = createCompetitionLoader(hosts);
  return (disk) => async (input, control) => {
    const { value, workMs } = (await createJobHandler(getLoadedCompetition, disk)(
      input,
      control,
    )) as JobResult<unknown>;
    // Excludes blob download time, so that network delays do not count against the duel's time budget.
    return { value, workMs: Math.max(0, workMs - disk.blobs.fetchingMs) };
  };
}

function createCompetitionLoader(hosts: HandlerOptions["hosts"]): (name: string) => Promise<Competition> {
  const competitions = new Map<string, Promise<Competition>>();
  return (name) => competitions.getOrInsertComputed(name, () => loadCompetition(name, hosts[name]));
}
