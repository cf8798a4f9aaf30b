import { join } from "node:path";
import type { OnProgress } from "../base/progress.ts";
import { findInstallation } from "./install-once.ts";
import { createCondaInstallers, createDebianInstaller, installPackage } from "./installers.ts";
import { findProgram } from "./programs.ts";

/** Each program's package, which has the same name in Debian and in conda-forge. */
const PACKAGES = { bwrap: "bubblewrap", setpriv: "util-linux", strace: "strace" };

export type SandboxTool = keyof typeof PACKAGES;

export function getSandboxToolRemedy(tool: SandboxTool): string {
  return `sudo apt-get install ${PACKAGES[tool]}`;
}

/** The tool on the PATH, or the copy that `obtainSandboxTool` unpacked earlier. */
export function findSandboxTool(tool: SandboxTool): string | undefined {
  const directory = findInstallation(PACKAGES[tool]);
  return findProgram(tool, directory ? [join(directory, "usr/bin"), join(directory, "bin")] : []);
}

/** The tool's path. If it is missing, it is installed into the cache, which needs no root. */
export async function obtainSandboxTool(tool: SandboxTool, options: { onProgress?: OnProgress } = {}): Promise<string> {
  const path = findSandboxTool(tool);
  if (path) return path;
  const name = PACKAGES[tool];
  // Debian's bubblewrap is one file that needs only system libraries, so it still runs when mounted elsewhere.
  const installers = [...(tool === "strace" ? [] : [createDebianInstaller(name)]), ...createCondaInstallers(name)];
  await installPackage({ name, installers, remedy: `Run: ${getSandboxToolRemedy(tool)}`, ...options });
  return findSandboxTool(tool)!;
}
