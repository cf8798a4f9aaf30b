import { randomUUID } from "node:crypto";
import { constants, createReadStream, existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { getErrorMessage, hasErrorCode, InputError } from "../base/faults.ts";
import { flushToDisk, writeFileAtomic } from "../base/files/atomic.ts";
import { computeFileSha256, computeSha256 } from "../base/hash.ts";
import { saveFiles } from "./download.ts";
import {
  type Hub,
  type HubFile,
  HubOutage,
  LocalStorageOutage,
  type NotFound,
  type OutageReason,
  type Revision,
} from "./hub.ts";
import {
  ATTRIBUTES_FILE,
  checkFileCount,
  checkRepo,
  compareByPath,
  isRevision,
  selectProbedFiles,
} from "./validation.ts";

/** Adds controls that simulate the real Hub's own behaviour. Their effects persist on disk. */
export interface LocalHub extends Hub {
  /** Reversed by `publish`. */
  makePrivate(repo: string): Promise<void>;
  remove(repo: string): Promise<void>;
  /** Deletes an LFS object of `repo`, as its owner can on the real Hub. Its pointer stays listed. */
  deleteObject(repo: string, sha256: string): Promise<void>;
  setOutage(reason: OutageReason | undefined): Promise<void>;
}

interface StoredRevision {
  files: Required<HubFile>[];
  /** The uploader's hotkey. The key is part of format version 1. */
  claimant?: string;
}

const FORMAT_VERSION = 1;
const MARKER_TEXT = "This arena has a local hub. While this file exists, a missing local-hub/ is an outage.\n";
const ATTRIBUTES_TEXT =
  "*.bin filter=lfs diff=lfs merge=lfs -text\n*.safetensors filter=lfs diff=lfs merge=lfs -text\n";

/** Throws unless the arena in `directory` has a local hub that has received an upload. */
export function assertLocalHubExists(directory: string): void {
  const root = join(directory, "local-hub");
  if (!existsSync(join(root, "repos")))
    throw new LocalStorageOutage(
      `the local hub at ${root} is missing; restore it, or create ${join(root, "repos")} to discard every upload`,
    );
}

/** A hub stored in the arena's directory: files by digest in `objects/`, and one listing per revision in `repos/`. */
export function openLocalHub({
  directory,
  mustExist = false,
}: {
  directory: string;
  mustExist?: boolean | undefined;
}): LocalHub {
  const root = join(directory, "local-hub");
  const objectsDirectory = join(root, "objects");
  const outagePath = join(root, "outage.json");
  const getRepoPath = (repo: string, ...segments: string[]) => join(root, "repos", repo, ...segments);

  const getTombstonePath = (repo: string, sha256: string) => getRepoPath(repo, `deleted-${sha256}`);
  // Outside `root`, so that it remains when the hub is moved. Every upload writes it.
  const markerPath = `${root}.created`;
  // Tests `repos/` rather than `root`, which may be an empty mount point.
  const reposDirectory = join(root, "repos");
  let hasExisted = mustExist || existsSync(reposDirectory);

  /** A hub that has never existed is empty. One that has is never recreated, since its entries would look deleted. */
  function assertPresent(): void {
    if (existsSync(reposDirectory)) hasExisted = true;
    else if (hasExisted || existsSync(markerPath)) assertLocalHubExists(directory);
  }

  /** Checks for the hub after a failed read, because it may be moved at any time. */
  async function loadRepoJson<Value>(repo: string, name: string): Promise<Value | undefined> {
    const value = await loadJson<Value>(getRepoPath(repo, name));
    if (!value) assertPresent();
    return value;
  }

  /** Rechecks for the hub, because the write would recreate its directories. */
  function storeRepoJson(repo: string, name: string, value: object): Promise<void> {
    assertPresent();
    return storeJson(getRepoPath(repo, name), value);
  }

  /** Maps each path of a public revision to its object's path, omitting objects that the owner deleted. */
  async function listObjectPaths(target: Revision): Promise<Map<string, string>> {
    const files = (await loadVisibleRevision(target, "public"))?.files ?? [];
    const retainedFiles = files.filter(({ sha256 }) => !existsSync(getTombstonePath(target.repo, sha256)));
    return new Map(retainedFiles.map(({ path, sha256 }) => [path, join(objectsDirectory, sha256)]));
  }

  async function probe(): Promise<void> {
    assertPresent();
    const outage = await loadJson<{ reason: OutageReason }>(outagePath);
    if (outage) throw new HubOutage(outage.reason, `the local hub is simulating an outage (${outage.reason})`);
  }

  async function getVisibility(repo: string): Promise<"public" | "private" | "absent"> {
    checkRepo(repo);
    await probe();
    const settings = await loadRepoJson<{ private: boolean }>(repo, "settings.json");
    if (!settings) return "absent";
    return settings.private ? "private" : "public";
  }

  async function setPrivate(repo: string, isPrivate: boolean): Promise<void> {
    if ((await getVisibility(repo)) === "absent")
      throw new InputError(`repository ${repo} does not exist; upload it first`);
    await storeRepoJson(repo, "settings.json", { private: isPrivate });
  }

  async function loadVisibleRevision(
    target: Revision,
    viewer: "public" | "owner",
  ): Promise<StoredRevision | undefined> {
    if (!isRevision(target) || ((await getVisibility(target.repo)) !== "public" && viewer === "public"))
      return undefined;
    return loadRepoJson<StoredRevision>(target.repo, `${target.revision}.json`);
  }

  /** Hashes the copy, since `source` may be modified concurrently. */
  async function storeObject(source: string): Promise<{ size: number; sha256: string }> {
    const temporaryPath = join(objectsDirectory, `.${randomUUID()}.tmp`);
    try {
      await copyFile(source, temporaryPath, constants.COPYFILE_FICLONE);
      await chmod(temporaryPath, 0o644);
      const [{ size }, sha256] = await Promise.all([
        stat(temporaryPath),
        computeFileSha256(temporaryPath),
        flushToDisk(temporaryPath),
      ]);
      await rename(temporaryPath, join(objectsDirectory, sha256));
      return { size, sha256 };
    } finally {
      await rm(temporaryPath, { force: true });
    }
  }

  return {
    kind: "local",
    probe,
    getVisibility,
    listPublicFiles: async (target) => toListing(await loadVisibleRevision(target, "public")),
    listFilesAsOwner: async (target) => toListing(await loadVisibleRevision(target, "owner")),
    getUploaderHotkey: async (target) => (await loadVisibleRevision(target, "owner"))?.claimant,
    async probeObjects(request) {
      const objectPaths = await listObjectPaths(request);
      for (const { path } of selectProbedFiles(request.files)) {
        const objectPath = objectPaths.get(path);
        if (!objectPath) return "not-found";
        // Only the operator's disk can lose an object without a tombstone, so the entrant is not at fault.
        if (!existsSync(objectPath))
          throw new LocalStorageOutage(
            `the local hub lacks ${objectPath}; restore it, or upload ${request.repo} again`,
          );
      }
      return "available";
    },
    async download(request) {
      const objectPaths = await listObjectPaths(request);
      return saveFiles(request, async ({ path }) => {
        const objectPath = objectPaths.get(path);
        return objectPath ? createReadStream(objectPath, { highWaterMark: 1 << 20 }) : "not-found";
      });
    },
    async upload({ repo, directory: sourceDirectory, paths, uploaderHotkey, signal, onProgress }) {
      if ((await getVisibility(repo)) === "absent") await storeRepoJson(repo, "settings.json", { private: true });
      if (!existsSync(markerPath)) await writeFileAtomic(markerPath, MARKER_TEXT);
      await mkdir(objectsDirectory, { recursive: true });
      const files = [{ path: ATTRIBUTES_FILE, size: ATTRIBUTES_TEXT.length, sha256: computeSha256(ATTRIBUTES_TEXT) }];
      for (const [done, path] of paths.entries()) {
        signal?.throwIfAborted();
        onProgress?.({ stage: "uploading", done, total: paths.length, message: path });
        if (path !== ATTRIBUTES_FILE) files.push({ path, ...(await storeObject(join(sourceDirectory, path))) });
      }
      // Written last, because it also fsyncs the directory entries of the objects above.
      await writeFileAtomic(join(objectsDirectory, computeSha256(ATTRIBUTES_TEXT)), ATTRIBUTES_TEXT);
      const revision = computeSha256(JSON.stringify([repo, uploaderHotkey, files.sort(compareByPath)])).slice(0, 40);
      await storeRepoJson(repo, `${revision}.json`, { files, claimant: uploaderHotkey });
      return revision;
    },
    publish: (repo) => setPrivate(repo, false),

    makePrivate: (repo) => setPrivate(repo, true),
    async remove(repo) {
      checkRepo(repo);
      await rm(getRepoPath(repo), { recursive: true, force: true });
    },
    async deleteObject(repo, sha256) {
      checkRepo(repo);
      await writeFile(getTombstonePath(repo, sha256), "");
    },
    setOutage: (reason) => (reason ? storeJson(outagePath, { reason }) : rm(outagePath, { force: true })),
  };
}

function toListing(stored: StoredRevision | undefined): HubFile[] | NotFound {
  if (!stored) return "not-found";
  checkFileCount(stored.files.length);
  return stored.files.map((file) => (isLfsFile(file) ? file : { path: file.path, size: file.size }));
}

function isLfsFile({ path, size }: HubFile): boolean {
  return /\.(bin|safetensors)$/.test(path) || size > 10_000_000;
}

function storeJson(path: string, value: object): Promise<void> {
  return writeFileAtomic(path, JSON.stringify({ version: FORMAT_VERSION, ...value }));
}

/** Returns undefined only for ENOENT. Any other failure is an outage, so that it cannot mark an entry as missing. */
async function loadJson<Value>(path: string): Promise<Value | undefined> {
  try {
    const value = JSON.parse(await readFile(path, "utf8"));
    if (value.version !== FORMAT_VERSION)
      throw new Error(`its format version is ${value.version}, expected ${FORMAT_VERSION}; upgrade Tiltyard`);
    return value;
  } catch (error) {
    if (hasErrorCode(error, "ENOENT")) return undefined;
    throw new LocalStorageOutage(`the local hub cannot read ${path}: ${getErrorMessage(error)}`);
  }
}
