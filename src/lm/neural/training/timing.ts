import type { Device } from "../../../tensor/index.ts";

/**
 * The duration of `operation` in milliseconds: wall time on a GPU, and this thread's CPU time on a CPU, because
 * transient load from other processes does not predict the throughput of the whole run.
 */
export function measureDeviceMs(device: Device, operation: () => unknown): number {
  const getClockMs = () => {
    const { user, system } = process.threadCpuUsage();
    return device === "cpu" ? (user + system) / 1000 : performance.now();
  };
  const startMs = getClockMs();
  operation();
  return Math.max(getClockMs() - startMs, 1);
}
