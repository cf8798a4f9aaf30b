import { mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { getErrorMessage, InputError } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import { installOnce } from "./install-once.ts";
import { findProgram, runProgram } from "./programs.ts";

/** Installs a package into a directory. Usable only if `program` is on the PATH. */
export interface Installer {
  program: string;
  install(program: string, directory: string): Promise<unknown>;
}

export function createCondaInstallers(spec: string): Installer[] {
  return ["micromamba", "mamba", "conda"].map((program) => ({
    program,
    install: (path, directory) =>
      runProgram(path, [
        "create",
        "--yes",
        "--quiet",
        "--prefix",
        directory,
        "--override-channels",
        "-c",
        "conda-forge",
        spec,
      ]),
  }));
}

export function createPyPiInstallers(spec: string): Installer[] {
  return ["uv", "pip", "pip3"].map((program) => ({
    program,
    install: (path, directory) =>
      runProgram(path, [...(program === "uv" ? ["pip"] : []), "install", "--quiet", "--target", directory, spec]),
  }));
}

/** Unpacks a Debian package without installing it, which needs no root. */
export function createDebianInstaller(name: string): Installer {
  return {
    program: "apt-get",
    async install(path, directory) {
      await mkdir(directory);
      await runProgram(path, ["download", name], { cwd: directory });
      for (const archive of await readdir(directory))
        await runProgram("dpkg-deb", ["-x", join(directory, archive), directory]);
    },
  };
}

/** Installs into the cache directory `name` with the first installer that succeeds. If none does, the error ends with `remedy`. */
export async function installPackage(options: {
  name: string;
  installers: Installer[];
  remedy: string;
  onProgress?: OnProgress;
}): Promise<string> {
  const { name, installers, remedy, onProgress } = options;
  const failures: string[] = [];
  for (const { program, install } of installers) {
    const path = findProgram(program);
    if (!path) continue;
    try {
      return await installOnce(name, (directory) => {
        onProgress?.({ stage: `installing ${name}`, message: `with ${program}` });
        return install(path, directory);
      });
    } catch (error) {
      failures.push(getErrorMessage(error));
    }
  }
  const cause =
    failures.join("\n") || `none of ${installers.map((installer) => installer.program).join(", ")} is on the PATH`;
  throw new InputError(`cannot install ${name}: ${cause}\n${remedy}`);
}
