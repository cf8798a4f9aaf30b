/**
 * Measures the time for which this process was paused (SIGSTOP, a cgroup freezer, a paused VM). A dedicated thread
 * does so, because a late timer cannot distinguish a pause from a blocked event loop.
 */
import { Worker } from "node:worker_threads";

const HEARTBEAT = { intervalMs: 100, minPauseMs: 250 };
const HEARTBEAT_TIMEOUT_MS = 5000;

/** Shared with the thread, in nanoseconds: the time of its last heartbeat, and the total pause. */
let sharedState: BigInt64Array | undefined;

/** The total pause since the first call. */
export function getPausedMs(): number {
  if (!sharedState) {
    sharedState = new BigInt64Array(new SharedArrayBuffer(16));
    sharedState[0] = process.hrtime.bigint();
    const workerData = { sharedState, ...HEARTBEAT };
    const source = `(${runHeartbeat})(process.getBuiltinModule("node:worker_threads").workerData)`;
    new Worker(source, { eval: true, execArgv: [], env: {}, workerData }).unref();
  }
  // After a pause, the caller may resume before the heartbeat thread has recorded it.
  for (;;) {
    const lastHeartbeatNs = Atomics.load(sharedState, 0);
    if (Number(process.hrtime.bigint() - lastHeartbeatNs) / 1e6 <= HEARTBEAT.intervalMs + HEARTBEAT.minPauseMs) break;
    // The first wait may itself span a pause.
    const hasTimedOut = () => Atomics.wait(sharedState!, 0, lastHeartbeatNs, HEARTBEAT_TIMEOUT_MS) === "timed-out";
    if (hasTimedOut() && hasTimedOut()) break;
  }
  return Number(Atomics.load(sharedState, 1)) / 1e6;
}

/** Serialised as source text, so it must not reference outer variables. */
function runHeartbeat({ sharedState, intervalMs, minPauseMs }: typeof HEARTBEAT & { sharedState: BigInt64Array }) {
  const { existsSync, readFileSync } = process.getBuiltinModule("node:fs");
  const path = "/proc/thread-self/schedstat";
  const hasSchedstat = existsSync(path);
  // Time spent running or on a run queue is not a pause, since an entry can increase it by loading the machine.
  const readRunnableNs = () => {
    const [runNs = 0, waitNs = 0] = hasSchedstat ? readFileSync(path, "latin1").split(" ").map(Number) : [];
    return runNs + waitNs;
  };
  let previousRunnableNs = 0;
  for (let isFirst = true; ; isFirst = false) {
    // Preemption between the two reads would attribute its run-queue time to the wrong interval.
    const nowNs = process.hrtime.bigint();
    const runnableNs = readRunnableNs();
    if (process.hrtime.bigint() - nowNs > minPauseMs * 1e5) continue;
    const pauseNs = Number(nowNs - sharedState[0]!) - (runnableNs - previousRunnableNs) - intervalMs * 1e6;
    // A starting thread also blocks on locks that other threads hold.
    if (pauseNs > minPauseMs * (isFirst || !hasSchedstat ? 4e6 : 1e6)) Atomics.add(sharedState, 1, BigInt(pauseNs));
    previousRunnableNs = runnableNs;
    Atomics.store(sharedState, 0, nowNs);
    Atomics.notify(sharedState, 0);
    Atomics.wait(sharedState, 0, nowNs, intervalMs);
  }
}
