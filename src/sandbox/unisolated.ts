import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { constants } from "node:os";
import { hasErrorCode } from "../base/faults.ts";
import { createSandboxDirectory, createWorldReadableDirectory } from "./directories.ts";
import { createTailBuffer } from "./tail-buffer.ts";
import type { ExitStatus, Mount, Program, RunningProgram } from "./types.ts";

const HOSTNAME = "127.0.0.1";

/**
 * Starts `program` without isolation or limits, for the user's own code only. Nothing can be mounted, so sandbox paths
 * in `command` and `env` are translated to host paths, and `HOST` and `PORT` are set to a free loopback port.
 */
export async function launchUnisolated(program: Program): Promise<RunningProgram> {
  await using cleanup = new AsyncDisposableStack();
  const temporaryDirectory = cleanup.use(await createSandboxDirectory()).path;
  const mounts: Mount[] = [...program.mounts];
  for (const target of program.tmpfsPaths)
    mounts.push({ target, source: await createWorldReadableDirectory(temporaryDirectory, target) });
  const toHostPath = (path: string) => {
    const mount = mounts.find(({ target }) => `${path}/`.startsWith(`${target}/`));
    return mount ? mount.source + path.slice(mount.target.length) : path;
  };
  // Translates exact matches only: Node or libtorch may be installed under the host's own /tmp or /workspace.
  const sources = new Map(mounts.map(({ source, target }) => [target, source]));
  const env = Object.fromEntries(
    Object.entries(program.env).map(([name, value]) => [name, sources.get(value) ?? value]),
  );
  const port = program.port ? await findFreePort() : 0;
  if (port) Object.assign(env, { HOST: HOSTNAME, PORT: `${port}` });

  // `cat` provides a real pipe, so /dev/stderr can be opened. Waiting for `cat` also waits for a background server.
  const script = `exec > >(cat) 2>&1; "$@" || exit; ${port ? "exec >&- 2>&-; wait $!" : ""}`;
  const child = spawn("bash", ["--norc", "-c", script, "entry", ...program.command.map(toHostPath)], {
    cwd: toHostPath(program.cwd),
    env: { ...env, PATH: `${env.PATH}:${process.env.PATH}` },
    stdio: ["ignore", "pipe", "ignore"],
    detached: true,
  });
  await once(child, "spawn");
  const log = createTailBuffer(program.limits.logBytes);
  child.stdout.on("data", log.append);
  let isStopped = false;
  const exited = once(child, "exit").then(async ([status, signal]): Promise<ExitStatus> => {
    // Waits for buffered output, with a timeout because an orphaned process may keep the pipe open.
    await once(child.stdout, "close", { signal: AbortSignal.timeout(child.stdout.closed ? 0 : 200) }).catch(() => {});
    killProcessGroup(child.pid!);
    child.stdout.destroy();
    if (isStopped) return { cause: "stopped" };
    return { cause: "exit", status: status ?? 128 + constants.signals[signal as NodeJS.Signals] };
  });
  const stop = () => {
    if (child.exitCode === null && child.signalCode === null) {
      isStopped = true;
      killProcessGroup(child.pid!);
    }
    return exited;
  };
  cleanup.defer(async () => void (await stop()));
  const resources = cleanup.move();
  return {
    pid: child.pid!,
    enforcement: null,
    address: { hostname: HOSTNAME, port },
    exited,
    stop,
    getLog: log.getText,
    getPeakMemoryBytes: () => null,
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

function killProcessGroup(pid: number): void {
  try {
    process.kill(-pid, "SIGKILL");
  } catch (error) {
    if (!hasErrorCode(error, "ESRCH", "EPERM")) throw error;
  }
}

async function findFreePort(): Promise<number> {
  await using server = createServer().listen(0, HOSTNAME);
  await once(server, "listening");
  return (server.address() as AddressInfo).port;
}
