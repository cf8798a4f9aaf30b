// Usage: node test/compatibility/record-snapshots.ts CHECKOUT_OF_67d0c30 [SCENARIO...]
//
// Records the released behavior. For a deliberate change, such as a new command or key, edit snapshots.json by hand.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { CliDriver } from "./cli-driver.ts";
import { SCENARIOS } from "./scenarios.ts";
import { runSeason } from "./season.ts";
import { getReleasedCheckout, hasStrace, readSnapshots, SNAPSHOTS_PATH } from "./snapshots.ts";

assert(hasStrace, "install strace: without it the grader omits the keys under `evidence`");
const checkout = getReleasedCheckout();
const scenarios = { season: runSeason, ...SCENARIOS };
const requestedNames = process.argv.slice(3);
for (const name of requestedNames.length > 0 ? requestedNames : Object.keys(scenarios)) {
  await using driver = new CliDriver(checkout);
  console.time(name);
  await scenarios[name](driver);
  console.timeEnd(name);
  const recorded = existsSync(SNAPSHOTS_PATH) ? readSnapshots() : {};
  writeFileSync(SNAPSHOTS_PATH, `${JSON.stringify({ ...recorded, [name]: driver.snapshots }, null, 2)}\n`);
}
