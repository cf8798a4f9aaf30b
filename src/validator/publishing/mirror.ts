import { join } from "node:path";
import { getArenaPaths, getPublicHubUrl } from "../../arena/config.ts";
import { getErrorMessage, InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { type ListedFile, matchesListedFile } from "../../hub/connection.ts";
import { type Dataset, type FileContent, openDataset } from "../../hub/dataset.ts";
import { HubOutage } from "../../hub/hub.ts";
import { findHubToken } from "../../hub/token.ts";
import { getVolumeName, isContentAddressed, isPublishedPath, RUNNING_PATH } from "../../records/layout.ts";
import { isIndexPath, listImmutableFiles, type MutableFiles, readMutableFiles } from "../../records/snapshot.ts";
import { startPeriodicTask } from "../../work/periodic-task.ts";
import type { SharedServices } from "../context.ts";

/** The Hub advises 50 to 100, since its timeout for a commit is one minute. */
const MAX_FILES_PER_COMMIT = 100;
/** The Hub advises fewer than 100,000 files in a repository. The remainder is for events and mutable files. */
const MAX_FILES_PER_DATASET = 80_000;

export interface RolloverOptions {
  /** `volumeNumber` starts at 2. */
  openVolume(volumeNumber: number): Dataset;
  maxFileCount?: number;
}

const splitIntoBatches = (paths: string[]) =>
  Map.groupBy(paths, (_, index) => Math.floor(index / MAX_FILES_PER_COMMIT)).values();

/**
 * Copies a store to a dataset. Immutable files are committed first, in batches; then one commit contains a snapshot of
 * the mutable files. Every revision is therefore a complete store with no dangling references. Once the dataset is
 * full, further content-addressed files go to additional datasets, called volumes.
 */
export class Mirror {
  private readonly storeDirectory: string;
  private readonly dataset: Dataset;
  private remote: { revision: string; files: Map<string, ListedFile> } | undefined;
  private lastCopiedStamp = "";

  private readonly rollover: RolloverOptions | undefined;
  /** By volume number. */
  private readonly volumes = new Map<number, { revision: string; paths: Set<string> }>();

  constructor(storeDirectory: string, dataset: Dataset, rollover?: RolloverOptions) {
    this.rollover = rollover;
    this.storeDirectory = storeDirectory;
    this.dataset = dataset;
  }

  /** Returns the number of files uploaded. Safe to interrupt and call again. */
  async update(): Promise<number> {
    const { fingerprint: stamp, files: mutableFiles } = await readMutableFiles(
      this.storeDirectory,
      this.lastCopiedStamp,
    );
    if (!mutableFiles) return 0;
    // The progress report changes every second, and would be stale on arrival.
    mutableFiles.delete(RUNNING_PATH);
    try {
      this.remote ??= await this.fetchRemoteListing(mutableFiles);
      const { files } = this.remote;
      const newImmutablePaths = (await listImmutableFiles(this.storeDirectory)).filter((path) => !files.has(path));
      const overflowPaths = this.rollover
        ? newImmutablePaths.filter(isContentAddressed).slice(Math.max(0, this.getMaxFileCount() - files.size))
        : [];
      const overflowCount = await this.copyToVolumes(overflowPaths);
      const mainPaths = [...new Set(newImmutablePaths).difference(new Set(overflowPaths))];
      for (const batch of splitIntoBatches(mainPaths))
        await this.commit(
          "Add evidence",
          batch.map((path) => [path, join(this.storeDirectory, path)]),
        );
      const changedFiles = [];
      for (const [path, bytes] of mutableFiles)
        if (!files.has(path) || !(await matchesListedFile(files.get(path)!, [bytes])))
          changedFiles.push([path, bytes] as const);
      if (changedFiles.length > 0) await this.commit("Update the records", changedFiles);
      this.lastCopiedStamp = stamp;
      return overflowCount + mainPaths.length + changedFiles.length;
    } catch (error) {
      this.remote = undefined;
      this.volumes.clear();
      throw error;
    }
  }

  private getMaxFileCount(): number {
    return this.rollover?.maxFileCount ?? MAX_FILES_PER_DATASET;
  }

  /** Fills the volumes in order with the `paths` that none contains, and returns the number uploaded. */
  private async copyToVolumes(paths: string[]): Promise<number> {
    let uploadCount = 0;
    for (let volumeNumber = 2, pendingPaths = paths; pendingPaths.length > 0; volumeNumber++) {
      const dataset = this.rollover!.openVolume(volumeNumber);
      if (!this.volumes.has(volumeNumber)) {
        const { revision, files } = await dataset.fetchListing();
        this.volumes.set(volumeNumber, { revision, paths: new Set(files.map(({ path }) => path)) });
      }
      const volume = this.volumes.get(volumeNumber)!;
      pendingPaths = pendingPaths.filter((path) => !volume.paths.has(path));
      const freeCount = Math.max(0, this.getMaxFileCount() - volume.paths.size);
      for (const batch of splitIntoBatches(pendingPaths.splice(0, freeCount))) {
        const files = batch.map((path) => [path, join(this.storeDirectory, path)] as const);
        volume.revision = await dataset.commit({ parent: volume.revision, title: "Add evidence", files });
        for (const path of batch) volume.paths.add(path);
        uploadCount += batch.length;
      }
    }
    return uploadCount;
  }

  private async fetchRemoteListing(mutableFiles: MutableFiles) {
    const { revision, files } = await this.dataset.fetchListing();
    for (const file of files.filter(({ path }) => isPublishedPath(path) && isIndexPath(path))) {
      const localPrefix = mutableFiles.get(file.path)?.subarray(0, file.size);
      if (!localPrefix || !(await matchesListedFile(file, [localPrefix])))
        throw new InputError(
          `the dataset's ${file.path} contains events that are not in this store; set mirror to a new dataset`,
        );
    }
    return { revision, files: new Map(files.map((file) => [file.path, file])) };
  }

  private async commit(title: string, files: (readonly [string, FileContent])[]): Promise<void> {
    const remote = this.remote!;
    remote.revision = await this.dataset.commit({ parent: remote.revision, title, files });
    for (const [path, content] of files) {
      // An immutable file is never compared, so it needs no digest.
      const lfs = typeof content === "string" ? null : { oid: computeSha256(content) };
      remote.files.set(path, { path, size: 0, lfs });
    }
  }
}

/** The Hub rate-limits each user's commits per hour. */
const UPDATE_INTERVAL_MS = 120_000;

/** Updates each competition's `mirror` periodically. A failure is logged and retried at the next interval. */
export function startMirroring({ config, log, signal }: SharedServices): { flush(): Promise<void> } & AsyncDisposable {
  const disposal = new AbortController();
  const stopSignal = AbortSignal.any([signal, disposal.signal]);
  const hub = { url: getPublicHubUrl(config), token: findHubToken(getPublicHubUrl(config)) };
  const updaters = config.competitions.flatMap(({ plugin, mirror: dataset }) => {
    if (dataset === undefined) return [];
    const mirror = new Mirror(
      join(getArenaPaths(config.dir).records, plugin.rules.name),
      openDataset(dataset, hub, stopSignal),
      { openVolume: (volumeNumber) => openDataset(getVolumeName(dataset, volumeNumber), hub, stopSignal) },
    );
    let notBeforeMs = 0;
    async function updateMirror(): Promise<void> {
      if (performance.now() < notBeforeMs) return;
      try {
        const fileCount = await mirror.update();
        if (fileCount > 0) log.info({ dataset, files: fileCount }, "mirror updated");
      } catch (error) {
        if (error instanceof HubOutage) notBeforeMs = performance.now() + (error.retryAfterMs ?? 0);
        if (!stopSignal.aborted) log.warn({ dataset, reason: getErrorMessage(error) }, "the mirror is behind");
      }
    }
    return [{ copy: updateMirror, background: startPeriodicTask(UPDATE_INTERVAL_MS, updateMirror) }];
  });
  return {
    async flush() {
      for (const { copy: updateMirror, background: periodicTask } of updaters) {
        await periodicTask[Symbol.asyncDispose]();
        await updateMirror();
      }
    },
    async [Symbol.asyncDispose]() {
      disposal.abort();
      for (const { background: periodicTask } of updaters) await periodicTask[Symbol.asyncDispose]();
    },
  };
}
