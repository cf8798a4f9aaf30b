import { RunClock } from "../../base/clock/run-clock.ts";
import { sleep } from "../../base/timers.ts";
import { attachFaultContext, ContractViolation } from "../faults.ts";
import { type Endpoint, type SendRequest, sendHttpRequest } from "../scoring/client.ts";
import { parseVocabulary, type Vocabulary } from "../scoring/responses.ts";
import { combineSignals, createDeadline, startStopwatch } from "../timing.ts";
import { createExitErrorFactory } from "./exit-errors.ts";
import { launchServing, type RunOptions, type TraceOptions } from "./launch.ts";

/** A server that has passed its `/health` check. */
export interface Server extends AsyncDisposable {
  endpoint: Endpoint;
  /** Aborts with the causing error when the server exits or the caller's signal aborts. */
  signal: AbortSignal;
  /** Times every request to the server. */
  clock: RunClock;
  startupSeconds: number;
  getLog(): string;
  getPeakMemoryBytes(): number | null;
}

export const HEALTH_TIMEOUT_MS = 2000;
const MAX_POLL_INTERVAL_MS = 500;
const VOCABULARY_TIMEOUT_SECONDS = 60;

/** Launches `serve.sh` in a new sandbox and polls `/health` until it returns 200 or `startupSignal` aborts. */
export async function startServer(
  options: RunOptions & TraceOptions & { trained: string },
  startupSignal?: AbortSignal,
  sharedClock?: RunClock,
): Promise<Server> {
  const { config } = options;
  const createExitError = await createExitErrorFactory("serve.sh", options);
  await using cleanup = new AsyncDisposableStack();
  const clock = sharedClock ?? cleanup.use(new RunClock());
  const launchedScript = cleanup.use(await launchServing(options));
  clock.watchProcessTree(launchedScript.pid);
  const getElapsedSeconds = startStopwatch(clock);
  const exitController = new AbortController();
  launchedScript.exited.then(
    (exitStatus) => exitController.abort(createExitError(exitStatus)),
    (error) => exitController.abort(error),
  );
  const signal = combineSignals(exitController.signal, options.signal);

  const timeoutSeconds = config.startup_timeout_seconds;
  using deadline = createDeadline(
    timeoutSeconds,
    new ContractViolation(
      `serve.sh did not answer /health with 200 within ${timeoutSeconds} s (startup_timeout_seconds)`,
    ),
    combineSignals(signal, startupSignal),
    clock,
  );
  try {
    const requestOptions = { timeoutMs: HEALTH_TIMEOUT_MS, signal: deadline.signal, clock };
    while (!Buffer.isBuffer(await sendHttpRequest(launchedScript.address, "/health", requestOptions)))
      await sleep(Math.min(20 + getElapsedSeconds() * 50, MAX_POLL_INTERVAL_MS));
  } catch (error) {
    throw attachFaultContext(error, { log: launchedScript.getLog() });
  }
  const resources = cleanup.move();
  return {
    endpoint: launchedScript.address,
    signal,
    clock,
    startupSeconds: getElapsedSeconds(),
    getLog: launchedScript.getLog,
    getPeakMemoryBytes: launchedScript.getPeakMemoryBytes,
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

export async function fetchVocabulary(sendRequest: SendRequest): Promise<Vocabulary> {
  const response = await sendRequest("/vocab", undefined, VOCABULARY_TIMEOUT_SECONDS);
  if ("failure" in response) throw new ContractViolation("the /vocab request failed", response.failure);
  return parseVocabulary(response.json);
}
