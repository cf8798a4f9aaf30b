import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { FIXTURE_DIRECTORY } from "./fixture.ts";

const RELEASED_COMMIT = "67d0c30";

/** By scenario, then by snapshot name. Written by `record-snapshots.ts`. */
export const SNAPSHOTS_PATH = join(FIXTURE_DIRECTORY, "snapshots.json");

/** The grader's evidence has these keys only where strace is installed. */
const STRACE_KEY_PATH = /\bevidence(\[\]|\.training|\.serving)[.[]/;
export const hasStrace = spawnSync("strace", ["-V"]).status === 0;

export function readSnapshots() {
  return JSON.parse(readFileSync(SNAPSHOTS_PATH, "utf8"));
}

/** Removes the key paths that this machine cannot produce. */
export function filterForMachine(snapshots) {
  if (hasStrace) return snapshots;
  const entries = Object.entries(snapshots);
  return Object.fromEntries(
    entries.map(([name, lines]) => [name, lines.filter((line) => !STRACE_KEY_PATH.test(line))]),
  );
}

/** The script's first argument, which must be an unmodified checkout of `RELEASED_COMMIT`. */
export function getReleasedCheckout() {
  const checkout = process.argv[2];
  assert(checkout, `pass the path of a checkout of ${RELEASED_COMMIT} as the first argument`);
  const runGit = (...args) => execFileSync("git", ["-C", checkout, ...args], { encoding: "utf8" });
  assert(runGit("rev-parse", "HEAD").startsWith(RELEASED_COMMIT), `${checkout} is not at ${RELEASED_COMMIT}`);
  assert.equal(runGit("--no-optional-locks", "status", "--porcelain", "-uno"), "", `${checkout} has local changes`);
  return checkout;
}
