import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { waitForFileLock } from "../base/files/lock.ts";
import { getCacheDirectory } from "../base/paths.ts";

const COMPLETION_MARKER = ".finished";

/** The cache directory `name`, if an installation into it completed. */
export function findInstallation(name: string): string | undefined {
  const directory = join(getCacheDirectory(), name);
  return existsSync(join(directory, COMPLETION_MARKER)) ? directory : undefined;
}

/**
 * Installs into the cache directory `name` exactly once across concurrent processes. It installs in place, because
 * conda prefixes are not relocatable, after removing any partial installation.
 */
export async function installOnce(name: string, install: (directory: string) => Promise<unknown>): Promise<string> {
  const directory = join(getCacheDirectory(), name);
  if (findInstallation(name)) return directory;
  await mkdir(dirname(directory), { recursive: true });
  using _lock = await waitForFileLock(`${directory}.lock`);
  if (findInstallation(name)) return directory;
  await rm(directory, { recursive: true, force: true });
  await install(directory);
  await writeFile(join(directory, COMPLETION_MARKER), "");
  return directory;
}
