import { execFile } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { getErrorMessage, HarnessFault } from "../base/faults.ts";

/** The program's path, if it is on the PATH or in `extraDirectories`. */
export function findProgram(name: string, extraDirectories: string[] = []): string | undefined {
  const directories = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), ...extraDirectories];
  return directories.map((directory) => join(directory, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Returns a program's stdout; `untilOutput` kills it after the first chunk. An error quotes its last output lines. */
export async function runProgram(
  program: string,
  args: string[],
  options: { env?: Record<string, string>; cwd?: string; untilOutput?: boolean } = {},
): Promise<string> {
  try {
    const env = { ...process.env, ...options.env };
    const execution = promisify(execFile)(program, args, { cwd: options.cwd, env, maxBuffer: 1 << 26 });
    if (!options.untilOutput) return (await execution).stdout;
    const firstOutput = once(execution.child.stdout!, "data").finally(() => execution.child.kill("SIGKILL"));
    return await Promise.race([firstOutput.then(String), execution.then(({ stdout }) => stdout)]);
  } catch (error) {
    const { stderr, stdout } = error as { stderr?: string; stdout?: string };
    const outputTail = (stderr || stdout || getErrorMessage(error)).trim().split("\n").slice(-8).join("\n");
    throw new HarnessFault(`${program} failed: ${outputTail}`, { cause: error });
  }
}

/** The name or path of an available H.264 encoder. */
export async function findEncoder(): Promise<string | undefined> {
  const name = "@napi-rs/webcodecs";
  return import(name).then(
    () => name,
    () => findProgram("ffmpeg"),
  );
}
