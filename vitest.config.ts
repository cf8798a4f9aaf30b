import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: ["test/support/engine.ts"],
    setupFiles: ["test/support/hub-token.ts"],
    reporters: ["default", "./test/support/skip-reporter.ts"],
    // Node runs the sources itself, as it does for users, so tests skip Vite's transform.
    experimental: { viteModuleRunner: false, nodeLoader: false },
    // The default leaves a core idle, which on two cores doubles the time.
    maxWorkers: Math.min(availableParallelism(), 8),
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
