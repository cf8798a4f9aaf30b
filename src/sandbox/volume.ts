/**
 * A size-limited file system for a sandbox's writable mounts: an ext4 image as root, and otherwise a tmpfs. It is
 * mounted in the private mount namespace of a process that exits when its stdin closes, so a killed run leaves no mount.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { realpath, statfs } from "node:fs/promises";
import { totalmem } from "node:os";
import { text } from "node:stream/consumers";
import { HarnessFault } from "../base/faults.ts";
import { findProgram } from "../toolchain/programs.ts";
import { isRoot, NOBODY_ID } from "./system.ts";
import type { Volume } from "./types.ts";

const MIB = 2 ** 20;
const MAX_TMPFS_MEMORY_FRACTION = 0.1;

/** The working directory remains the directory beneath the mount, and receives the exported files. */
const HOLDER_SCRIPT = `
  set -e
  directory=$1 size=$2 type=$3 owner=$4; shift 4
  if [ "$type" = ext4 ]; then
    trap 'rm -f image' EXIT
    truncate -s "$size" image
    mkfs.ext4 -q -m 0 -b 4096 -i 8192 -I 256 -O ^has_journal,^resize_inode -E lazy_itable_init=1,nodiscard image >&2
    mount -n -t ext4 -o loop,nosuid,nodev,noinit_itable image "$directory"
    rm image
  else
    mount -n -t tmpfs -o "size=$size,nr_inodes=$((size / 4096)),mode=755,nosuid,nodev" tmpfs "$directory"
  fi
  for name; do
    mkdir -m 755 "$directory/$name"
    chown "$owner:$owner" "$directory/$name"
  done
  echo ready
  read -r name
  cp -a "$directory/$name" .`;

/**
 * Mounts a volume with the subdirectories `names` over `directory`, visible only to a program that is given it. Returns
 * undefined if the host does not allow one. Its capacity exceeds `limitBytes`, so that exceeding the limit is measurable.
 */
export async function createVolume(
  directory: string,
  names: string[],
  limitBytes: number,
): Promise<Volume | undefined> {
  const [unshare, nsenter] = [findProgram("unshare"), findProgram("nsenter")];
  if (!unshare || !nsenter) return undefined;
  const options = { unshare, nsenter, directory: await realpath(directory), names };
  const volume = isRoot() && (await mountVolume(options, "ext4", Math.ceil(1.1 * limitBytes) + 8 * MIB));
  // tmpfs undoes a failed `fallocate`, so there must be room for one more file of the maximum size.
  const tmpfsBytes = 2 * limitBytes + MIB;
  const machineMemoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  if (volume || tmpfsBytes > MAX_TMPFS_MEMORY_FRACTION * machineMemoryBytes) return volume || undefined;
  return mountVolume(options, "tmpfs", tmpfsBytes);
}

async function mountVolume(
  { unshare, nsenter, directory, names }: { unshare: string; nsenter: string; directory: string; names: string[] },
  type: "ext4" | "tmpfs",
  sizeBytes: number,
): Promise<Volume | undefined> {
  const namespaceArguments = ["--mount", ...(isRoot() ? [] : ["--map-root-user"])];
  const scriptArguments = [directory, `${sizeBytes}`, type, isRoot() ? `${NOBODY_ID}` : "0", ...names];
  const holder = spawn(unshare, [...namespaceArguments, "/bin/sh", "-c", HOLDER_SCRIPT, "volume", ...scriptArguments], {
    cwd: directory,
    env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" },
    detached: true,
  });
  await once(holder, "spawn");
  holder.stdin.on("error", () => {});
  const [closed, stderr] = [once(holder, "close"), text(holder.stderr)];
  if (!(await Promise.race([once(holder.stdout, "data"), closed.then(() => false)]))) return undefined;

  const readUsedBytes = async () => {
    const { blocks, bfree, bsize } = await statfs(`/proc/${holder.pid}/root${directory}`);
    return (blocks - bfree) * bsize;
  };
  const initialBytes = await readUsedBytes();
  const userArguments = isRoot() ? [] : ["--user", "--preserve-credentials"];
  return {
    commandPrefix: [nsenter, `--target=${holder.pid}`, "--mount", ...userArguments, "--"],
    memoryBytes: type === "tmpfs" ? sizeBytes : 0,
    measureUsedBytes: async () => (await readUsedBytes()) - initialBytes,
    async exportDirectory(name) {
      holder.stdin.end(`${name}\n`);
      const [status] = await closed;
      if (status === 0) return true;
      if (/: File name too long$/m.test(await stderr)) return false;
      throw new HarnessFault(`the sandbox's ${name} directory could not be copied; the disk may be full`, {
        cause: new Error((await stderr).slice(-1000)),
      });
    },
    async [Symbol.asyncDispose]() {
      holder.stdin.end();
      await closed;
    },
  };
}
