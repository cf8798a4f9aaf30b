import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { listFilesRecursively } from "../base/files/directories.ts";
import { computeSha256 } from "../base/hash.ts";

/** Captures the relative specifier of a static import, a re-export or a dynamic import, unless it is type-only. */
const RELATIVE_IMPORT_PATTERN = /(?:^(?:import|export) (?!type )[^;"]*?\bfrom |^import |\bimport\()\s*"(\.[^"]+)"/gm;

/** Hashes `package.json` (for dependency versions), `web/` and every file that it imports transitively. */
export async function computeSourceDigest(rootDirectory: string): Promise<string> {
  const webPaths = (await listFilesRecursively(join(rootDirectory, "web"))).map((path) => `web/${path}`);
  const paths = new Set(["package.json", ...webPaths]);
  const sourcesByPath: Record<string, string> = {};
  // A Set iterator also visits the elements that are added during iteration.
  for (const path of paths) {
    const source = await readFile(join(rootDirectory, path), "utf8");
    sourcesByPath[path] = source;
    for (const [, specifier] of source.matchAll(RELATIVE_IMPORT_PATTERN)) {
      const importedPath = posix.join(posix.dirname(path), specifier!);
      // Vite reports an unresolved import, with its location.
      if (existsSync(join(rootDirectory, importedPath))) paths.add(importedPath);
    }
  }
  return computeSha256(JSON.stringify(sourcesByPath)).slice(0, 16);
}
