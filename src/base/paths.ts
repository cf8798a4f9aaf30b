import { homedir } from "node:os";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** The checkout or installed package, which contains `src/`, `native/`, `assets/` and, once built, `dist/`. */
export const packageRoot = fileURLToPath(new URL("../..", import.meta.url));

/** The per-user cache of installed and compiled native dependencies, shared by all Tiltyard installations. */
export function getCacheDirectory(): string {
  return process.env.TILTYARD_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tiltyard");
}

/** The URL of a module to start as a thread or process: `.ts` in a checkout and `.js` in the built package. */
export function resolveModuleUrl(pathWithoutExtension: string, importerUrl: string): URL {
  return new URL(pathWithoutExtension + extname(importerUrl), importerUrl);
}
