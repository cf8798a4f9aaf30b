import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { packageRoot } from "../../src/base/paths.ts";

export interface Timing {
  elapsedMs: number;
  /** The peak RSS of the Node process, including its threads but not sandboxed child processes. */
  peakMib: number;
  stdout: string;
}

const PEAK_RSS_PRELOAD = `data:text/javascript,import{isMainThread as m}from"node:worker_threads";if(m)process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))`;

/** Spawns Node with `args`. Disposal terminates the process. */
export function startNode(args: string[], cwd: string, env: Record<string, string> = {}) {
  const startedMs = performance.now();
  const child = spawn(process.execPath, ["--import", PEAK_RSS_PRELOAD, ...args], {
    cwd,
    env: { ...process.env, ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const getTiming = (): Timing => ({
    elapsedMs: performance.now() - startedMs,
    peakMib: Number(/^peak (\d+)/m.exec(output.stderr)?.[1]) / 1024,
    stdout: output.stdout,
  });
  const closed = once(child, "close");
  async function waitForExit(): Promise<Timing> {
    const [status] = await closed;
    if (status !== 0) throw new Error(`${args.join(" ")} exited with ${status}:\n${output.stderr.slice(-2000)}`);
    return getTiming();
  }
  return {
    waitForExit,
    /** Resolves on the first stdout output, which marks a server as ready. */
    waitUntilReady: () => Promise.race([once(child.stdout, "data").then(getTiming), waitForExit()]),
    async [Symbol.asyncDispose]() {
      child.kill();
      await closed;
    },
  };
}

export const startTiltyard = (commandLine: string, cwd: string) =>
  startNode([join(packageRoot, "bin/tiltyard.js"), ...commandLine.split(" ")], cwd);

export const runTiltyard = (commandLine: string, cwd: string) => startTiltyard(commandLine, cwd).waitForExit();
