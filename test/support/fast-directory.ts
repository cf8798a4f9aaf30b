import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { onTestFinished } from "vitest";
import { createTestDirectory } from "./index.ts";

/** An empty temporary directory, on tmpfs if available, for a test that `fsync` would dominate. */
export function createFastTestDirectory() {
  if (!existsSync("/dev/shm")) return createTestDirectory();
  const path = mkdtempSync("/dev/shm/tiltyard-test-");
  onTestFinished(() => rmSync(path, { recursive: true }));
  return path;
}
