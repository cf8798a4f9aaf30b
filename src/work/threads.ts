import { addAbortListener } from "node:events";
import { availableParallelism } from "node:os";
import { MessageChannel } from "node:worker_threads";
import { Piscina } from "piscina";
import { HarnessFault } from "../base/faults.ts";
import { resolveModuleUrl } from "../base/paths.ts";
import {
  type HandlerSource,
  type Job,
  type JobControl,
  type JobOutcome,
  unwrapJobResult,
  type Workers,
} from "./work.ts";

/** The time that an aborted job has to stop its sandboxes and delete its files before its thread is terminated. */
const CLEANUP_TIMEOUT_MS = 5000;

/** Runs jobs on local worker threads, which start lazily. */
export function openThreadPool(source: HandlerSource, threadCount = availableParallelism()): Workers {
  const pool = new Piscina({
    filename: resolveModuleUrl("./thread", import.meta.url).href,
    workerData: source,
    minThreads: 0,
    maxThreads: threadCount,
    idleTimeout: 60_000,
    // A thread blocked in `Atomics.wait` between jobs would not process child exits or timers.
    atomics: "disabled",
    // A larger young generation is scavenged so rarely that dead typed arrays trigger a full GC on every unit.
    resourceLimits: { maxYoungGenerationSizeMb: 24 },
  });
  // A thread that exits between jobs is replaced on demand; one that exits during a job rejects that job.
  pool.on("error", () => {});
  const runningJobs = new Set<Promise<unknown>>();
  let lastExclusiveJob: Promise<unknown> = Promise.resolve();

  async function runOnThread(job: Job, { signal, onProgress }: JobControl): Promise<unknown> {
    signal.throwIfAborted();
    const { port1, port2 } = new MessageChannel();
    const terminateController = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    using _abortListener = addAbortListener(signal, () => {
      port1.postMessage("stop");
      timer = setTimeout(() => terminateController.abort(), CLEANUP_TIMEOUT_MS);
    });
    port1.on("message", onProgress);
    try {
      const outcome: JobOutcome = await pool
        .run({ input: job.input, port: port2 }, { transferList: [port2] as never, signal: terminateController.signal })
        // An uncaught exception's message may quote held-out text, and a fault's message is published.
        .catch((cause) => Promise.reject(new HarnessFault("a worker thread exited unexpectedly", { cause })));
      return unwrapJobResult(outcome);
    } finally {
      clearTimeout(timer);
      port1.close();
      // biome-ignore lint/correctness/noUnsafeFinally: an aborted job's result is incomplete and must be discarded
      if (signal.aborted) throw signal.reason;
    }
  }

  return {
    // Two jobs per thread, so that no thread idles while a result is being stored.
    slots: 2 * threadCount,
    run(job, control) {
      const result = Promise.allSettled(job.isExclusive ? [...runningJobs] : [lastExclusiveJob]).then(() =>
        runOnThread(job, control),
      );
      if (job.isExclusive) lastExclusiveJob = result;
      runningJobs.add(result);
      return result.finally(() => runningJobs.delete(result));
    },
    async [Symbol.asyncDispose]() {
      await Promise.allSettled([...runningJobs]);
      await pool.destroy();
    },
  };
}
