import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { getErrorMessage, HarnessFault } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { getCacheDirectory, packageRoot } from "../base/paths.ts";
import { computeSourceDigest } from "./source-digest.ts";

/** Returns the built page's directory. The package ships it; a checkout builds it once per source digest. */
export async function ensurePageBuilt(): Promise<string> {
  if (import.meta.url.endsWith(".js")) return join(packageRoot, "dist/web");
  const buildCacheDirectory = join(getCacheDirectory(), "web");
  const pageDirectory = join(buildCacheDirectory, await computeSourceDigest(packageRoot));
  if (existsSync(pageDirectory)) return pageDirectory;
  await using temporaryDirectory = await createTemporaryDirectory(buildCacheDirectory);
  const temporaryPath = join(temporaryDirectory.path, "page");
  const vitePath = join(packageRoot, "node_modules/vite/bin/vite.js");
  try {
    await promisify(execFile)(
      process.execPath,
      [vitePath, "build", "web", "--configLoader=native", "--outDir", temporaryPath],
      {
        cwd: packageRoot,
        env: { ...process.env, NODE_ENV: "production" },
      },
    );
    await rename(temporaryPath, pageDirectory);
  } catch (error) {
    // A concurrent process may have built the same `pageDirectory`.
    if (!existsSync(pageDirectory))
      throw new HarnessFault(`the dashboard's Vite build failed: ${getErrorMessage(error)}`);
  }
  return pageDirectory;
}
