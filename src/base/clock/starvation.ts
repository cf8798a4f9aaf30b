/** Measures the time that a workload lost because other work occupied the CPUs. Always 0 without Linux's /proc. */
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, getPriority } from "node:os";

const MS_PER_TICK = 10;
const PF_KTHREAD = 0x200000;
const SCHED_IDLE = 5;

export interface CpuUsage {
  elapsedMs: number;
  cpuCount: number;
  /** Summed over the workload's threads: the time on a CPU, and the time on a run queue. */
  runMs: number;
  waitMs: number;
  /** The CPU time of everything else. */
  otherMs: number;
}

/**
 * A sleeping workload does not wait, so it loses nothing. One that waits behind its own threads loses at most the
 * share of the machine that other work used, so it never receives more CPU time than on an idle machine.
 */
export function computeStarvedMs({ elapsedMs, cpuCount, runMs, waitMs, otherMs }: CpuUsage): number {
  const demandMs = Math.min(runMs + waitMs, cpuCount * elapsedMs);
  const parallelism = Math.max(1, demandMs / elapsedMs);
  return Math.max(0, Math.min((demandMs - runMs) / parallelism, otherMs / cpuCount, elapsedMs));
}

/**
 * Returns a function that gives the time lost since its previous call. The workload is the calling thread, and
 * `rootPid` with its descendants.
 */
export function createStarvationSampler(): (rootPid?: number) => number {
  const cpuCount = availableParallelism();
  let previous = readSnapshot(undefined);
  return (rootPid) => {
    const current = readSnapshot(rootPid);
    let [runMs, waitMs, otherMs] = [0, 0, 0];
    for (const [path, thread] of current.threads) {
      runMs += Math.max(0, thread.runMs - (previous.threads.get(path)?.runMs ?? 0));
      waitMs += Math.max(0, thread.waitMs - (previous.threads.get(path)?.waitMs ?? 0));
    }
    for (const [pid, cpuMs] of current.otherCpuMs) otherMs += Math.max(0, cpuMs - (previous.otherCpuMs.get(pid) ?? 0));
    // The hypervisor's steal time delays each running thread in proportion to its CPU time.
    const stealMs = current.stealMs - previous.stealMs;
    waitMs += (stealMs * runMs) / (runMs + otherMs || 1);
    const elapsedMs = current.timeMs - previous.timeMs;
    previous = current;
    return computeStarvedMs({ elapsedMs, cpuCount, runMs, waitMs, otherMs: otherMs + stealMs });
  };
}

/**
 * Other work is summed by process. The machine's total minus the workload's would include the workload's exited
 * processes and the kernel threads that serve it.
 */
function readSnapshot(rootPid: number | undefined) {
  const timeMs = performance.now();
  const processes = listIds("/proc").flatMap((pid) => readStat(`/proc/${pid}`) ?? []);
  const childrenByPid = Map.groupBy(processes, ({ parentPid }) => parentPid);
  const workloadPids = new Set(rootPid === undefined ? [] : [rootPid]);
  for (const pid of workloadPids) for (const child of childrenByPid.get(pid) ?? []) workloadPids.add(child.pid);

  const ownThread = readSchedstat("/proc/thread-self");
  const threads = new Map([["self", ownThread]]);
  const ownNice = getPriority();
  for (const pid of workloadPids) {
    for (const threadId of listIds(`/proc/${pid}/task`)) {
      const path = `/proc/${pid}/task/${threadId}`;
      const [stat, thread] = [readStat(path), readSchedstat(path)];
      // A thread that lowered its own priority chose to wait.
      if (stat)
        threads.set(path, stat.nice > ownNice || stat.policy === SCHED_IDLE ? { ...thread, waitMs: 0 } : thread);
    }
  }
  const otherCpuMs = new Map(
    processes
      .filter(({ pid, flags }) => !workloadPids.has(pid) && !(flags & PF_KTHREAD))
      .map(({ pid, cpuMs, childCpuMs }) => [pid, pid === process.pid ? cpuMs - ownThread.runMs : cpuMs + childCpuMs]),
  );
  const stealMs = Number(readProcFile("/proc/stat").split(/\s+/, 9)[8] ?? 0) * MS_PER_TICK;
  return { timeMs, threads, otherCpuMs, stealMs };
}

function readStat(directory: string) {
  const text = readProcFile(`${directory}/stat`);
  if (!text) return undefined;
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  // Numbered as in proc_pid_stat(5).
  const getField = (fieldNumber: number) => Number(fields[fieldNumber - 3]);
  return {
    pid: Number.parseInt(text, 10),
    parentPid: getField(4),
    flags: getField(9),
    cpuMs: (getField(14) + getField(15)) * MS_PER_TICK,
    childCpuMs: (getField(16) + getField(17)) * MS_PER_TICK,
    nice: getField(19),
    policy: getField(41),
  };
}

function readSchedstat(directory: string): { runMs: number; waitMs: number } {
  const [runNs = 0, waitNs = 0] = readProcFile(`${directory}/schedstat`).split(" ").map(Number);
  return { runMs: runNs / 1e6, waitMs: waitNs / 1e6 };
}

/** Empty if the process has exited. */
function readProcFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function listIds(directory: string): string[] {
  try {
    return readdirSync(directory).filter((name) => /^\d+$/.test(name));
  } catch {
    return [];
  }
}
