// Runs `tiltyard validator run --once` as a child process, and follows its log.
import { type ChildProcess, spawn } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { CLI_PATH } from "./arena.ts";

export const PHASES = ["admission", "duel", "publishing"] as const;
export type Phase = (typeof PHASES)[number];

/** The work in progress. `entry` is the challenger's name. */
export interface Activity {
  entry: string;
  phase: Phase;
}

const PHASE_BY_STAGE: Record<string, Phase> = {
  fetching: "admission",
  checking: "admission",
  materializing: "duel",
  evaluating: "duel",
  publishing: "publishing",
};

/** The wall clock of the child processes that are started with `execArgv` and `env`. */
export function createOffsetClock(path: string) {
  const offsetMs = new Float64Array(1);
  writeFileSync(path, offsetMs);
  return {
    execArgv: ["--import", import.meta.resolve("./clock-offset.ts")],
    env: { FAULTS_CLOCK_FILE: path },
    addOffset(stepMs: number): void {
      offsetMs[0]! += stepMs;
      writeFileSync(path, offsetMs, { flag: "r+" });
    },
  };
}

export class ValidatorProcess {
  readonly clock: ReturnType<typeof createOffsetClock>;
  readonly logPath: string;
  readonly decidedEntries = new Set<string>();
  /** Undefined during start-up, between entries and while the queue is paused. */
  activity: Activity | undefined;
  private readonly arenaDirectory: string;
  private child: ChildProcess | undefined;

  /** `logDirectory` must be outside the file system that is filled. */
  constructor(arenaDirectory: string, logDirectory: string) {
    this.arenaDirectory = arenaDirectory;
    this.logPath = join(logDirectory, "validator.log");
    this.clock = createOffsetClock(join(logDirectory, "clock-offset"));
  }

  /** Resolves when the process has exited. `message` is the error that it printed. */
  run(): Promise<{ code: number | null; signal: string | null; message: string }> {
    const args = [...this.clock.execArgv, CLI_PATH, "validator", "run", "--once", "--arena", this.arenaDirectory];
    const env = { ...process.env, ...this.clock.env };
    const child = spawn(process.execPath, args, { env, stdio: ["ignore", "ignore", "pipe"] });
    this.child = child;
    const errorLines: string[] = [];
    createInterface(child.stderr).on("line", (line) => {
      this.appendLog(line);
      if (line.startsWith('{"level"') && line.endsWith("}")) this.updateActivity(JSON.parse(line));
      else errorLines.push(line.trim());
    });
    return new Promise((resolve, reject) =>
      child.on("error", reject).on("close", (code, signal) => {
        this.activity = undefined;
        resolve({ code, signal, message: errorLines.slice(0, 2).join(" ").replaceAll(this.arenaDirectory, "ARENA") });
      }),
    );
  }

  /** Returns false if the process has exited. */
  sendSignal(signal: NodeJS.Signals): boolean {
    if (signal === "SIGKILL") this.activity = undefined;
    return this.child?.kill(signal) ?? false;
  }

  appendLog(line: string): void {
    appendFileSync(this.logPath, `${line}\n`);
  }

  private updateActivity({ msg, stage }: { msg: string; stage?: string }): void {
    if (stage !== undefined) {
      const [, entry, stageName = ""] = /^\w+ (\w+)\/entry: (\w+)(?: king| challenger)?$/.exec(stage) ?? [];
      const phase = PHASE_BY_STAGE[stageName];
      this.activity = entry && phase ? { entry, phase } : undefined;
    } else if (this.activity && (msg === "challenge decided" || msg === "not admitted")) {
      this.decidedEntries.add(this.activity.entry);
      this.activity = { ...this.activity, phase: "publishing" };
    }
  }
}
