import { randomUUID } from "node:crypto";
import { rm, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { getErrorMessage } from "../base/faults.ts";
import { formatBytes } from "../base/text.ts";

const STALL_TIMEOUT_MS = 900_000;
const MIN_FREE_BYTES = 64 << 20;

/** Detects a main loop that neither finishes a step nor reports a job's progress for `STALL_TIMEOUT_MS`. */
export class Watchdog {
  private readonly getMonotonicMs: () => number;
  private progressAtMs: number;

  constructor(getMonotonicMs: () => number) {
    this.getMonotonicMs = getMonotonicMs;
    this.progressAtMs = getMonotonicMs();
  }

  /** `sleepMs` is a scheduled sleep that starts now, which does not count toward the timeout. */
  recordProgress(sleepMs = 0): void {
    this.progressAtMs = this.getMonotonicMs() + sleepMs;
  }

  findProblem(): string | undefined {
    const stalledMs = this.getMonotonicMs() - this.progressAtMs;
    return stalledMs > STALL_TIMEOUT_MS ? `no progress for ${Math.round(stalledMs / 1000)} s` : undefined;
  }
}

/** Writes a probe file, since a quota or a read-only mount does not show in the free space. */
export async function findDiskProblem(directory: string): Promise<string | undefined> {
  const probePath = join(directory, `.health.${randomUUID()}.tmp`);
  try {
    const { bavail, bsize } = await statfs(directory);
    if (bavail * bsize < MIN_FREE_BYTES) return `the disk is full (${formatBytes(bavail * bsize)} free)`;
    await writeFile(probePath, Buffer.alloc(4096)).finally(() => rm(probePath, { force: true }));
    return undefined;
  } catch (error) {
    return `not writable (${(error as NodeJS.ErrnoException).code ?? getErrorMessage(error)})`;
  }
}
