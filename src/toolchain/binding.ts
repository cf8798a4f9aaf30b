import { existsSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { InputError } from "../base/faults.ts";
import { computeSha256 } from "../base/hash.ts";
import { packageRoot } from "../base/paths.ts";
import type { OnProgress } from "../base/progress.ts";
import { installOnce } from "./install-once.ts";
import type { Libtorch } from "./libtorch.ts";
import { findProgram, runProgram } from "./programs.ts";

export const BINDING_SOURCE = join(packageRoot, "native/binding.cc");
export const COMPILER_REMEDY = "sudo apt-get install g++";

export function findCompiler(): string | undefined {
  return process.env.CXX || findProgram("g++") || findProgram("clang++");
}

/** Compiles and caches the binding for this exact libtorch. `searchPaths` become its rpath. */
export async function buildBinding(
  libtorch: Libtorch,
  searchPaths: string[],
  onProgress?: OnProgress,
): Promise<string> {
  const key = computeSha256(JSON.stringify([computeSha256(readFileSync(BINDING_SOURCE)), libtorch, searchPaths])).slice(
    0,
    12,
  );
  const buildDirectory = await installOnce(`binding-${libtorch.version}-${key}`, async (directory) => {
    const compiler = findCompiler();
    if (!compiler) throw new InputError(`building the tensor binding needs a C++ compiler. Run: ${COMPILER_REMEDY}`);
    onProgress?.({ stage: "building the tensor binding", message: `for libtorch ${libtorch.version}` });
    await mkdir(directory);
    await runProgram(compiler, [...getCompilerArguments(libtorch, searchPaths), "-o", join(directory, "binding.node")]);
  });
  return join(buildDirectory, "binding.node");
}

function getCompilerArguments({ folder: directory, version }: Libtorch, searchPaths: string[]): string[] {
  const nodeHeaders = join(dirname(createRequire(import.meta.url).resolve("node-api-headers")), "include");
  const includes = [nodeHeaders, join(directory, "include"), join(directory, "include/torch/csrc/api/include")];
  const standard = version.localeCompare("2.11", "en", { numeric: true }) < 0 ? "c++17" : "c++20";
  const hasCuda = existsSync(join(directory, "lib/libtorch_cuda.so"));
  return [
    ...[`-std=${standard}`, "-O1", "-shared", "-fPIC", "-fvisibility=hidden", BINDING_SOURCE],
    ...includes.map((path) => `-I${path}`),
    // Assertions would otherwise embed the build machine's paths in a portable entry.
    `-ffile-prefix-map=${directory}=libtorch`,
    `-L${join(directory, "lib")}`,
    ...searchPaths.map((path) => `-Wl,-rpath,${path}`),
    // The binding references no CUDA symbol, so the linker would otherwise drop the libraries that register its kernels.
    process.platform === "darwin" ? "-Wl,-undefined,dynamic_lookup" : "-Wl,--no-as-needed",
    ...["-ltorch", "-ltorch_cpu", "-lc10", ...(hasCuda ? ["-ltorch_cuda"] : [])],
  ];
}
