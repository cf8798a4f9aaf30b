/** A clock that advances only while the host runs the work that it times. Use it for every timeout that assigns blame. */
import { HarnessFault } from "../faults.ts";
import { MAX_TIMER_MS } from "../timers.ts";
import { getPausedMs } from "./pauses.ts";
import { createStarvationSampler } from "./starvation.ts";

const SAMPLE_INTERVAL_MS = 250;
/** Reading /proc uses at most 1 / this of the thread's time. */
const SAMPLE_COST_RATIO = 50;
/** CPU times have a resolution of 10 ms. */
const MIN_SAMPLE_INTERVAL_MS = 50;
const MIN_CLOCK_STEP_MS = 500;
/** A timeout is extended for starvation by at most `factor` times its duration, plus `baseMs`. */
const MAX_EXTENSION = { factor: 20, baseMs: 60_000 };

export const STALL_MESSAGE = "the host stalled, so this run does not count";

/** A job's error arrives from its thread or machine as a plain `HarnessFault`, so the message identifies a stall. */
export function isStallError(error: unknown): boolean {
  return error instanceof HostStall || (error instanceof HarnessFault && error.message.startsWith(STALL_MESSAGE));
}

/** The host did not run a job for long enough to judge it. Retryable. */
export class HostStall extends HarnessFault {
  override name = "HostStall";
}

export interface Stalls {
  /** This process was stopped or frozen. Its child processes may have continued. */
  pausedMs: number;
  /** The workload was runnable while other work occupied the CPUs. */
  starvedMs: number;
  /** The wall clock jumped, in either direction, relative to the monotonic clock. Includes a system suspend. */
  clockStepMs: number;
}

export class RunClock implements Disposable {
  private readonly sampleStarvation = createStarvationSampler();
  private readonly initialPausedMs = getPausedMs();
  private readonly startMs = performance.now();
  private readonly timer = setInterval(() => this.getStalls(), SAMPLE_INTERVAL_MS).unref();
  private readonly stalls: Stalls = { pausedMs: 0, starvedMs: 0, clockStepMs: 0 };
  private lastSample = { timeMs: this.startMs, pausedMs: 0, intervalMs: MIN_SAMPLE_INTERVAL_MS };
  private wallOffsetMs = readWallOffsetMs();
  private rootPid: number | undefined;

  /** Adds the newly started process `pid` and its descendants to the workload, replacing any previous `pid`. */
  watchProcessTree(pid: number | undefined): void {
    this.rootPid = pid;
  }

  /** Monotonic time since construction, minus stalls. May decrease slightly when a sample detects starvation. */
  getElapsedMs(): number {
    for (;;) {
      const { pausedMs, starvedMs } = this.getStalls();
      const elapsedMs = performance.now() - this.startMs - pausedMs - starvedMs;
      // Repeats if a pause began between the two reads.
      if (getPausedMs() - this.initialPausedMs === pausedMs) return Math.max(0, elapsedMs);
    }
  }

  /** The totals since construction. */
  getStalls(): Stalls {
    this.updateStalls(this.lastSample.intervalMs);
    return { ...this.stalls };
  }

  /**
   * Calls `onTimeout` once this clock has advanced by `timeoutMs`, so stalls extend the timeout. If starvation exceeds
   * `MAX_EXTENSION` first, passes it a `HostStall`, which the caller must report instead of its own timeout.
   */
  setTimeout(timeoutMs: number, onTimeout: (stall?: HostStall) => void): Disposable {
    const deadlineMs = this.getElapsedMs() + timeoutMs;
    const maxStarvedMs = this.stalls.starvedMs + MAX_EXTENSION.factor * Math.max(timeoutMs, 0) + MAX_EXTENSION.baseMs;
    const checkDeadline = () => {
      this.updateStalls(MIN_SAMPLE_INTERVAL_MS);
      const remainingMs = deadlineMs - this.getElapsedMs();
      if (remainingMs <= 0) onTimeout();
      else if (this.stalls.starvedMs > maxStarvedMs) onTimeout(createStallError(this.stalls));
      else timer = scheduleCheck(Math.max(remainingMs, MIN_SAMPLE_INTERVAL_MS));
    };
    const scheduleCheck = (delayMs: number) => setTimeout(checkDeadline, Math.min(Math.max(delayMs, 1), MAX_TIMER_MS));
    let timer = scheduleCheck(timeoutMs);
    return { [Symbol.dispose]: () => clearTimeout(timer) };
  }

  [Symbol.dispose](): void {
    clearInterval(this.timer);
  }

  private updateStalls(minIntervalMs: number): void {
    const wallOffsetMs = readWallOffsetMs();
    const stepMs = Math.abs(wallOffsetMs - this.wallOffsetMs);
    if (stepMs >= MIN_CLOCK_STEP_MS) this.stalls.clockStepMs += stepMs;
    this.wallOffsetMs = wallOffsetMs;

    const timeMs = performance.now();
    const pausedMs = getPausedMs() - this.initialPausedMs;
    this.stalls.pausedMs = pausedMs;
    if (timeMs - this.lastSample.timeMs < minIntervalMs) return;
    const initialCpuUsage = process.threadCpuUsage();
    // A child process can be starved while this one is paused, and that time must be subtracted only once.
    const unpausedMs = Math.max(0, timeMs - this.lastSample.timeMs - (pausedMs - this.lastSample.pausedMs));
    this.stalls.starvedMs += Math.min(this.sampleStarvation(this.rootPid), unpausedMs);
    const { user, system } = process.threadCpuUsage(initialCpuUsage);
    const intervalMs = Math.max(SAMPLE_INTERVAL_MS, (SAMPLE_COST_RATIO * (user + system)) / 1000);
    this.lastSample = { timeMs, pausedMs, intervalMs };
  }
}

export function createStallError({ pausedMs, starvedMs, clockStepMs }: Stalls): HostStall {
  const causes = Object.entries({
    "it was paused for": pausedMs,
    "other work occupied its CPUs for": starvedMs,
    "it was suspended, or its clock was stepped, for": clockStepMs,
  })
    .filter(([, durationMs]) => durationMs >= 500)
    .map(([cause, durationMs]) => `${cause} ${Math.round(durationMs / 1000)} s`);
  return new HostStall(`${STALL_MESSAGE}: ${causes.join("; ")}`);
}

/** Wall time minus monotonic time. Repeats the reads if the thread was preempted between them. */
function readWallOffsetMs(): number {
  for (;;) {
    const monotonicMs = performance.now();
    const wallMs = Date.now();
    if (performance.now() - monotonicMs < MIN_CLOCK_STEP_MS / 10) return wallMs - monotonicMs;
  }
}
