// Runs a checkout's `bin/tiltyard.js` as a child process, and collects the snapshots of one scenario.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { listKeyPaths } from "./key-paths.ts";

export const PROJECT_ROOT = resolve(import.meta.dirname, "../..");
export const TIMEOUT_MS = 1_200_000;

/** Variables that would direct a command to a real reviewer, Hub or job queue. */
const SERVICE_VARIABLE = /^(FML_|HF_|TILTYARD_(DATABASE_URL|WORKER_TOKEN)$)/;

export class CliDriver {
  /** The working directory of every command. Disposal deletes it. */
  directory = mkdtempSync(join(tmpdir(), "tiltyard-compatibility-"));
  /** Lists of strings, by name. A command's snapshot is named `$ command` or `$ command (variant)`. */
  snapshots = {};
  checkout;
  #cleanup = new AsyncDisposableStack();

  constructor(checkout = PROJECT_ROOT) {
    this.checkout = resolve(checkout);
    this.#cleanup.defer(() => rmSync(this.directory, { recursive: true, force: true }));
  }

  resolvePath(...segments) {
    return join(this.directory, ...segments);
  }

  readText(path) {
    return readFileSync(this.resolvePath(path), "utf8");
  }

  writeFile(path, content) {
    mkdirSync(dirname(this.resolvePath(path)), { recursive: true });
    writeFileSync(this.resolvePath(path), content);
  }

  startProcess(executable, args, env = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !SERVICE_VARIABLE.test(name));
    const child = spawn(executable, args, {
      cwd: this.directory,
      env: { ...Object.fromEntries(inherited), HF_HOME: this.resolvePath("hf-home"), ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    const completion = once(child, "close").then(([exitCode]) => ({ exitCode, ...output }));
    const stopProcess = (signal = "SIGTERM") => {
      child.kill(signal);
      return completion;
    };
    this.#cleanup.defer(() => stopProcess("SIGKILL"));
    /** Polls until `getValue` returns a truthy value, and returns that. Throws if the process exits first. */
    const waitUntil = async (getValue) => {
      for (;;) {
        const value = await getValue(output);
        if (value) return value;
        if (child.exitCode !== null || child.signalCode !== null)
          throw new Error(`${args.join(" ")} exited before ${getValue} was true:\n${output.stderr}`);
        await sleep(10);
      }
    };
    return { completion, stopProcess, waitUntil };
  }

  /** `commandLine` is split at spaces, and `--json` is appended. */
  startCommand(commandLine, env) {
    const args = [join(this.checkout, "bin/tiltyard.js"), ...commandLine.trim().split(" "), "--json"];
    return this.startProcess(process.execPath, args, env);
  }

  /** Returns the parsed stdout. Throws unless the exit code is 0. */
  async runCommand(commandLine) {
    const { exitCode, stdout, stderr } = await this.startCommand(commandLine).completion;
    if (exitCode !== 0) throw new Error(`tiltyard ${commandLine} exited with ${exitCode}:\n${stdout}\n${stderr}`);
    return JSON.parse(stdout);
  }

  /** Runs `label`, without its `(variant)`, on `args`. Stores the exit code and key paths; returns the parsed stdout. */
  async captureCommand(label, args = "", env = {}) {
    const commandLine = `${label.replace(/ \(.*/, "")} ${args}`;
    return this.captureResult(label, await this.startCommand(commandLine, env).completion);
  }

  captureResult(label, { exitCode, stdout, stderr }) {
    const json = stdout ? JSON.parse(stdout) : undefined;
    if (!json || json.blame === "bug") throw new Error(`tiltyard ${label} exited with ${exitCode}:\n${stderr}`);
    this.snapshots[`$ ${label}`] = [`exit code ${exitCode}`, ...listKeyPaths(json)];
    return json;
  }

  /** Starts a mock HTTP server on loopback, which runs until disposal. */
  async startServer(handleRequest) {
    const server = createServer(handleRequest).listen(0, "127.0.0.1");
    await once(server, "listening");
    this.#cleanup.defer(() => server.close().closeAllConnections());
    return `127.0.0.1:${server.address().port}`;
  }

  [Symbol.asyncDispose]() {
    return this.#cleanup.disposeAsync();
  }
}
