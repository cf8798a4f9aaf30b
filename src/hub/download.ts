import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import pMap from "p-map";
import { EntrantFault, getErrorMessage, HarnessFault, hasErrorCode } from "../base/faults.ts";
import { sumBy } from "../base/sum.ts";
import { type HubFile, HubOutage, type NotFound, type TransferOptions } from "./hub.ts";
import { checkPaths } from "./validation.ts";

export type OpenFile = (file: HubFile) => Promise<AsyncIterable<Uint8Array> | NotFound>;

const DOWNLOAD_CONCURRENCY = 8;

/** Writes `files` under `directory`, validating their paths and the size and digest of what `openFile` yields. */
export async function saveFiles(
  { files, directory, signal, onProgress }: TransferOptions & { files: readonly HubFile[] },
  openFile: OpenFile,
): Promise<Required<HubFile>[] | NotFound> {
  checkPaths(files.map(({ path }) => path));
  const totalBytes = sumBy(files, ({ size }) => size);
  let receivedBytes = 0;

  async function downloadFile(file: HubFile): Promise<string | undefined> {
    signal?.throwIfAborted();
    const source = await openFile(file);
    if (source === "not-found") return undefined;
    const hash = createHash("sha256");
    let size = 0;
    async function* trackChunks(chunks: AsyncIterable<Uint8Array>) {
      for await (const chunk of chunks) {
        signal?.throwIfAborted();
        size += chunk.length;
        if (size > file.size) break;
        hash.update(chunk);
        receivedBytes += chunk.length;
        onProgress?.({
          stage: "downloading",
          done: Math.min(receivedBytes, totalBytes),
          total: totalBytes,
          message: "bytes",
        });
        yield chunk;
      }
    }
    await pipeline(trackChunks(source), createWriteStream(join(directory, file.path), { highWaterMark: 1 << 22 }));
    if (size === file.size) return hash.digest("hex");
    const sentSize = size > file.size ? "more" : size;
    throw new HubOutage("network", `the Hub lists ${file.size} bytes for ${file.path}, but sent ${sentSize}`);
  }

  async function saveFile(file: HubFile): Promise<string | undefined> {
    await mkdir(dirname(join(directory, file.path)), { recursive: true });
    const firstDigest = await downloadFile(file);
    if (!firstDigest || !file.sha256 || firstDigest === file.sha256) return firstDigest;
    // Corruption in transit differs between attempts; the same wrong digest twice means that the listing is wrong.
    const secondDigest = await downloadFile(file);
    if (!secondDigest || secondDigest === file.sha256) return secondDigest;
    if (secondDigest === firstDigest)
      throw new EntrantFault(`${file.path} has SHA-256 ${firstDigest}, not the listed ${file.sha256}`);
    throw new HubOutage("network", `${file.path} failed its SHA-256 check twice, with different digests`);
  }

  const savedFiles: Required<HubFile>[] = [];
  let failure: { error: unknown } | NotFound | undefined;
  // Never rejects, so that every write in flight ends before the cleanup below.
  async function trySaveFile(file: HubFile, index: number): Promise<void> {
    if (failure) return;
    try {
      const sha256 = await saveFile(file);
      if (sha256) savedFiles[index] = { path: file.path, size: file.size, sha256 };
      else failure ??= "not-found";
    } catch (error) {
      failure ??= { error };
    }
  }
  await pMap(files, trySaveFile, { concurrency: DOWNLOAD_CONCURRENCY });
  if (!failure) return savedFiles;

  await Promise.allSettled(files.map(({ path }) => rm(join(directory, path), { force: true })));
  if (failure === "not-found") return failure;
  if (!hasErrorCode(failure.error, "ENOSPC", "EDQUOT")) throw failure.error;
  throw new HarnessFault(`the filesystem that contains ${directory} is full: ${getErrorMessage(failure.error)}`, {
    cause: failure.error,
  });
}
