// Installs the locked dependencies unless they are already there, so that `npm start` and `npm test` work on a fresh clone.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const getMtimeMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (getMtimeMs("node_modules/.package-lock.json") < getMtimeMs("package-lock.json")) {
  // Not `npm ci`, which refuses a lock file that lacks other platforms' optional binaries.
  const command = "npm install --no-save --include=dev --ignore-scripts --loglevel=error --no-audit --no-fund";
  const { status } = spawnSync(command, { shell: true, stdio: ["ignore", 2, 2] });
  process.exit(status ?? 2);
}
