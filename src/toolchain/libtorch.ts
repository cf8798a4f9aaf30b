import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { InputError } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import { findInstallation } from "./install-once.ts";
import { createCondaInstallers, createPyPiInstallers, installPackage } from "./installers.ts";
import { findProgram, runProgram } from "./programs.ts";

/** The version in the official grading image. */
export const PINNED_VERSION = "2.8.0";
const CACHE_NAME = `libtorch-${PINNED_VERSION}`;

export const LIBTORCH_REMEDY =
  "Install micromamba, conda, uv or pip, or set TILTYARD_LIBTORCH to a libtorch directory; then run: tiltyard setup";

export interface Libtorch {
  version: string;
  /** Contains `lib` and `include`. This key is public, in `setup --json` and `useEngine`'s result. */
  folder: string;
  /** Contains `folder` and every library that it loads, so a sandbox mounts this. */
  root: string;
}

/** The libtorch named by `TILTYARD_LIBTORCH`, else the one installed earlier, else Python's. */
export async function findLibtorch(): Promise<Libtorch | undefined> {
  const configuredPath = process.env.TILTYARD_LIBTORCH;
  if (configuredPath) {
    const libtorch = findLibtorchInDirectory(resolve(configuredPath));
    if (libtorch) return libtorch;
    throw new InputError(
      `TILTYARD_LIBTORCH is ${configuredPath}, which does not contain libtorch's lib and include directories`,
    );
  }
  const directory = findInstallation(CACHE_NAME) ?? (await findPythonTorch());
  return directory ? findLibtorchInDirectory(directory) : undefined;
}

export async function installLibtorch(onProgress?: OnProgress): Promise<Libtorch> {
  const cuda = findProgram("nvidia-smi") !== undefined;
  const build = cuda ? "cuda*" : process.arch === "x64" && process.platform === "linux" ? "cpu_mkl*" : "cpu*";
  const installers = [
    ...createCondaInstallers(`libtorch=${PINNED_VERSION}=${build}`),
    ...createPyPiInstallers(`torch==${PINNED_VERSION}`),
  ];
  const directory = await installPackage({ name: CACHE_NAME, installers, remedy: LIBTORCH_REMEDY, onProgress });
  const libtorch = findLibtorchInDirectory(directory);
  if (!libtorch) throw new InputError(`${directory} does not contain libtorch. Remove it, then run: tiltyard setup`);
  return libtorch;
}

async function findPythonTorch(): Promise<string | undefined> {
  // Locating the package takes milliseconds; importing it takes seconds.
  const script = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";
  return (await runProgram("python3", ["-c", script]).catch(() => undefined))?.trim();
}

function findLibtorchInDirectory(parent: string): Libtorch | undefined {
  for (const candidate of [parent, join(parent, "torch")]) {
    const header = join(candidate, "include/torch/csrc/api/include/torch/version.h");
    const library = ["so", "dylib"].map((suffix) => join(candidate, `lib/libtorch_cpu.${suffix}`)).find(existsSync);
    if (!library || !existsSync(header)) continue;
    // In later versions that header only includes this one.
    const relocatedHeader = join(candidate, "include/torch/headeronly/version.h");
    const version = parseVersionHeader(readFileSync(existsSync(relocatedHeader) ? relocatedHeader : header, "utf8"));
    // In a conda prefix, Python's package only links to libraries in the prefix itself.
    const directory = dirname(dirname(realpathSync(library)));
    // A wheel loads its CUDA libraries from the packages beside it.
    const isWheel = existsSync(join(directory, "__init__.py"));
    if (version) return { version, folder: directory, root: isWheel ? dirname(directory) : directory };
  }
}

function parseVersionHeader(header: string): string | undefined {
  const parts = ["MAJOR", "MINOR", "PATCH"].map((part) => header.match(`#define TORCH_VERSION_${part} (\\d+)`)?.[1]);
  return parts.includes(undefined) ? undefined : parts.join(".");
}
