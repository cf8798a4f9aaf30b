import "./hub-token.ts";
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";

export const LAUNCHER_PATH = join(packageRoot, "bin/tiltyard.js");

/** A temporary directory that contains `files` (path to content), removed when the test ends. */
export function createTestDirectory(files = {}) {
  const path = mkdtempSync(join(tmpdir(), "tiltyard-test-"));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  return path;
}

/** Runs the real command line. `json` is stdout parsed, when `--json` was given. */
export function runCli(args, options = {}) {
  return new Promise((resolve) => {
    const settings = { maxBuffer: 1 << 28, ...options, env: { ...process.env, ...options.env } };
    execFile(process.execPath, [LAUNCHER_PATH, ...args], settings, (error, stdout, stderr) => {
      const json = args.includes("--json") && stdout ? JSON.parse(stdout) : undefined;
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr, json });
    });
  });
}

/**
 * A path in the development data, which may not be redistributed. The test skips if the whole directory is absent,
 * and fails if only `path` is, so that a moved file cannot disable it.
 */
export function requireDevelopmentData(context, path) {
  const root = process.env.TILTYARD_TEST_DATA ?? join(packageRoot, "../shared/data");
  context.skip(!existsSync(root), `there is no development data for ${path} (TILTYARD_TEST_DATA)`);
  if (!existsSync(join(root, path))) throw new Error(`the development data in ${root} does not contain ${path}`);
  return join(root, path);
}
