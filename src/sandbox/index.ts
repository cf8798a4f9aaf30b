import { launchIsolated } from "./isolated.ts";
import type { Program, RunningProgram } from "./types.ts";
import { launchUnisolated } from "./unisolated.ts";

export { restoreOwnerPermissions } from "../base/files/temporary-directory.ts";
export {
  createSandboxDirectory,
  createWorldReadableDirectory,
  findExposingMount,
  isInside,
  isReadableInSandbox,
} from "./directories.ts";
export { hasGpu } from "./system.ts";
export { canTrace } from "./trace.ts";
export type * from "./types.ts";
export { createVolume } from "./volume.ts";

/** `isolated: false` is for the user's own code only. */
export function launchProgram(program: Program, { isolated = true } = {}): Promise<RunningProgram> {
  return isolated ? launchIsolated(program) : launchUnisolated(program);
}

/** Throws a `HarnessFault` with the cause and the remedy unless a sandbox can start on this machine. */
export async function checkSandbox(): Promise<void> {
  const limits = { memoryBytes: 1 << 30, processes: 64, diskBytes: 1 << 20, logBytes: 1024 };
  await using probe = await launchProgram({ command: ["true"], cwd: "/", env: {}, mounts: [], tmpfsPaths: [], limits });
  await probe.exited;
}
