import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { getErrorMessage, InputError } from "../base/faults.ts";
import { writeFileAtomic } from "../base/files/atomic.ts";
import type { OnProgress } from "../base/progress.ts";
import { buildBinding } from "./binding.ts";
import { type Engine, findEngine, getEngineRecordPath, getLibtorchMtimeMs } from "./engine-record.ts";
import { SANDBOX_LIBTORCH } from "./entry-runtime.ts";
import { findLibtorch, installLibtorch } from "./libtorch.ts";
import { runProgram } from "./programs.ts";
import { obtainSandboxTool } from "./sandbox-tools.ts";

/** Finds or installs libtorch, builds the binding and checks that it loads. Returns the cached engine if there is one. */
export async function setupEngine({ onProgress }: { onProgress?: OnProgress } = {}): Promise<Engine> {
  const existingEngine = findEngine();
  if (existingEngine) return existingEngine;
  const libtorch = (await findLibtorch()) ?? (await installLibtorch(onProgress));
  const libraries = join(libtorch.folder, "lib");
  const sandboxLibraries = join(SANDBOX_LIBTORCH, relative(libtorch.root, libraries));
  const binding = await buildBinding(libtorch, [libraries, sandboxLibraries], onProgress);
  const engine = { libtorch, binding, ...(await probeBinding(binding, join(libraries, "libstdc++.so.6"))) };
  await writeFileAtomic(
    getEngineRecordPath(),
    JSON.stringify({ engine, stamp: getLibtorchMtimeMs(libtorch) }, null, 2),
  );
  return engine;
}

/** The engine, and on Linux what the sandbox needs. */
export async function setupToolchain(options: {
  onProgress?: OnProgress;
}): Promise<{ engine: Engine; bubblewrap?: string }> {
  const engine = await setupEngine(options);
  if (process.platform !== "linux") return { engine };
  if (process.getuid?.() === 0) await obtainSandboxTool("setpriv", options);
  return { engine, bubblewrap: await obtainSandboxTool("bwrap", options) };
}

/** Loads the binding with the system's libstdc++, falling back to libtorch's own. */
async function probeBinding(binding: string, libstdcxx: string): Promise<Pick<Engine, "cuda" | "preload">> {
  try {
    return await loadBindingInSubprocess({ binding }).catch((error) => {
      if (!existsSync(libstdcxx)) throw error;
      return loadBindingInSubprocess({ binding, preload: libstdcxx });
    });
  } catch (error) {
    throw new InputError(`the tensor binding was built but does not load: ${getErrorMessage(error)}`);
  }
}

/** Uses a subprocess so that a crash while loading does not kill this process. */
export async function loadBindingInSubprocess({
  binding,
  preload,
}: Pick<Engine, "binding" | "preload">): Promise<Pick<Engine, "cuda" | "preload">> {
  const script = `try { const b = require(process.argv[1]); b.start(() => {}); console.log(JSON.stringify(b.hasCuda())); }
    catch (error) { console.error(error.message); process.exit(1); }`;
  // Unloading libtorch takes half as long as loading it.
  const stdout = await runProgram(process.execPath, ["-e", script, binding], {
    env: { LD_PRELOAD: preload ?? "" },
    untilOutput: true,
  });
  return { cuda: JSON.parse(stdout), preload };
}
