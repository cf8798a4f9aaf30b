import { rmSync, statSync, writeFileSync } from "node:fs";
import { mkdir, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { SHA256_HEX } from "../base/hash.ts";
import { retryWithBackoff } from "../base/retry.ts";
import { sumBy } from "../base/sum.ts";
import { type BlobClient, ValidatorUnreachableError } from "./client.ts";
import { BlobStore } from "./store.ts";

/** Eviction reduces the cache to this fraction of `limitBytes`, so that it runs rarely. */
const TRIM_TARGET_RATIO = 0.8;
/** An empty file beside a blob, whose mtime is the last use. Touching the blob itself would force it to be rehashed. */
const USAGE_MARKER_SUFFIX = ".used";

function getLastUseMs(path: string): number {
  const getMtimeMs = (filePath: string) => statSync(filePath, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Math.max(getMtimeMs(path), getMtimeMs(path + USAGE_MARKER_SUFFIX));
}

/** One job's view of a worker's cache. Downloads missing blobs and records the digests that the job stores. */
export class JobBlobCache extends BlobStore {
  /** The blobs to upload to the validator. */
  readonly storedDigests = new Set<string>();
  /** An upper bound on the bytes that this job added to the cache. */
  addedBytes = 0;
  /** Time spent downloading blobs, which is excluded from the job's work time. */
  fetchingMs = 0;
  private readonly client: BlobClient;
  private readonly signal: AbortSignal;

  constructor(root: string, client: BlobClient, signal: AbortSignal) {
    super(root, { durable: false });
    this.client = client;
    this.signal = signal;
  }

  override async put(bytes: Uint8Array): Promise<string> {
    return this.recordStoredBlob(await super.put(bytes));
  }

  override async putFile(path: string): Promise<string> {
    return this.recordStoredBlob(await super.putFile(path));
  }

  override async path(digest: string): Promise<string> {
    if (!(await this.verify(digest))) {
      const { client, signal } = this;
      const startMs = performance.now();
      await retryWithBackoff(ValidatorUnreachableError, () => client.download(digest, this, signal), { signal });
      this.fetchingMs += performance.now() - startMs;
      this.addedBytes += statSync(await super.path(digest)).size;
    }
    const path = await super.path(digest);
    writeFileSync(path + USAGE_MARKER_SUFFIX, "");
    return path;
  }

  private async recordStoredBlob(digest: string): Promise<string> {
    this.storedDigests.add(digest);
    this.addedBytes += statSync(await this.path(digest)).size;
    return digest;
  }
}

/**
 * If the cache exceeds `limitBytes`, evicts the least recently used blobs. Also deletes abandoned temporary files.
 * Retains every file used at or after `inUseSinceMs`. Returns the remaining bytes.
 */
export async function trimCache(root: string, limitBytes: number, inUseSinceMs: number): Promise<number> {
  await mkdir(root, { recursive: true, mode: 0o700 });
  const files = [];
  for (const dirent of await readdir(root, { recursive: true, withFileTypes: true })) {
    const path = join(dirent.parentPath, dirent.name);
    const stats = dirent.isFile() && !path.endsWith(USAGE_MARKER_SUFFIX) && (await stat(path).catch(() => undefined));
    if (stats)
      files.push({ path, size: stats.size, usedMs: getLastUseMs(path), isTemporary: !SHA256_HEX.test(dirent.name) });
  }
  let totalBytes = sumBy(files, ({ size }) => size);
  const targetBytes = totalBytes > limitBytes ? TRIM_TARGET_RATIO * limitBytes : totalBytes;
  for (const { path, size, isTemporary } of files.sort((a, b) => a.usedMs - b.usedMs)) {
    if (!isTemporary && totalBytes <= targetBytes) continue;
    // Reads the mtime again, since a job may have used the blob during the listing.
    if (getLastUseMs(path) >= inUseSinceMs) continue;
    for (const suffix of ["", USAGE_MARKER_SUFFIX]) rmSync(path + suffix, { force: true });
    totalBytes -= size;
  }
  return totalBytes;
}
