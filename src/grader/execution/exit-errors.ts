import { readFile } from "node:fs/promises";
import { HarnessFault } from "../../base/faults.ts";
import { formatBytes } from "../../base/text.ts";
import type { ExitStatus } from "../../sandbox/index.ts";
import type { Script } from "../contract.ts";
import { ContractViolation } from "../faults.ts";
import { listEntryFiles } from "../snapshot.ts";
import type { RunOptions } from "./launch.ts";
import { computeLimits } from "./limits.ts";

const COMMAND_NOT_FOUND = 127;
const MAX_SCRIPT_BYTES = 1 << 20;

/** Returns a function that converts an unexpected exit of `script` into an error. */
export async function createExitErrorFactory(
  script: Script,
  { snapshot, runtime, config }: RunOptions,
): Promise<(exitStatus: ExitStatus) => Error> {
  const { memoryBytes, diskBytes } = computeLimits(config);
  const crlfScriptPath = await findScriptWithCrlf(snapshot);
  // Bash's error messages do not identify these causes.
  const formatHint = (status: number) => {
    if (crlfScriptPath) return `; ${crlfScriptPath} has Windows line endings (CRLF), so save it with LF`;
    if (status !== COMMAND_NOT_FOUND || runtime) return "";
    return "; a command was not found, and no Python environment was provided (--runtime)";
  };
  return (exitStatus) => {
    switch (exitStatus.cause) {
      case "exit":
        return new ContractViolation(
          `${script} ${script === "train.sh" ? "failed" : "exited unexpectedly"}`,
          `exit status ${exitStatus.status}${formatHint(exitStatus.status)}`,
        );
      case "memory":
        return new ContractViolation(`${script} exceeded the memory limit of ${formatBytes(memoryBytes)} (memory_mb)`);
      case "disk":
        return new ContractViolation(
          `${script} exceeded the disk limit of ${formatBytes(diskBytes)} (disk_mb), or made a directory unreadable`,
        );
      case "stopped":
        return new HarnessFault(`${script} was stopped`);
    }
  };
}

async function findScriptWithCrlf(snapshot: string): Promise<string | undefined> {
  for (const { path, source, bytes } of await listEntryFiles(snapshot))
    if (path.endsWith(".sh") && bytes <= MAX_SCRIPT_BYTES && (await readFile(source)).includes("\r\n")) return path;
  return undefined;
}
