// Plays one undisturbed season, then seasons with faults until the requested count has been injected.
import { cp, mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { prepareArena } from "./arena.ts";
import type { FaultKind } from "./injectors.ts";
import { listBaselineProblems, listDifferences, readOutcome } from "./outcome.ts";
import { type InjectedFault, type PlannedFault, planFaults, playSeason } from "./season.ts";

const MAX_FAULTS_PER_SEASON = 50;

export interface FaultRunOptions {
  seed: string;
  faultCount: number;
  kinds: FaultKind[];
  /** Receives the logs, and a copy of each arena whose outcome is wrong. */
  outputDirectory: string;
  /** Contains the running arena. The `full-disk` fault fills its file system. */
  workDirectory: string;
}

export interface FaultReport {
  faults: InjectedFault[];
  /** The errors with which the validator exited before it was restarted. */
  exitMessages: string[];
  problems: string[];
}

export async function runFaultInjection(options: FaultRunOptions): Promise<FaultReport> {
  const { seed, faultCount, kinds, outputDirectory, workDirectory } = options;
  const [preparedDirectory, arenaDirectory] = [join(outputDirectory, "prepared"), join(workDirectory, "arena")];
  await prepareArena(preparedDirectory);

  async function playCopy(name: string, plannedFaults: PlannedFault[]) {
    const startMs = performance.now();
    await rm(arenaDirectory, { recursive: true, force: true });
    await cp(preparedDirectory, arenaDirectory, { recursive: true });
    await mkdir(join(outputDirectory, name));
    const season = await playSeason(arenaDirectory, join(outputDirectory, name), plannedFaults);
    const outcome = await readOutcome(arenaDirectory);
    const seconds = Math.round((performance.now() - startMs) / 1000);
    console.error(`${name}: ${season.injectedFaults.length} faults, ${seconds} s`);
    return { ...season, outcome };
  }

  const baseline = await playCopy("undisturbed", []);
  const baselineProblems = [...baseline.problems, ...baseline.exitMessages, ...listBaselineProblems(baseline.outcome)];
  const report: FaultReport = { faults: [], exitMessages: [], problems: [] };
  if (baselineProblems.length > 0)
    return { ...report, problems: baselineProblems.map((text) => `undisturbed: ${text}`) };

  const pendingKinds = Array.from({ length: faultCount }, (_, index) => kinds[index % kinds.length]!);
  for (let seasonNumber = 1; pendingKinds.length > 0; seasonNumber++) {
    const name = `season-${seasonNumber}`;
    // A fault that could not be injected is added to the next season, so that it does not need one of its own.
    const seasonKinds = pendingKinds.slice(0, seasonNumber * MAX_FAULTS_PER_SEASON - report.faults.length);
    const season = await playCopy(name, planFaults(`${seed}/${name}`, seasonKinds, baseline.durations));
    const problems = [...season.problems, ...listDifferences(baseline.outcome, season.outcome)];
    report.faults.push(...season.injectedFaults);
    report.exitMessages.push(...season.exitMessages);
    report.problems.push(...problems.map((text) => `${name}: ${text}`));
    if (problems.length > 0) await cp(arenaDirectory, join(outputDirectory, name, "arena"), { recursive: true });
    if (season.injectedFaults.length === 0) {
      report.problems.push(`${name}: no fault was injected`);
      break;
    }
    for (const { kind } of season.injectedFaults) pendingKinds.splice(pendingKinds.indexOf(kind), 1);
  }
  return report;
}
