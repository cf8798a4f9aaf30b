/**
 * A sandbox is two nested bubblewrap processes. The outer one owns the network and PID namespaces, and runs the relay
 * and strace. The inner one runs the program, from which both are hidden. As root, the outer one mounts first, so that
 * paths under a mode-0700 home work, and then drops to `nobody`, because RLIMIT_NPROC does not apply to root.
 */
import { basename, dirname, join } from "node:path";
import { isInside } from "./directories.ts";
import { buildGpuArguments, buildSystemArguments, ETC_FILES, isRoot, NOBODY_ID, SYSTEM_PATHS } from "./system.ts";
import { TRACE_ARGUMENTS } from "./trace.ts";
import type { Program } from "./types.ts";

/** The first line of stdout. A failure before it is the sandbox's, not the program's. */
export const START_MARKER = "sandbox started\n";
/**
 * Prefixes the stderr line that reports whether the relay is listening. The relay starts concurrently with the program.
 */
export const RELAY_STATUS_PREFIX = "relay status: ";
export const SOCKET_NAME = "port.sock";
export const FILTER_NAME = "seccomp.bpf";

/** Paths with symlinks resolved. `setpriv` is required as root, and `strace` for tracing. */
export interface ToolPaths {
  bwrap: string;
  setpriv?: string;
  strace?: string;
}

/** `setupDirectory` is on the host, and contains the seccomp filter, the /etc files and the relay's socket. */
export function buildBubblewrapArguments(program: Program, tools: ToolPaths, setupDirectory: string): string[] {
  const { mounts, limits, port } = program;
  const sharedArguments = [
    ...buildSystemArguments(),
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    ...(program.gpu ? buildGpuArguments() : []),
  ];
  const getStagedPath = (index: number) => `/stage/${index}`;
  const getBindFlag = (writable?: boolean) => (writable ? "--bind" : "--ro-bind");
  // Each tool is mounted with its installation prefix, where conda stores its shared libraries.
  const getStagedToolPath = (name: keyof ToolPaths) =>
    join("/stage", name, basename(dirname(tools[name]!)), basename(tools[name]!));

  const outerArguments = [
    ...(isRoot() ? [] : ["--unshare-user"]),
    ...["--unshare-net", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--new-session", "--info-fd", "4"],
    ...sharedArguments,
    // The kernel lets the inner sandbox mount /proc only if a procfs with no overlaid mounts is visible.
    ...["--dir", "/tmp", "--dir", "/stage", "--bind", "/proc", "/stage/proc"],
    ...["--bind", setupDirectory, "/stage/setup", "--ro-bind", process.execPath, "/stage/node"],
    ...Object.entries(tools).flatMap(([name, path]) => ["--ro-bind", dirname(dirname(path)), `/stage/${name}`]),
    ...mounts.flatMap(({ source, writable }, index) => [getBindFlag(writable), source, getStagedPath(index)]),
    ...["--chdir", "/", "--clearenv", "--setenv", "PATH", "/usr/bin:/bin"],
    ...(port ? ["--setenv", "RELAY", `(${startRelay})("/stage/setup/${SOCKET_NAME}", ${port})`] : []),
  ];
  // PID 1 remains root: the kernel would not deliver bubblewrap's parent-death signal to `nobody`.
  const buildDropRootArguments = () => [
    ...["/bin/bash", "--norc", "-c", '"$@"; exit', "root"],
    ...[getStagedToolPath("setpriv"), `--reuid=${NOBODY_ID}`, `--regid=${NOBODY_ID}`, "--clear-groups"],
  ];
  // Closes inherited file descriptors above 3, which carries the trace.
  // Node's pipes are sockets, on which /dev/stderr cannot be opened, so `cat` provides a real pipe.
  const outerScript = `
    set -o pipefail
    for path in /proc/self/fd/*; do fd=\${path##*/}; if ((fd > 3)); then exec {fd}>&-; fi; done
    echo 1000 >/proc/self/oom_score_adj
    if [ -n "$RELAY" ]; then
      { read -r relay_status < <(exec /stage/node -e "$RELAY" 2>&1); echo "${RELAY_STATUS_PREFIX}$relay_status"; } >&2 3>&- &
    fi
    "$@" 5</stage/setup/${FILTER_NAME} 2>&1 | cat`;

  const innerArguments = [
    getStagedToolPath("bwrap"),
    ...["--unshare-all", "--share-net", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"],
    ...[
      "--cap-drop",
      "ALL",
      "--seccomp",
      "5",
      "--uid",
      `${NOBODY_ID}`,
      "--gid",
      `${NOBODY_ID}`,
      "--hostname",
      "sandbox",
    ],
    ...sharedArguments,
    ...Object.keys(ETC_FILES).flatMap((name) => ["--ro-bind", `/stage/setup/${name}`, `/etc/${name}`]),
    ...listTmpfsPaths(program).flatMap((path) => ["--size", `${limits.memoryBytes}`, "--tmpfs", path]),
    ...mounts.flatMap(({ target, writable }, index) => [getBindFlag(writable), getStagedPath(index), target]),
    ...buildAliasArguments(program),
    ...["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", program.cwd, "--clearenv"],
    ...Object.entries(program.env).flatMap(([name, value]) => ["--setenv", name, value]),
  ];
  // A server may run in the background: `kill -0 -1` succeeds while any other process remains in the sandbox.
  const innerScript = `
    exec 3>&-
    umask 022
    ulimit -c 0 -u ${limits.processes} -f ${Math.ceil(limits.diskBytes / 1024) + 1} || exit
    printf '${START_MARKER}'
    ${port ? `"$@" || exit; while kill -0 -1 2>/dev/null; do sleep 0.5; done` : `exec "$@"`}`;

  return [
    ...outerArguments,
    ...(tools.setpriv ? buildDropRootArguments() : []),
    ...["/bin/bash", "--norc", "-c", outerScript, "outer"],
    ...(tools.strace ? [getStagedToolPath("strace"), ...TRACE_ARGUMENTS] : []),
    ...innerArguments,
    ...["/bin/bash", "--norc", "-c", innerScript, "sandbox", ...program.command],
  ];
}

export function listTmpfsPaths({ tmpfsPaths: temporary }: Program): string[] {
  return ["/dev/shm", ...temporary];
}

/** Aliases are symlinks rather than mounts, so that a trace reports one path per file. */
function buildAliasArguments({ mounts, tmpfsPaths: temporary }: Program): string[] {
  const reservedPaths = [
    ...SYSTEM_PATHS,
    "/proc",
    "/dev",
    ...mounts.flatMap((mount) => (mount.writable ? [] : mount.target)),
  ];
  const mountPoints = [...temporary, ...mounts.map(({ target }) => target)];
  return mounts.flatMap(({ target, aliases = [] }) =>
    aliases.flatMap((alias) => {
      const overlaps = reservedPaths.some((path) => isInside(alias, path));
      if (overlaps || [...reservedPaths, ...mountPoints].some((path) => isInside(path, alias))) return [];
      reservedPaths.push(alias);
      return ["--symlink", target, alias];
    }),
  );
}

/** Forwards `socketPath` to `port`. It is serialised as source text, so it must not reference outer variables. */
function startRelay(socketPath: string, port: number): void {
  const net = process.getBuiltinModule("node:net");
  const server = net.createServer((hostSocket) => {
    const programSocket = net.connect({ host: "127.0.0.1", port, noDelay: true });
    hostSocket.pipe(programSocket).pipe(hostSocket);
    programSocket.on("error", () => hostSocket.end());
    hostSocket.on("error", () => {}).on("close", () => programSocket.destroy());
  });
  server.listen(socketPath, () => console.log("listening"));
}
