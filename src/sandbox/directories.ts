import { chmod, mkdir, realpath, stat } from "node:fs/promises";
import { isAbsolute, join, relative, sep } from "node:path";
import { createTemporaryDirectory, removeUntrustedDirectory } from "../base/files/temporary-directory.ts";
import { isRoot, SYSTEM_PATHS } from "./system.ts";

/** Creates a directory with mode 0755 regardless of the umask, so that the sandbox's user can read it once mounted. */
export async function createWorldReadableDirectory(...parts: string[]): Promise<string> {
  const path = join(...parts);
  await mkdir(path, { recursive: true });
  await chmod(path, 0o755);
  return path;
}

/** A temporary directory for untrusted code. */
export async function createSandboxDirectory(parent?: string): Promise<{ path: string } & AsyncDisposable> {
  const cleanup = new AsyncDisposableStack();
  const { path } = cleanup.use(await createTemporaryDirectory(parent));
  cleanup.defer(() => removeUntrustedDirectory(path));
  return { path, [Symbol.asyncDispose]: () => cleanup.disposeAsync() };
}

/** When started by root the sandbox runs as `nobody`, so `path` must be world-readable. */
export async function isReadableInSandbox(path: string): Promise<boolean> {
  if (!isRoot()) return true;
  const stats = await stat(path);
  const requiredMode = stats.isDirectory() ? 0o5 : 0o4;
  return (stats.mode & requiredMode) === requiredMode;
}

export function isInside(path: string, directory: string): boolean {
  const relativePath = relative(directory, path);
  return relativePath.split(sep)[0] !== ".." && !isAbsolute(relativePath);
}

/** The entry of `mountSources` or `SYSTEM_PATHS` that makes `path` readable in a sandbox, if any. */
export async function findExposingMount(path: string, mountSources: string[]): Promise<string | undefined> {
  const realPath = await realpath(path);
  for (const directory of [...mountSources, ...SYSTEM_PATHS])
    if (isInside(realPath, await realpath(directory).catch(() => directory))) return directory;
  return undefined;
}
