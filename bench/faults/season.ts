// Plays the prepared arena's queue to its end, restarting the validator as a service manager would.
import { sleep } from "../../src/base/timers.ts";
import { createSeededRandom } from "../../src/grader/random.ts";
import { ENTRIES } from "./arena.ts";
import { type FaultKind, INJECTORS, selectElement } from "./injectors.ts";
import { type Activity, PHASES, type Phase, ValidatorProcess } from "./validator-process.ts";

const POLL_INTERVAL_MS = 3;
/** The time allowed for the log lines written before SIGSTOP to arrive. */
const LOG_DRAIN_MS = 5;
const RESTART_DELAY_MS = 200;
/** Consecutive failed runs without a fault, after which the validator is considered unable to recover. */
const MAX_FAILED_RUN_COUNT = 4;
const SEASON_TIMEOUT_MS = 900_000;

/** The time spent in each activity, by `getActivityKey`. */
export type Durations = Map<string, number>;

export interface PlannedFault extends Activity {
  kind: FaultKind;
  /** Time in the activity before the fault is due. */
  delayMs: number;
  seed: string;
}

export interface InjectedFault extends Activity {
  kind: FaultKind;
  description: string;
}

const getActivityKey = ({ entry, phase }: Activity) => `${entry}/${phase}`;

/** Assigns the phases to each kind in rotation, with a random entry and a random time within the phase. */
export function planFaults(seed: string, kinds: FaultKind[], durations: Durations): PlannedFault[] {
  const random = createSeededRandom(seed);
  const rotation = Math.floor(random() * PHASES.length);
  return kinds.toSorted().map((kind, index) => {
    const phase: Phase = PHASES[(index + rotation) % PHASES.length]!;
    const { name: entry } = selectElement(
      random,
      ENTRIES.filter(({ expectedStatus }) => phase === "admission" || ["crowned", "duelled"].includes(expectedStatus)),
    );
    const delayMs = random() * (durations.get(getActivityKey({ entry, phase })) ?? 0);
    return { kind, entry, phase, delayMs, seed: `${seed}/${index}` };
  });
}

export async function playSeason(arenaDirectory: string, logDirectory: string, plannedFaults: PlannedFault[]) {
  const validator = new ValidatorProcess(arenaDirectory, logDirectory);
  const pendingFaults = new Set(plannedFaults);
  const injectedFaults: InjectedFault[] = [];
  const durations: Durations = new Map();
  const exitMessages: string[] = [];
  const problems: string[] = [];
  const deadlineMs = performance.now() + SEASON_TIMEOUT_MS;
  let [isFinished, isInjecting, failedRunCount] = [false, false, 0];

  async function superviseValidator(): Promise<void> {
    while (!isFinished) {
      const { code, signal, message } = await validator.run();
      if (code === 0) return;
      if (signal === "SIGKILL") continue;
      exitMessages.push(`exit ${code ?? signal}: ${message}`);
      if (!isInjecting && ++failedRunCount >= MAX_FAILED_RUN_COUNT)
        return void problems.push(
          `the validator failed ${failedRunCount} consecutive times without a fault: ${message}`,
        );
      await sleep(RESTART_DELAY_MS);
    }
  }

  /** A fault that missed its activity is due in another entry's same phase. All are due in the season's last phase. */
  function isDue(fault: PlannedFault, activity: Activity): boolean {
    const { decidedEntries } = validator;
    const isLastEntry = ENTRIES.every(({ name }) => name === activity.entry || decidedEntries.has(name));
    if (isLastEntry && activity.phase === "publishing") return true;
    if (fault.phase !== activity.phase) return false;
    if (fault.entry !== activity.entry) return decidedEntries.has(fault.entry);
    return durations.get(getActivityKey(activity))! >= fault.delayMs;
  }

  async function injectFault(fault: PlannedFault): Promise<void> {
    const { kind, seed } = fault;
    isInjecting = validator.sendSignal("SIGSTOP");
    await sleep(LOG_DRAIN_MS);
    const { activity } = validator;
    if (isInjecting && activity) {
      validator.appendLog(`injecting ${kind} in ${getActivityKey(activity)}`);
      const description = await INJECTORS[kind]({ arenaDirectory, validator, random: createSeededRandom(seed) });
      validator.appendLog(`injected ${kind}: ${description ?? "no target"}`);
      if (description !== undefined) injectedFaults.push({ ...activity, kind, description });
      pendingFaults.delete(fault);
      failedRunCount = 0;
    }
    isInjecting = false;
    validator.sendSignal("SIGCONT");
  }

  const supervision = superviseValidator().finally(() => {
    isFinished = true;
  });
  try {
    while (!isFinished && performance.now() < deadlineMs) {
      const startMs = performance.now();
      await sleep(POLL_INTERVAL_MS);
      const { activity } = validator;
      if (!activity) continue;
      const key = getActivityKey(activity);
      durations.set(key, (durations.get(key) ?? 0) + performance.now() - startMs);
      const dueFault = pendingFaults.values().find((fault) => isDue(fault, activity));
      if (dueFault) await injectFault(dueFault);
    }
    if (!isFinished) problems.push(`the queue was not drained within ${SEASON_TIMEOUT_MS} ms`);
  } finally {
    isFinished = true;
    validator.sendSignal("SIGKILL");
    await supervision;
  }
  return { injectedFaults, durations, exitMessages, problems };
}
