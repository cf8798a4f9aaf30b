import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { link, mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { hasErrorCode, InputError } from "../base/faults.ts";
import { flushToDisk, writeFileAtomic } from "../base/files/atomic.ts";
import { computeSha256 } from "../base/hash.ts";

/** Returns the secret from which an arena's pool keys are derived, and creates it on first use. Needs no lock. */
export async function ensurePoolSecret(stateDirectory: string): Promise<string> {
  const path = join(stateDirectory, "pool-secret");
  if (!existsSync(path)) await createSecretFile(stateDirectory, path);
  const [secret = "", checksum] = (await readFile(path, "utf8")).split(/\s+/);
  if (computeSha256(secret) !== checksum) throw new InputError(`${path} is corrupt; restore it from a backup`);
  return secret;
}

async function createSecretFile(stateDirectory: string, path: string): Promise<void> {
  await mkdir(stateDirectory, { recursive: true, mode: 0o700 });
  const secret = randomBytes(32).toString("hex");
  const temporaryPath = `${path}.${process.pid}.tmp`;
  await writeFileAtomic(temporaryPath, `${secret}\n${computeSha256(secret)}\n`);
  // Unlike a rename, a link never replaces the secret of a concurrent process.
  await link(temporaryPath, path).catch((error) => {
    if (!hasErrorCode(error, "EEXIST")) throw error;
  });
  await rm(temporaryPath);
  await flushToDisk(stateDirectory);
}
