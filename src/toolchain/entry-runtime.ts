import { realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { type Engine, findEngine, getEngineEnvironment } from "./engine-record.ts";

export const SANDBOX_LIBTORCH = "/opt/libtorch";
const SANDBOX_BINDING = "/opt/tiltyard/binding.node";
const SANDBOX_NODE = "/opt/node/bin/node";

/** What an entry needs to find Node and, once `setup` has run, libtorch and the binding. */
export interface EntryRuntime {
  /** Files and directories to mount read-only. */
  mounts: { source: string; target: string }[];
  /** The directory that contains `node`, to prepend to the entry's PATH. */
  nodeDirectory: string;
  /** For the entry's process only: these paths may exist only inside the sandbox. */
  env: Record<string, string>;
}

export function getEntryRuntime(options: { sandboxed: boolean; engine?: Engine }): EntryRuntime {
  const { sandboxed, engine = findEngine() } = options;
  const node = realpathSync(process.execPath);
  if (!sandboxed) return { mounts: [], nodeDirectory: dirname(node), env: engine ? getEngineEnvironment(engine) : {} };
  const mounts = [{ source: node, target: SANDBOX_NODE }];
  if (!engine) return { mounts, nodeDirectory: dirname(SANDBOX_NODE), env: {} };
  const { libtorch, binding } = engine;
  mounts.push({ source: libtorch.root, target: SANDBOX_LIBTORCH }, { source: binding, target: SANDBOX_BINDING });
  const preload = engine.preload && join(SANDBOX_LIBTORCH, relative(libtorch.root, engine.preload));
  return {
    mounts,
    nodeDirectory: dirname(SANDBOX_NODE),
    env: getEngineEnvironment({ binding: SANDBOX_BINDING, preload }),
  };
}
