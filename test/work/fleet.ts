// Spawns real `tiltyard worker` processes, each with its own directory.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { packageRoot } from "../../src/base/paths.ts";

export function startTiltyard(args, options = {}) {
  const child = spawn(process.execPath, [join(packageRoot, "bin/tiltyard.js"), ...args, "--json"], options);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (output[name] += text));
  const exited = once(child, "close").then(([code]) => ({ code, ...output }));
  return {
    child,
    exited,
    async waitForStderr(text) {
      while (!output.stderr.includes(text)) {
        const event = await Promise.race([once(child.stderr, "data"), exited]);
        if (!Array.isArray(event))
          throw new Error(`the process exited before writing "${text}" to stderr:\n${output.stderr}`);
      }
    },
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
    async [Symbol.asyncDispose]() {
      await this.stop("SIGKILL");
    },
  };
}

export function startWorker({ directory, databaseUrl, port, token }) {
  return startTiltyard(["worker", "--threads", "1", "--dir", directory, "--validator", `127.0.0.1:${port}`], {
    env: { ...process.env, TILTYARD_DATABASE_URL: databaseUrl, TILTYARD_WORKER_TOKEN: token },
  });
}
