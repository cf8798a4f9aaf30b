import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, chown, open, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { HarnessFault, hasErrorCode } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { obtainSandboxTool, type SandboxTool } from "../toolchain/sandbox-tools.ts";
import {
  buildBubblewrapArguments,
  FILTER_NAME,
  listTmpfsPaths,
  RELAY_STATUS_PREFIX,
  SOCKET_NAME,
  START_MARKER,
} from "./bubblewrap-arguments.ts";
import { createMemoryCgroup, findParentCgroup } from "./cgroup.ts";
import { createWorldReadableDirectory, isReadableInSandbox } from "./directories.ts";
import { buildSeccompFilter } from "./seccomp.ts";
import { ETC_FILES, isRoot, NOBODY_ID } from "./system.ts";
import { createTailBuffer } from "./tail-buffer.ts";
import { createTraceReader } from "./trace.ts";
import type { ExitStatus, Program, RunningProgram } from "./types.ts";
import { measureDiskBytes, measureMemoryBytes, readOomKillCount } from "./usage.ts";

const SIGKILL_EXIT_STATUS = 128 + 9;
const SAMPLE_INTERVAL_MS = 250;
const SAMPLES_PER_DISK_CHECK = 4;

/** Starts `program` in a new sandbox. Throws a `HarnessFault` if the sandbox itself cannot start. */
export async function launchIsolated(program: Program): Promise<RunningProgram> {
  const { limits, onAccess, volume } = program;
  if (process.platform !== "linux") throw createUnavailableError(`bubblewrap runs on Linux, not ${process.platform}`);
  const resolveTool = async (name: SandboxTool) => realpath(await obtainSandboxTool(name));
  const tools = {
    bwrap: await resolveTool("bwrap"),
    ...(isRoot() && { setpriv: await resolveTool("setpriv") }),
    ...(onAccess && { strace: await resolveTool("strace") }),
  };
  await using cleanup = new AsyncDisposableStack();
  const setupDirectory = await createWorldReadableDirectory(
    cleanup.use(await createTemporaryDirectory()).path,
    "setup",
  );
  for (const [name, content] of Object.entries({ ...ETC_FILES, [FILTER_NAME]: buildSeccompFilter() })) {
    await writeFile(join(setupDirectory, name), content);
    await chmod(join(setupDirectory, name), 0o644);
  }
  for (const { source, writable } of program.mounts)
    if (!writable && !(await isReadableInSandbox(source)))
      throw new HarnessFault(`the sandbox's user cannot read ${source}; run: chmod -R a+rX ${source}`);
  const writableDirectories = program.mounts.filter((mount) => mount.writable).map(({ source }) => source);
  if (isRoot())
    for (const directory of [setupDirectory, ...writableDirectories]) await chown(directory, NOBODY_ID, NOBODY_ID);
  // A Unix socket path is limited to 107 bytes, so the directory is addressed by file descriptor.
  const socketPath = `/proc/self/fd/${cleanup.use(await open(setupDirectory, "r")).fd}/${SOCKET_NAME}`;

  const parentCgroup = await findParentCgroup();
  // The kernel charges a tmpfs volume's pages to the cgroup, but they count toward `diskBytes`.
  const cgroupBytes = limits.memoryBytes + (volume?.memoryBytes ?? 0);
  const cgroup = cleanup.use(parentCgroup ? await createMemoryCgroup(parentCgroup, cgroupBytes) : undefined);
  const [executable, ...commandArguments] = [
    ...(cgroup?.commandPrefix ?? []),
    ...(volume?.commandPrefix ?? []),
    tools.bwrap,
    ...buildBubblewrapArguments(program, tools, setupDirectory),
  ];
  const child = spawn(executable!, commandArguments, {
    env: {},
    stdio: ["ignore", "pipe", "pipe", "pipe", "pipe"],
    // A separate process group, or Ctrl-C would reach the program and be reported as its crash.
    detached: true,
  });
  await once(child, "spawn");
  const closed = once(child, "close");
  const [, stdout, stderr, trace, info] = child.stdio as unknown as [null, Readable, Readable, Readable, Readable];
  const [setupLog, log] = [createTailBuffer(4096), createTailBuffer(limits.logBytes)];
  stderr.on("data", setupLog.append);
  const relayReady = !program.port || waitForRelay(stderr);
  const started = waitForStartMarker(stdout, setupLog.append, log.append);
  if (onAccess) createInterface({ input: trace }).on("line", createTraceReader(onAccess));
  else trace.resume();
  const pid = Number(/"child-pid": (\d+)/.exec(await text(info))?.[1]);
  if (!(await Promise.race([started, closed.then(() => false)]))) throw createUnavailableError(setupLog.getText());

  let cause: Exclude<ExitStatus["cause"], "exit"> | undefined;
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  // Killing the namespace's PID 1 makes the kernel kill the other processes; bubblewrap exits only after that.
  const killSandbox = (killCause: typeof cause) => {
    if (!isRunning()) return;
    cause ??= killCause;
    try {
      process.kill(pid, "SIGKILL");
    } catch (error) {
      if (!hasErrorCode(error, "ESRCH")) throw error;
    }
  };

  let peakBytes = 0;
  const initialOomKillCount = readOomKillCount();
  const isOverDiskLimit = async () =>
    writableDirectories.length > 0 &&
    (await (volume?.measureUsedBytes() ?? measureDiskBytes(writableDirectories))) > limits.diskBytes;
  const watchUsage = async () => {
    for (let sampleCount = 1; isRunning(); sampleCount++) {
      const memoryBytes = measureMemoryBytes(pid, listTmpfsPaths(program), limits.memoryBytes);
      peakBytes = Math.max(peakBytes, memoryBytes);
      if (memoryBytes > limits.memoryBytes) killSandbox("memory");
      else if (volume || sampleCount % SAMPLES_PER_DISK_CHECK === 0) {
        // The final check reports a failed measurement.
        if (await isOverDiskLimit().catch(() => false)) killSandbox("disk");
      }
      await sleep(SAMPLE_INTERVAL_MS, undefined, { ref: false });
    }
  };
  void watchUsage();

  const exited = closed.then(async ([status, signal]): Promise<ExitStatus> => {
    if (cause) return { cause };
    if (await cgroup?.hasExceededLimit()) return { cause: "memory" };
    if (signal) throw new HarnessFault(`the sandbox was killed externally by ${signal}`);
    if (status === SIGKILL_EXIT_STATUS && readOomKillCount() > initialOomKillCount)
      throw new HarnessFault("the machine ran out of memory before the sandbox reached its memory limit");
    return (await isOverDiskLimit()) ? { cause: "disk" } : { cause: "exit", status };
  });
  const stop = () => {
    killSandbox("stopped");
    return exited;
  };
  const settled = exited.catch(() => {});
  cleanup.defer(async () => {
    killSandbox("stopped");
    await settled;
  });
  // `closed` resolves truthy: a program that has already exited needs no relay.
  if (!(await Promise.race([relayReady, closed]))) throw createUnavailableError(setupLog.getText());
  const resources = cleanup.move();
  return {
    pid: child.pid!,
    enforcement: { memory: cgroup ? "cgroup" : "sampling", disk: volume ? "filesystem" : "sampling" },
    address: { socketPath },
    exited,
    stop,
    getLog: log.getText,
    getPeakMemoryBytes: () => peakBytes,
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

/** Splits `output` at `START_MARKER`, and resolves when the marker is received. */
function waitForStartMarker(
  stdout: Readable,
  onSetupOutput: (chunk: Buffer) => void,
  onProgramOutput: (chunk: Buffer) => void,
): Promise<true> {
  return new Promise((resolve) => {
    let buffered = Buffer.alloc(0);
    stdout.on("data", function scanForMarker(chunk: Buffer) {
      buffered = Buffer.concat([buffered, chunk]);
      const markerOffset = buffered.indexOf(START_MARKER);
      if (markerOffset < 0) return onSetupOutput(chunk);
      stdout.off("data", scanForMarker).on("data", onProgramOutput);
      onProgramOutput(buffered.subarray(markerOffset + START_MARKER.length));
      resolve(true);
    });
  });
}

function waitForRelay(stderr: Readable): Promise<boolean> {
  return new Promise((resolve) => {
    createInterface({ input: stderr }).on("line", (line) => {
      if (line.startsWith(RELAY_STATUS_PREFIX)) resolve(line === `${RELAY_STATUS_PREFIX}listening`);
    });
  });
}

function createUnavailableError(log: string): HarnessFault {
  return new HarnessFault(
    `the sandbox cannot start here (${log.trim() || "no message"}). It needs user namespaces, which most containers ` +
      "forbid and Ubuntu 24.04 restricts (sysctl kernel.apparmor_restrict_unprivileged_userns=0). " +
      "For your own code only, grade, miner check and demo take --no-sandbox",
  );
}
