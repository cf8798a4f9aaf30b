import { statfs } from "node:fs/promises";
import { totalmem } from "node:os";
import { HarnessFault } from "../../base/faults.ts";
import { formatBytes } from "../../base/text.ts";
import type { ResourceLimits } from "../../sandbox/index.ts";
import type { GraderConfig } from "../config.ts";
import { ContractViolation } from "../faults.ts";

export const MIB = 2 ** 20;
const RESERVED_DISK_BYTES = 16 * MIB;
const DISK_SAMPLE_INTERVAL_MS = 50;

export function computeLimits(config: GraderConfig): ResourceLimits {
  const machineMemoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  const memoryBytes = (config.memory_mb ?? Math.min(81_920, Math.floor((0.8 * machineMemoryBytes) / MIB))) * MIB;
  if (memoryBytes > machineMemoryBytes)
    throw new HarnessFault(
      `memory_mb = ${config.memory_mb} exceeds the ${formatBytes(machineMemoryBytes)} that this machine has; lower memory_mb`,
    );
  return {
    memoryBytes,
    processes: config.max_processes,
    diskBytes: config.disk_mb * MIB,
    logBytes: config.log_kb * 1024,
  };
}

export interface DiskAllowance {
  /** At most `disk_mb`. */
  limitMb: number;
  /** The error for exceeding `limitMb`, if it is less than `disk_mb`. */
  exceededError?: Error;
}

/**
 * Limits training to half of the free space, since its output is then copied. Exceeding that is the entry's fault if
 * the disk is small, and the harness's if other files occupy most of it. Throws if there is too little to start.
 */
export function computeDiskAllowance(
  diskMb: number,
  { bavail, blocks, bsize }: { bavail: number; blocks: number; bsize: number },
): DiskAllowance {
  const limitMb = Math.floor((bavail * bsize - RESERVED_DISK_BYTES) / 2 / MIB);
  if (limitMb >= diskMb) return { limitMb: diskMb };
  const fullDiskError = new HarnessFault(
    `the disk that contains the replay directory is too full for train.sh (${formatBytes(bavail * bsize)} available, disk_mb = ${diskMb})`,
  );
  if (limitMb * MIB < RESERVED_DISK_BYTES) throw fullDiskError;
  const violation = new ContractViolation(
    `train.sh exceeded the disk limit of ${formatBytes(limitMb * MIB)} (half of this machine's free space)`,
  );
  return { limitMb, exceededError: bavail >= blocks / 2 ? violation : fullDiskError };
}

/**
 * Throws a `HarnessFault` if the disk is full, so that the entry is not blamed. Call before deleting the entry's files.
 */
export async function assertDiskNotFull(directory: string): Promise<void> {
  const { bavail, bsize } = await statfs(directory);
  if (bavail * bsize < RESERVED_DISK_BYTES)
    throw new HarnessFault("the disk that contains the replay directory is full (under 16 MiB available)");
}

/** `assertNeverFull` is `assertDiskNotFull` for every sample so far, since a write can fail long before the entry exits. */
export function watchFreeSpace(directory: string): { assertNeverFull(): Promise<void> } & Disposable {
  let firstError: unknown;
  const sampleFreeSpace = () =>
    assertDiskNotFull(directory).catch((error) => {
      firstError ??= error;
    });
  const timer = setInterval(sampleFreeSpace, DISK_SAMPLE_INTERVAL_MS);
  return {
    async assertNeverFull() {
      await sampleFreeSpace();
      if (firstError) throw firstError;
    },
    [Symbol.dispose]: () => clearInterval(timer),
  };
}
