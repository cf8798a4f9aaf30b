/** Preflight checks of the host. Every failure here is a `HarnessFault`. */
import { execFile } from "node:child_process";
import { readdir, readFile, realpath } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { HarnessFault, InputError } from "../../base/faults.ts";
import type { OnProgress } from "../../base/progress.ts";
import { checkSandbox, findExposingMount, hasGpu, type ResourceLimits } from "../../sandbox/index.ts";
import { findEngine } from "../../toolchain/engine-record.ts";
import type { GraderConfig } from "../config.ts";
import { computeLimits, MIB } from "../execution/limits.ts";
import { listEntryFiles } from "../snapshot.ts";

const MIN_H100_MEMORY_MIB = 75_000;

/** The execution environment, as recorded in a result. */
export interface Machine {
  isolated: boolean;
  gpu: string | null;
  /** Null without a sandbox, where only timeouts are enforced. */
  limits: ResourceLimits | null;
  runtime: { python: string; packages: string[] } | null;
}

export async function checkMachine(options: {
  /** The entry's snapshot directory. If its code loads the tensor engine, the engine is installed. */
  snapshot?: string;
  onProgress?: OnProgress;
  config: GraderConfig;
  isolated?: boolean;
  runtime?: string;
}): Promise<Machine> {
  const { snapshot, config, isolated = true, runtime, onProgress } = options;
  const limits = computeLimits(config);
  if (isolated) await checkSandbox();
  if (snapshot && !findEngine() && (await needsTensorEngine(snapshot))) {
    const { setupEngine } = await import("../../toolchain/setup.ts");
    await setupEngine({ onProgress: (progress) => onProgress?.({ ...progress, stage: "preflight" }) });
  }
  const gpu = hasGpu() ? await describeGpu() : null;
  if (config.require_h100 && !isH100(gpu))
    throw new HarnessFault(`require_h100 is true, but this machine has ${gpu ?? "no NVIDIA GPU"}`);
  return { isolated, gpu, limits: isolated ? limits : null, runtime: runtime ? await describeRuntime(runtime) : null };
}

async function needsTensorEngine(snapshot: string): Promise<boolean> {
  for (const { path, source, bytes } of await listEntryFiles(snapshot))
    if (/\.([cm]?[jt]s|sh)$/.test(path) && bytes < MIB && (await readFile(source)).includes("TILTYARD_BINDING"))
      return true;
  return false;
}

/** `gpu` is a line of nvidia-smi output, such as `NVIDIA H100 80GB HBM3, 81559 MiB`. */
export function isH100(gpu: string | null): boolean {
  return Number(/\bH100\b.*, (\d+) MiB$/.exec(gpu ?? "")?.[1]) >= MIN_H100_MEMORY_MIB;
}

async function describeGpu(): Promise<string | null> {
  const queryArguments = ["--query-gpu=name,memory.total", "--format=csv,noheader"];
  const queryResult = await promisify(execFile)("nvidia-smi", queryArguments, { timeout: 30_000 }).catch(
    () => undefined,
  );
  return queryResult?.stdout.split("\n")[0]?.trim() || null;
}

async function describeRuntime(directory: string): Promise<Machine["runtime"]> {
  const pythonPath = await realpath(join(directory, "bin/python3")).catch(() => {
    throw new InputError(
      `the runtime ${directory} has no bin/python3; pass a virtual or conda environment as --runtime`,
    );
  });
  if (!(await findExposingMount(pythonPath, [directory])))
    throw new InputError(
      `the runtime ${directory} runs ${pythonPath}, which is not mounted in the sandbox; create the environment with /usr/bin/python3 -m venv, or with conda`,
    );
  const listNames = (path: string) => readdir(join(directory, path)).catch(() => []);
  const packages = new Set<string>();
  for (const version of (await listNames("lib")).filter((name) => name.startsWith("python")))
    for (const name of await listNames(`lib/${version}/site-packages`))
      if (name.endsWith(".dist-info")) packages.add(name.slice(0, -".dist-info".length));
  return { python: pythonPath.split("/").at(-1)!, packages: [...packages].sort() };
}
