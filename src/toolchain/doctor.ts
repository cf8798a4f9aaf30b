import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getErrorMessage } from "../base/faults.ts";
import { COMPILER_REMEDY, findCompiler } from "./binding.ts";
import { findEngine } from "./engine-record.ts";
import { findLibtorch, LIBTORCH_REMEDY } from "./libtorch.ts";
import { findEncoder } from "./programs.ts";
import { findSandboxTool, getSandboxToolRemedy, type SandboxTool } from "./sandbox-tools.ts";
import { loadBindingInSubprocess } from "./setup.ts";

export interface Finding {
  part: string;
  ok: boolean;
  /** The version or path found, or the reason that the check failed. */
  detail: string;
  neededFor: string;
  /** True if only some features need it. */
  optional: boolean;
  /** Present when it is not `ok`. */
  remedy?: string;
}

interface Check extends Pick<Finding, "part" | "neededFor"> {
  optional?: boolean;
  /** Returns a description, or undefined if the dependency is missing; throws if it is unusable. */
  find(): string | undefined | Promise<string | undefined>;
  remedy: string;
}

/** Checks each native dependency and installs nothing. `checkSandbox` must throw unless a sandbox starts. */
export async function diagnoseToolchain({ checkSandbox }: { checkSandbox: () => Promise<void> }): Promise<Finding[]> {
  const engine = findEngine();
  const tensorUses = "vector, and the baseline and neural recipes";
  const isolationUse = "running entries in isolation";
  const createToolCheck = (name: SandboxTool) => ({
    find: () => findSandboxTool(name),
    remedy: getSandboxToolRemedy(name),
  });
  const checks: (Check | false)[] = [
    {
      part: "libtorch",
      neededFor: tensorUses,
      remedy: LIBTORCH_REMEDY,
      async find() {
        const libtorch = engine?.libtorch ?? (await findLibtorch());
        return libtorch && `${libtorch.version} in ${libtorch.folder}`;
      },
    },
    {
      part: "C++ compiler",
      neededFor: "building the tensor binding",
      optional: Boolean(engine),
      find: findCompiler,
      remedy: COMPILER_REMEDY,
    },
    {
      part: "tensor binding",
      neededFor: tensorUses,
      remedy: engine ? `rm -r ${dirname(engine.binding)} && tiltyard setup` : "tiltyard setup",
      find: async () => engine && `loads, on ${(await loadBindingInSubprocess(engine)).cuda ? "CUDA" : "the CPU"}`,
    },
    {
      part: "bubblewrap",
      neededFor: isolationUse,
      ...createToolCheck("bwrap"),
      remedy: `tiltyard setup, or: ${getSandboxToolRemedy("bwrap")}`,
    },
    process.getuid?.() === 0 && {
      part: "setpriv",
      neededFor: `${isolationUse} as root`,
      ...createToolCheck("setpriv"),
    },
    // Without bubblewrap, `checkSandbox` would install it.
    findSandboxTool("bwrap") !== undefined && {
      part: "user namespaces",
      neededFor: isolationUse,
      remedy: await findNamespaceRemedy(),
      find: () => checkSandbox().then(() => "a sandbox starts"),
    },
    { part: "strace", neededFor: "measuring which files an entry opens", optional: true, ...createToolCheck("strace") },
    {
      part: "clip encoder",
      neededFor: "clips of robot episodes",
      optional: true,
      find: findEncoder,
      remedy: "sudo apt-get install ffmpeg",
    },
  ];
  return Promise.all(checks.filter((check) => check !== false).map(runCheck));
}

async function runCheck({ find, remedy, optional = false, ...description }: Check): Promise<Finding> {
  try {
    const detail = await find();
    return detail
      ? { ...description, optional, ok: true, detail }
      : { ...description, optional, ok: false, detail: "not found", remedy };
  } catch (error) {
    return { ...description, optional, ok: false, detail: getErrorMessage(error), remedy };
  }
}

/** Sysctls that control user namespaces, as [name, disabled value, enabled value]. */
const NAMESPACE_SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
] as const;

export async function findNamespaceRemedy(sysctlDirectory = "/proc/sys"): Promise<string> {
  for (const [name, disabledValue, enabledValue] of NAMESPACE_SETTINGS) {
    const value = await readFile(join(sysctlDirectory, ...name.split(".")), "utf8").catch(() => "");
    if (value.trim() === disabledValue) return `sudo sysctl -w ${name}=${enabledValue}`;
  }
  return "Use a machine or container that allows user namespaces. For your own code only, pass --no-sandbox";
}
