/** Enforces a sandbox's memory limit with a cgroup v2 of its own. Never modifies an existing cgroup. */
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rmdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

const NAME_PREFIX = "tiltyard-sandbox-";
/** A live sandbox's cgroup is empty only just before it starts and just after it exits. */
const MIN_STALE_AGE_MS = 86_400_000;

export interface MemoryCgroup extends AsyncDisposable {
  /** Runs the command that follows it in the cgroup. */
  commandPrefix: string[];
  /** True if the kernel killed a process because of this cgroup's limit. */
  hasExceededLimit(): Promise<boolean>;
}

/**
 * The cgroup in which to create sandboxes' cgroups, if the memory controller is enabled there. A non-root cgroup that
 * contains processes cannot enable it, so this is usually the parent of the process's own.
 */
export async function findParentCgroup(root = "/sys/fs/cgroup", membershipPath = "/proc/self/cgroup") {
  const ownPath = /^0::(.*)$/m.exec(await readOptionalFile(membershipPath))?.[1];
  if (!ownPath || ownPath.includes("..")) return undefined;
  const ownCgroup = join(root, ownPath);
  // A sibling cgroup would escape the limits that the operator set on this one.
  for (const name of ownPath === "/" ? [] : ["memory.max", "cpu.max"])
    if (/^\d/.test(await readOptionalFile(join(ownCgroup, name)))) return undefined;
  const parent = ownPath === "/" ? root : dirname(ownCgroup);
  return /\bmemory\b/.test(await readOptionalFile(join(parent, "cgroup.subtree_control"))) ? parent : undefined;
}

/** Undefined if this user cannot create a cgroup in `parent` and move processes into it. */
export async function createMemoryCgroup(parent: string, limitBytes: number): Promise<MemoryCgroup | undefined> {
  await removeStaleCgroups(parent);
  const path = join(parent, NAME_PREFIX + randomUUID());
  const shellArguments = ["-c", 'echo $$ >"$0" && exec "$@"', join(path, "cgroup.procs")];
  const removeCgroup = () => rmdir(path).catch(() => {});
  try {
    await mkdir(path);
    await writeFile(join(path, "memory.max"), `${limitBytes}`);
    await writeFile(join(path, "memory.oom.group"), "1");
    // Absent if the kernel has no swap accounting.
    await writeFile(join(path, "memory.swap.max"), "0").catch(() => {});
    await promisify(execFile)("/bin/sh", [...shellArguments, "true"]);
  } catch {
    await removeCgroup();
    return undefined;
  }
  return {
    commandPrefix: ["/bin/sh", ...shellArguments],
    async hasExceededLimit() {
      // `oom_kill` alone also counts kills caused by the machine's or an ancestor's limit.
      const events = await readOptionalFile(join(path, "memory.events"));
      return /^oom [1-9]/m.test(events) && /^oom_kill [1-9]/m.test(events);
    },
    [Symbol.asyncDispose]: removeCgroup,
  };
}

/** Removes the cgroups of this user's killed runs. The kernel refuses to remove one that contains a process. */
async function removeStaleCgroups(parent: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    const stats = name.startsWith(NAME_PREFIX) && (await stat(join(parent, name)).catch(() => undefined));
    if (stats && stats.uid === process.getuid?.() && Date.now() - stats.mtimeMs > MIN_STALE_AGE_MS)
      await rmdir(join(parent, name)).catch(() => {});
  }
}

function readOptionalFile(path: string): Promise<string> {
  return readFile(path, "utf8").catch(() => "");
}
