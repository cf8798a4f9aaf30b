import { randomUUID } from "node:crypto";
import { channel } from "node:diagnostics_channel";
import { mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";

/** Publishes the path of each durable write, so that crash tests can simulate a kill after every one. */
export const durableWriteChannel = channel("tiltyard:durable-write");

/**
 * Replaces a file so that a reader, or a restart after power loss, sees the old bytes or the new and never a mix.
 * `durable: false` skips the flush, for a file such as a progress report that is rewritten often.
 */
export async function writeFileAtomic(path: string, data: string | Uint8Array, { durable = true } = {}): Promise<void> {
  const directory = dirname(path);
  const temporaryPath = join(directory, `.${basename(path)}.${randomUUID()}.tmp`);
  await mkdir(directory, { recursive: true });
  try {
    await writeFile(temporaryPath, data, { flush: durable });
    await rename(temporaryPath, path);
  } catch (error) {
    await rm(temporaryPath, { force: true });
    throw error;
  }
  if (!durable) return;
  await flushToDisk(directory);
  durableWriteChannel.publish(path);
}

/** Flushes a file's bytes, or a directory's entries, to disk. */
export async function flushToDisk(path: string): Promise<void> {
  // Windows cannot open a directory, and flushes only handles opened for writing.
  if (process.platform === "win32") return;
  await using handle = await open(path, "r");
  await handle.sync();
}
