// A size-limited file system that only this run can see, and that disappears with its last process.
import { spawnSync } from "node:child_process";

const TMPFS_MIB = 384;

/**
 * Returns the arguments of `unshare` that run a command, appended to them, with a tmpfs on `directory` in a private
 * mount namespace; or the reason that the host does not allow it.
 */
export function createTmpfsArguments(directory: string): { args: string[] } | { reason: string } {
  const [userId, groupId] = [process.getuid?.(), process.getgid?.()];
  const script = `mount -n -t tmpfs -o size=${TMPFS_MIB}m,mode=755 tmpfs "$0" && exec "$@"`;
  const args = ["--mount", ...(userId === 0 ? [] : ["--map-root-user"]), "sh", "-c", script, directory];
  // The sandbox takes another code path as root, so the command gets the user's own id back.
  if (userId !== 0) args.push("unshare", `--map-user=${userId}`, `--map-group=${groupId}`);
  const { status, error, stderr } = spawnSync("unshare", [...args, "true"], { encoding: "utf8" });
  return status === 0 ? { args } : { reason: `a tmpfs cannot be mounted: ${error?.message ?? stderr.trim()}` };
}
