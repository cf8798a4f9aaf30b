// The arena that release 67d0c30 wrote. `generate-fixture.ts` describes its contents.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { PROJECT_ROOT } from "./cli-driver.ts";
import { createWeights } from "./inputs.ts";

export const FIXTURE_DIRECTORY = join(PROJECT_ROOT, "test/fixtures/arena-format-1");
export const ARCHIVE_PATH = join(FIXTURE_DIRECTORY, "arena.tar.gz");
/** Maps each weights file that the archive omits to its variant for `createWeights`. The file name is its SHA-256. */
export const OMITTED_WEIGHTS_PATH = join(FIXTURE_DIRECTORY, "omitted-weights.json");
export const DATABASE_PATH = "arena/state/validator.db";
export const CHAIN_PATH = "arena/local-chain/chain.sqlite";

export function computeSha256(bytes) {
  return createHash("sha256").update(bytes).digest("hex");
}

/** Writes the fixture to `arena` in the driver's directory. */
export function unpackFixture(driver) {
  execFileSync("tar", ["--extract", "--gzip", "--no-same-owner", "--file", ARCHIVE_PATH], { cwd: driver.directory });
  for (const [path, variant] of Object.entries(JSON.parse(readFileSync(OMITTED_WEIGHTS_PATH, "utf8")))) {
    const weights = createWeights(driver.checkout, variant);
    if (computeSha256(weights) !== basename(path))
      throw new Error(`cannot restore ${path}: assets/checkpoints/best differs from 67d0c30; keep a copy of that file`);
    driver.writeFile(path, weights);
  }
}
