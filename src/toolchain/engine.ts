import { isMainThread } from "node:worker_threads";
import type { OnProgress } from "../base/progress.ts";
import { type Engine, findEngine } from "./engine-record.ts";

/**
 * Lets this process and its threads use `src/tensor`. Where libstdc++ must be preloaded, the process replaces itself
 * (`execve`, same pid) and restarts, so call this before doing anything that must not be repeated.
 */
function loadEngine({ binding, preload }: Engine): void {
  const preloadedLibraries = (process.env.LD_PRELOAD ?? "").split(/[: ]/).filter(Boolean);
  if (preload && !preloadedLibraries.includes(preload) && isMainThread) {
    const env = { ...process.env, LD_PRELOAD: [...preloadedLibraries, preload].join(":") };
    process.execve!(process.execPath, [process.execPath, ...process.execArgv, ...process.argv.slice(1)], env);
  }
  process.env.TILTYARD_BINDING = binding;
}

/** Finds or sets up the engine and loads it. Call it first in any command or script that computes with tensors. */
export async function useEngine(options: { onProgress?: OnProgress } = {}): Promise<Engine> {
  const engine = findEngine() ?? (await (await import("./setup.ts")).setupEngine(options));
  loadEngine(engine);
  return engine;
}
