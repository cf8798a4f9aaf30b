// The cached description of the tensor engine, which `setup` writes.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { getCacheDirectory, packageRoot } from "../base/paths.ts";
import type { Libtorch } from "./libtorch.ts";

export interface Engine {
  libtorch: Libtorch;
  binding: string;
  /** libtorch's own libstdc++, when the system's is too old for it. It must be loaded before Node's. */
  preload?: string;
  cuda: boolean;
}

/** The name hashes the binding's source and `TILTYARD_LIBTORCH`, so that changing either invalidates the record. */
export function getEngineRecordPath(): string {
  const { crc32 } = process.getBuiltinModule("node:zlib");
  const source = readFileSync(join(packageRoot, "native/binding.cc"));
  return join(
    getCacheDirectory(),
    `engine-${crc32(process.env.TILTYARD_LIBTORCH ?? "", crc32(source)).toString(16)}.json`,
  );
}

/** Changes when libtorch is upgraded in place, as `pip install -U torch` does. */
export function getLibtorchMtimeMs({ folder: directory }: Libtorch): number | undefined {
  return statSync(join(directory, "include/torch/library.h"), { throwIfNoEntry: false })?.mtimeMs;
}

/** The cached engine, if its binding exists and its libtorch is unchanged. Installs nothing. */
export function findEngine(): Engine | undefined {
  const path = getEngineRecordPath();
  if (!existsSync(path)) return undefined;
  const { engine, stamp } = JSON.parse(readFileSync(path, "utf8")) as { engine: Engine; stamp: number };
  return existsSync(engine.binding) && getLibtorchMtimeMs(engine.libtorch) === stamp ? engine : undefined;
}

/** What a new Node process needs in its environment to use `src/tensor`. */
export function getEngineEnvironment({
  binding,
  preload,
}: Pick<Engine, "binding" | "preload">): Record<string, string> {
  return { TILTYARD_BINDING: binding, ...(preload && { LD_PRELOAD: preload }) };
}
