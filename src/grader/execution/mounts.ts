import { dirname, join } from "node:path";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { isReadableInSandbox } from "../../sandbox/index.ts";
import { copyFiles, listEntryFiles, MAX_ENTRY_BYTES } from "../snapshot.ts";
import type { RunOptions } from "./launch.ts";
import { computeLimits } from "./limits.ts";

/** Returns `directory` if the sandbox user can read all of it, or else a readable copy that `cleanup` removes. */
export async function ensureSandboxReadable(
  directory: string,
  options: RunOptions,
  cleanup: AsyncDisposableStack,
): Promise<string> {
  const { config, isolated = true, signal } = options;
  const files = await listEntryFiles(directory, {
    limitBytes: Math.max(computeLimits(config).diskBytes, MAX_ENTRY_BYTES),
    signal,
  });
  if (!isolated) return directory;
  const paths = new Set(["."]);
  for (const file of files) for (let path = file.path; !paths.has(path); path = dirname(path)) paths.add(path);
  if ((await Promise.all([...paths].map((path) => isReadableInSandbox(join(directory, path))))).every(Boolean))
    return directory;
  const copyDirectory = join(cleanup.use(await createTemporaryDirectory()).path, "copy");
  await copyFiles(files, copyDirectory, signal);
  return copyDirectory;
}
