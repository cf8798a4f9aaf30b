import { urlToHttpOptions } from "node:url";
import type { RunClock } from "../base/clock/run-clock.ts";
import { InputError } from "../base/faults.ts";
import type { Document } from "../datasets/documents.ts";
import type { RunOptions } from "./execution/launch.ts";
import { ensureSandboxReadable } from "./execution/mounts.ts";
import { HEALTH_TIMEOUT_MS, type Server, startServer } from "./execution/server.ts";
import { redactError } from "./faults.ts";
import { type Evaluation, type ScoreAndAuditOptions, scoreAndAudit } from "./score-and-audit.ts";
import { sendHttpRequest } from "./scoring/client.ts";
import { runStage } from "./stages.ts";
import { combineSignals } from "./timing.ts";

export interface EvaluateOptions extends RunOptions {
  /** The directory that contains the training output (OUTPUT_DIR). */
  trained: string;
  documents: Document[];
  /** If true, the entrant must not see `documents`, so the entry's logs and raw responses are discarded. */
  heldOut: boolean;
}

/** Serves a trained entry, scores the documents, and audits the scores on a newly started server. */
export async function evaluateEntry(options: EvaluateOptions): Promise<Evaluation> {
  await using cleanup = new AsyncDisposableStack();
  const [snapshot, trained] = await runStage(
    "serve",
    options,
    async () =>
      [
        await ensureSandboxReadable(options.snapshot, options, cleanup),
        await ensureSandboxReadable(options.trained, options, cleanup),
      ] as const,
  );
  const startEntryServer = (startupSignal: AbortSignal | undefined, clock: RunClock) =>
    startServer({ ...options, snapshot, trained }, startupSignal, clock);
  try {
    const evaluation = await scoreAndAudit({ ...options, startServer: startEntryServer, shouldRestart: true });
    return options.heldOut ? roundEvaluation(evaluation) : evaluation;
  } catch (error) {
    throw options.heldOut ? redactError(error) : error;
  }
}

/**
 * Scores and audits an externally managed server. It is not restarted, so state retained between requests is not
 * detected.
 */
export async function auditServer(
  options: { url: string } & Omit<ScoreAndAuditOptions, "startServer" | "shouldRestart" | "stageTracker">,
): Promise<Evaluation> {
  const url = URL.parse(options.url);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new InputError(`"${options.url}" is not an HTTP or HTTPS URL; pass one such as http://127.0.0.1:8000`);
  const { protocol, hostname, port } = urlToHttpOptions(url);
  const endpoint = { protocol, hostname, port, path: url.pathname.replace(/\/+$/, "") };
  const signal = combineSignals(options.signal);
  const connectToServer = async (_startupSignal: AbortSignal | undefined, clock: RunClock): Promise<Server> => {
    const healthResponse = await sendHttpRequest(endpoint, "/health", { timeoutMs: HEALTH_TIMEOUT_MS, signal, clock });
    if (typeof healthResponse === "string")
      throw new InputError(`${url.origin}${endpoint.path}/health did not return 200: ${healthResponse}`);
    return {
      endpoint,
      signal,
      clock,
      startupSeconds: 0,
      getLog: () => "",
      getPeakMemoryBytes: () => null,
      async [Symbol.asyncDispose]() {},
    };
  };
  return scoreAndAudit({ ...options, startServer: connectToServer, shouldRestart: false });
}

/** Rounds every measurement, because an entry could encode held-out text in the low-order digits. */
function roundEvaluation({ raw: _, ...evaluation }: Evaluation): Evaluation {
  const roundValue = (value: number) => Number(value.toPrecision(2));
  const { audit, timing, restart, peak_memory_bytes: peakMemoryBytes } = evaluation;
  const roundMetrics = <Metrics extends object>(metrics: Metrics) =>
    Object.fromEntries(
      Object.entries(metrics).map(([name, value]) => [
        name,
        typeof value === "number" && !Number.isInteger(value) ? roundValue(value) : value,
      ]),
    ) as Metrics;
  return {
    ...evaluation,
    documents: evaluation.documents.map((loss) => (loss.answered ? { ...loss, nats: Math.round(loss.nats) } : loss)),
    audit: roundMetrics(audit),
    timing: roundMetrics(timing),
    restart: roundMetrics(restart),
    peak_memory_bytes: peakMemoryBytes && roundValue(peakMemoryBytes),
  };
}
