// `tiltyard verify` on a full Vector duel between the shipped checkpoints. Usage: node bench/verify.ts [STORE]
// The duel is played first, unless STORE already exists.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { packageRoot } from "../src/base/paths.ts";
import { formatTable } from "../src/cli/output/print.ts";

function measureSeconds(...args: string[]): string {
  const startedMs = performance.now();
  execFileSync(process.execPath, [join(packageRoot, "bin/tiltyard.js"), ...args], { stdio: "pipe" });
  return ((performance.now() - startedMs) / 1000).toFixed(1);
}

await using temporaryDirectory = await createTemporaryDirectory();
const store = process.argv[2] ?? join(temporaryDirectory.path, "duel");
const [early, best] = ["early", "best"].map((name) => join(packageRoot, "assets/checkpoints", name));
const rows = [];
if (!existsSync(store))
  rows.push(["duel --no-clips", measureSeconds("duel", early, best, "--out", store, "--no-clips"), ""]);
rows.push(
  ["verify", measureSeconds("verify", store), ""],
  ["verify --replay", measureSeconds("verify", store, "--replay"), 45],
  ["verify --weights", measureSeconds("verify", store, "--weights", "--entry", early, "--entry", best), ""],
);
console.log(formatTable(["command", "seconds", "target"], rows));
