import { existsSync, realpathSync } from "node:fs";
import { isAbsolute, relative, resolve, sep } from "node:path";

/** Returns `path` relative to the arena and `/`-separated, or undefined if it is not inside the arena. */
export function findArenaRelativePath(arenaDirectory: string, path: string): string | undefined {
  const absolutePath = resolve(arenaDirectory, path);
  const candidates = [relative(arenaDirectory, absolutePath)];
  // Either path may reach the arena through a symbolic link.
  if (existsSync(arenaDirectory) && existsSync(absolutePath))
    candidates.push(relative(realpathSync(arenaDirectory), realpathSync(absolutePath)));
  return candidates
    .find((candidate) => candidate !== "" && !isAbsolute(candidate) && candidate.split(sep)[0] !== "..")
    ?.replaceAll(sep, "/");
}
