import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { RunClock } from "../../../base/clock/run-clock.ts";
import { getErrorMessage, HarnessFault, hasErrorCode } from "../../../base/faults.ts";
import { sleep } from "../../../base/timers.ts";

export interface ExitStatus {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const MAX_OUTPUT_LENGTH = 2 ** 20;
const POLL_INTERVAL_MS = 100;
const SAMPLES_PER_IDLE_TIMEOUT = 10;

/** Allowlist of variables that a simulator or policy server inherits. It excludes the validator's tokens and keys. */
const INHERITED_ENV_PATTERN =
  /^(PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|DISPLAY|LD_LIBRARY_PATH|XDG_\w+|HF_HOME|HF_HUB_(CACHE|OFFLINE)|(CUDA|NVIDIA|VK|EGL|SAPIEN|ROBOTWIN|TORCH|PYTORCH|OMP|MKL|OPENBLAS)_\w+)$/;

/** A child process in its own process group. Disposal kills the entire group. */
export class Subprocess implements AsyncDisposable {
  /** The last `MAX_OUTPUT_LENGTH` characters of each stream. */
  readonly output = { stdout: "", stderr: "" };
  exitStatus: ExitStatus | undefined;
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown>;
  #outputLength = 0;

  static async start(command: string[], options: { cwd: string; env: Record<string, string> }): Promise<Subprocess> {
    const inheritedEnv = Object.entries(process.env).filter(([name]) => INHERITED_ENV_PATTERN.test(name));
    const env = { ...Object.fromEntries(inheritedEnv), ...options.env };
    const [file, ...args] = command;
    const child = spawn(file!, args, { cwd: options.cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    await once(child, "spawn").catch((error) => {
      throw new HarnessFault(`${file} cannot be started in ${options.cwd}: ${getErrorMessage(error)}`);
    });
    return new Subprocess(child);
  }

  private constructor(child: ChildProcess) {
    this.#child = child;
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]!.setEncoding("utf8").on("data", (text: string) => {
        this.#outputLength += text.length;
        this.output[stream] = (this.output[stream] + text).slice(-MAX_OUTPUT_LENGTH);
      });
    }
    // Surviving descendants would keep the pipes open and the GPU allocated.
    child.once("exit", () => this.#killGroup());
    this.#closed = once(child, "close").then(([code, signal]) => {
      this.exitStatus = { code, signal };
    });
  }

  /** The last line of stderr, truncated to 300 characters. */
  get lastErrorLine(): string {
    return this.output.stderr.trim().split("\n").at(-1)!.slice(0, 300);
  }

  /**
   * Waits until the process exits, `isReady` returns true, `timeoutSeconds` elapse, or the group has no output and uses
   * no CPU time for `idleTimeoutSeconds`. Host stalls count toward neither timeout.
   */
  async wait(options: {
    timeoutSeconds: number;
    idleTimeoutSeconds?: number;
    isReady?: () => boolean;
    signal?: AbortSignal | undefined;
  }): Promise<"exited" | "ready" | "timed-out" | "stalled"> {
    const { timeoutSeconds, idleTimeoutSeconds = Number.POSITIVE_INFINITY, isReady, signal } = options;
    using clock = new RunClock();
    clock.watchProcessTree(this.#child.pid);
    let [activity, lastActiveMs, lastSampleMs] = ["", 0, 0];
    for (;;) {
      signal?.throwIfAborted();
      if (this.exitStatus) return "exited";
      if (isReady?.()) return "ready";
      const nowMs = clock.getElapsedMs();
      if (nowMs > timeoutSeconds * 1000) return "timed-out";
      if (nowMs - lastSampleMs > (idleTimeoutSeconds * 1000) / SAMPLES_PER_IDLE_TIMEOUT) {
        const previousActivity = activity;
        [activity, lastSampleMs] = [this.#sampleActivity(), nowMs];
        if (activity !== previousActivity) lastActiveMs = nowMs;
        if (nowMs - lastActiveMs > idleTimeoutSeconds * 1000) return "stalled";
      }
      await Promise.race([this.#closed, sleep(POLL_INTERVAL_MS)]);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.exitStatus) this.#killGroup();
    await this.#closed;
  }

  /** Returns a value that changes whenever the process group writes output or uses CPU time. */
  #sampleActivity(): string {
    const ticks = readdirSync("/proc").flatMap((name) => {
      const fields = /^\d+$/.test(name) ? readStatFields(name) : [];
      return Number(fields[2]) === this.#child.pid ? [name, fields[11], fields[12]] : [];
    });
    return `${this.#outputLength} ${ticks}`;
  }

  #killGroup(): void {
    try {
      process.kill(-this.#child.pid!, "SIGKILL");
    } catch (error) {
      if (!hasErrorCode(error, "ESRCH")) throw error;
    }
  }
}

/** Returns the proc_pid_stat(5) fields after `comm`: index 2 is `pgrp`, 11 is `utime` and 12 is `stime`. */
function readStatFields(pid: string): string[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  } catch {
    return [];
  }
}

export function describeExit({ code, signal }: ExitStatus): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}
