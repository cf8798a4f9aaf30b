// Usage: node test/compatibility/generate-fixture.ts CHECKOUT_OF_67d0c30
//
// Each competition gets a king (entry 1), a finished duel (entry 2) and an open duel (entry 3), interrupted by SIGKILL
// with part of its results in the journal. All keys derive from the local chain's random, disposable secret.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename } from "node:path";
import { CliDriver } from "./cli-driver.ts";
import { ARCHIVE_PATH, CHAIN_PATH, computeSha256, DATABASE_PATH, OMITTED_WEIGHTS_PATH } from "./fixture.ts";
import {
  ARENA_CONFIG,
  createWeights,
  formatSubmitFlags,
  writeBabylmData,
  writeBabylmEntry,
  writeVectorEntry,
} from "./inputs.ts";
import { listFiles, queryRows } from "./key-paths.ts";
import { getReleasedCheckout } from "./snapshots.ts";

await using driver = new CliDriver(getReleasedCheckout());
const databasePath = driver.resolvePath(DATABASE_PATH);

async function submitEntry(competition, entryId) {
  const name = `${competition}${entryId}`;
  if (competition === "babylm") await writeBabylmEntry(driver, name);
  else writeVectorEntry(driver, name, entryId);
  await driver.runCommand(`miner submit ${formatSubmitFlags(name)}`);
}

function countResults(competition, side) {
  const sql = "SELECT key FROM journal WHERE competition = ? AND key LIKE ?";
  return queryRows(databasePath, sql, competition, `${side}/%`).length;
}

async function interruptDuel(competition, side) {
  await submitEntry(competition, 3);
  const validator = driver.startCommand("validator run --arena arena --once");
  await validator.waitUntil(() => countResults(competition, side) > 0);
  await validator.stopProcess("SIGKILL");
}

driver.writeFile("arena/tiltyard.toml", ARENA_CONFIG);
writeBabylmData(driver, "arena/data");
for (const entryId of [1, 2]) for (const competition of ["babylm", "vector"]) await submitEntry(competition, entryId);
await driver.runCommand("validator run --arena arena --once");
// The validator steps babylm first, so the second run is killed before it resumes the vector duel.
await interruptDuel("vector", "challenger");
await interruptDuel("babylm", "king");
assert.equal(countResults("vector", "challenger"), 1, "the vector duel advanced before SIGKILL; run again");
assert.equal(countResults("babylm", "challenger"), 0, "the babylm duel advanced before SIGKILL; run again");

// Derives later block hashes from the secret, so that every test run deals the same vector units.
queryRows(driver.resolvePath(CHAIN_PATH), "UPDATE chain SET seeded = 1");
rmSync(driver.resolvePath("arena/state/scratch"), { recursive: true, force: true });

const variants = new Map([1, 2, 3].map((variant) => [computeSha256(createWeights(driver.checkout, variant)), variant]));
const omittedWeights = {};
for (const path of listFiles(driver.resolvePath("arena")).map((name) => `arena/${name}`)) {
  const bytes = readFileSync(driver.resolvePath(path));
  for (const localPath of [driver.directory, driver.checkout, `${homedir()}/`, process.execPath])
    assert(!bytes.includes(localPath), `${path} contains the local path ${localPath}`);
  if (!variants.has(basename(path))) continue;
  omittedWeights[path] = variants.get(basename(path));
  rmSync(driver.resolvePath(path));
}
writeFileSync(OMITTED_WEIGHTS_PATH, `${JSON.stringify(omittedWeights, null, 2)}\n`);
const tarFlags = ["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
execFileSync("tar", [...tarFlags, "--file", ARCHIVE_PATH, "arena"], { cwd: driver.directory });
