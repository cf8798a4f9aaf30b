import { createHash, randomUUID } from "node:crypto";
import { chmodSync, constants, existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { chmod, copyFile, link, mkdir, open, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import type { Readable } from "node:stream";
import type { Blobs, TreeFile } from "../base/blobs.ts";
import { EntrantFault, HarnessFault, hasErrorCode } from "../base/faults.ts";
import { flushToDisk } from "../base/files/atomic.ts";
import { computeFileSha256, computeSha256, SHA256_HEX } from "../base/hash.ts";
import { createBlobFault, refreshVerifiedStats, verifyBlobFile } from "./integrity.ts";

/**
 * Stores blobs at `<root>/<first two hex digits>/<digest>`, and checks the digest before each use. Safe for concurrent
 * threads and processes.
 */
export class BlobStore implements Blobs {
  readonly root: string;
  private readonly flush: typeof flushToDisk;

  /** `durable: false` skips fsync, for a store that does not outlive the process. */
  constructor(root: string, { durable = true } = {}) {
    this.flush = durable ? flushToDisk : async () => {};
    this.root = root;
  }

  /** Checks existence only. */
  has(digest: string): boolean {
    return existsSync(this.getBlobPath(digest));
  }

  /** Whether the blob exists and matches its digest. Deletes a corrupt blob. */
  verify(digest: string): Promise<boolean> {
    return verifyBlobFile(this.getBlobPath(digest), digest);
  }

  /** `verify` for `tree` and every file that it lists. */
  async verifyTree(tree: string): Promise<boolean> {
    if (!(await this.verify(tree))) return false;
    for (const file of await this.list(tree)) if (!(await this.verify(file.sha256))) return false;
    return true;
  }

  async put(bytes: Uint8Array): Promise<string> {
    const digest = computeSha256(bytes);
    if (await this.verify(digest)) return digest;
    return this.storeAtomically((temporaryPath) => writeFile(temporaryPath, bytes).then(() => digest));
  }

  putFile(path: string): Promise<string> {
    return this.storeAtomically((temporaryPath) =>
      copyFile(path, temporaryPath, constants.COPYFILE_FICLONE).then(() => computeFileSha256(temporaryPath)),
    );
  }

  /** Stores `bytes` if their SHA-256 equals `digest`; otherwise throws and stores nothing. */
  putStream(bytes: Readable | AsyncIterable<Uint8Array>, digest: string): Promise<string> {
    return this.storeAtomically(async (temporaryPath) => {
      const hash = createHash("sha256");
      await using file = await open(temporaryPath, "w");
      for await (const chunk of bytes) {
        hash.update(chunk);
        await file.writeFile(chunk);
      }
      if (hash.digest("hex") !== digest)
        throw new HarnessFault(`digest mismatch: the received bytes do not hash to ${digest}`);
      return digest;
    });
  }

  async putTree(directory: string, paths?: string[]): Promise<string> {
    const files: TreeFile[] = [];
    for (const path of paths ?? (await listRegularFiles(directory))) {
      const source = join(directory, path);
      const { size, mode } = await stat(source);
      files.push({ path, sha256: await this.putFile(source), size, executable: (mode & 0o111) !== 0 });
    }
    files.sort((a, b) => (a.path < b.path ? -1 : 1));
    return this.put(Buffer.from(JSON.stringify(files)));
  }

  async path(digest: string): Promise<string> {
    if (!(await this.verify(digest))) throw createBlobFault(digest, "is missing from the store, or corrupt");
    return this.getBlobPath(digest);
  }

  async read(digest: string): Promise<Buffer> {
    const bytes = await readFile(await this.path(digest));
    if (computeSha256(bytes) === digest) return bytes;
    rmSync(this.getBlobPath(digest), { force: true });
    throw createBlobFault(digest, "is corrupt");
  }

  async list(tree: string): Promise<TreeFile[]> {
    return JSON.parse((await this.read(tree)).toString());
  }

  async checkout(tree: string, directory: string): Promise<void> {
    await mkdir(directory, { recursive: true });
    for (const file of await this.list(tree)) {
      const target = join(directory, file.path);
      if (relative(directory, target).split(sep)[0] === "..")
        throw new HarnessFault(`tree ${tree} contains a path outside the checkout directory`);
      await mkdir(dirname(target), { recursive: true });
      const source = await this.path(file.sha256);
      // A hard link shares the blob's mode, so an executable must be copied.
      if (file.executable) await copyFile(source, target).then(() => chmod(target, 0o555));
      else await linkOrCopy(source, target);
      refreshVerifiedStats(source);
    }
  }

  /** Deletes temporary files and every blob that is not in `digests`. Must not run concurrently with a write. */
  async deleteAllExcept(digests: ReadonlySet<string>): Promise<void> {
    await mkdir(this.root, { recursive: true, mode: 0o700 });
    for (const dirent of await readdir(this.root, { recursive: true, withFileTypes: true })) {
      if (dirent.isFile() && !digests.has(dirent.name)) await rm(join(dirent.parentPath, dirent.name), { force: true });
    }
  }

  private getBlobPath(digest: string): string {
    if (!SHA256_HEX.test(digest))
      throw new HarnessFault(`"${digest}" is not a SHA-256 digest (64 lowercase hex digits)`);
    return join(this.root, digest.slice(0, 2), digest);
  }

  /** `writeTemporaryFile` returns the digest of the file that it wrote. */
  private async storeAtomically(writeTemporaryFile: (temporaryPath: string) => Promise<string>): Promise<string> {
    // The store contains held-out text, so other users get no access.
    mkdirSync(this.root, { recursive: true, mode: 0o700 });
    const temporaryPath = join(this.root, `${randomUUID()}.tmp`);
    try {
      const digest = await writeTemporaryFile(temporaryPath);
      const blobPath = this.getBlobPath(digest);
      if (await this.verify(digest)) return digest;
      await this.flush(temporaryPath);
      // Replacing a concurrent writer's file would fail the jobs that already use it.
      if (existsSync(blobPath)) return digest;
      // Synchronous, since each call is faster than a round trip to libuv's thread pool.
      chmodSync(temporaryPath, 0o444);
      mkdirSync(dirname(blobPath), { recursive: true });
      renameSync(temporaryPath, blobPath);
      await this.flush(dirname(blobPath));
      return digest;
    } finally {
      rmSync(temporaryPath, { force: true });
    }
  }
}

async function linkOrCopy(source: string, target: string): Promise<void> {
  try {
    await link(source, target);
  } catch (error) {
    if (!hasErrorCode(error, "EXDEV", "EPERM", "EMLINK", "ENOTSUP")) throw error;
    await copyFile(source, target, constants.COPYFILE_FICLONE);
  }
}

async function listRegularFiles(directory: string): Promise<string[]> {
  const dirents = await readdir(directory, { recursive: true, withFileTypes: true });
  return dirents
    .filter((dirent) => !dirent.isDirectory())
    .map((dirent) => {
      const path = relative(directory, join(dirent.parentPath, dirent.name)).replaceAll(sep, "/");
      if (!dirent.isFile())
        throw new EntrantFault(`${path} is a link or special file; only regular files can be stored`);
      return path;
    });
}
