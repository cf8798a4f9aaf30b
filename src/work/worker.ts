import { addAbortListener } from "node:events";
import type { Job as Claim } from "pg-boss";
import { getErrorMessage, Interrupted } from "../base/faults.ts";
import { type Progress, throttleProgress } from "../base/progress.ts";
import { computeBackoffMs, retryWithBackoff } from "../base/retry.ts";
import type { Machine } from "./machine.ts";
import { startPeriodicTask } from "./periodic-task.ts";
import {
  canServeQueue,
  formatDatabaseError,
  HEARTBEAT_INTERVAL_MS,
  isExclusiveQueue,
  type JobPayload,
  type Log,
  type Notifications,
  openQueue,
  type Queue,
  type QueueAddress,
  type StoredJobResult,
} from "./queue.ts";
import { serializeJobResult } from "./work.ts";

export interface WorkerOptions extends QueueAddress {
  /** Identifies the worker in logs. */
  name: string;
  offers: string[];
  machine: Machine;
  signal: AbortSignal;
  log: Log;
}

const POLL_INTERVAL_MS = 1000;
const PROGRESS_INTERVAL_MS = 500;
/** A NOTIFY payload is limited to 8,000 bytes. */
const MAX_PROGRESS_MESSAGE_LENGTH = 500;
const FAILURE_BACKOFF = { initialMs: 250, maxMs: 60_000 };
/** How long a stopping worker keeps retrying the upload of finished results. */
const SHUTDOWN_TIMEOUT_MS = 10_000;

interface ActiveJob {
  claim: Claim<JobPayload>;
  abortController: AbortController;
  isComputing: boolean;
  completion?: Promise<void>;
}

/** Runs jobs until `signal` aborts, then requeues the unfinished ones. */
export async function runWorker(options: WorkerOptions): Promise<{ finished: number; handedBack: number }> {
  const worker = new Worker(options);
  await worker.run();
  return worker.counts;
}

class Worker {
  readonly counts = { finished: 0, handedBack: 0 };
  private readonly options: WorkerOptions;
  private queue!: Queue;
  private triggerFetch = () => {};
  private readonly activeJobs = new Set<ActiveJob>();
  /** The queues whose required tags are all in `options.offers`. */
  private readonly servedQueues = new Set<string>();
  private consecutiveFailureCount = 0;
  private backoffUntilMs = 0;
  private isDatabaseDown = false;

  constructor(options: WorkerOptions) {
    this.options = options;
  }

  async run(): Promise<void> {
    const { signal, log, name, offers, machine } = this.options;
    const onError = (error: unknown) => this.recordOutage(error);
    const onMessage = (message?: Notifications["workers"]) => this.addServedQueues(message ? [message.queue] : []);
    await using queue = await openQueue(this.options, "workers", { onMessage, onError });
    this.queue = queue;
    await using _heartbeatTask = startPeriodicTask(HEARTBEAT_INTERVAL_MS, () => this.sendHeartbeat().catch(onError));
    log.info({ worker: name, offers, threads: machine.threadCount }, "worker started");
    {
      await using fetchTask = startPeriodicTask(POLL_INTERVAL_MS, () => this.fetchJobs().catch(onError));
      this.triggerFetch = fetchTask.wake;
      await new Promise((resolve) => addAbortListener(signal, resolve));
    }
    const shutdownTimer = setTimeout(() => {
      for (const { abortController } of this.activeJobs) abortController.abort(signal.reason);
    }, SHUTDOWN_TIMEOUT_MS);
    await Promise.all([...this.activeJobs].map(({ completion }) => completion));
    clearTimeout(shutdownTimer);
  }

  private addServedQueues(queues: string[]): void {
    for (const queue of queues) if (canServeQueue(queue, this.options.offers)) this.servedQueues.add(queue);
    this.triggerFetch();
  }

  private async fetchJobs(): Promise<void> {
    // Exclusive queues come first, or a stream of small jobs would starve them.
    for (const queue of [...this.servedQueues].sort(
      (a, b) => Number(isExclusiveQueue(b)) - Number(isExclusiveQueue(a)),
    )) {
      const batchSize = this.getCapacity(queue);
      for (const claim of batchSize > 0 ? await this.queue.boss.fetch<JobPayload>(queue, { batchSize }) : []) {
        const activeJob: ActiveJob = { claim, abortController: new AbortController(), isComputing: true };
        this.activeJobs.add(activeJob);
        activeJob.completion = this.runJob(activeJob).finally(() => {
          this.activeJobs.delete(activeJob);
          this.triggerFetch();
        });
      }
    }
  }

  /** The number of jobs to fetch from `queue`. A thread may start one job while its previous result is uploading. */
  private getCapacity(queue: string): number {
    const { signal, machine } = this.options;
    const activeJobs = [...this.activeJobs];
    if (
      signal.aborted ||
      performance.now() < this.backoffUntilMs ||
      activeJobs.some(({ claim }) => isExclusiveQueue(claim.name))
    )
      return 0;
    if (isExclusiveQueue(queue)) return activeJobs.length === 0 ? 1 : 0;
    const computingCount = activeJobs.filter((job) => job.isComputing).length;
    return Math.min(machine.threadCount - computingCount, 2 * machine.threadCount - activeJobs.length);
  }

  private async runJob(activeJob: ActiveJob): Promise<void> {
    const { machine, name, signal, log } = this.options;
    const { boss, notify } = this.queue;
    const { claim, abortController } = activeJob;
    const onProgress = throttleProgress((progress) => {
      notify("validator", { id: claim.id, progress: truncateProgress(progress) });
    }, PROGRESS_INTERVAL_MS);
    try {
      await using job = machine.startJob();
      const computeResult = await job.compute(JSON.parse(claim.data.json), {
        signal: AbortSignal.any([signal, abortController.signal]),
        onProgress,
      });
      this.applyBackoff(computeResult.settled);
      activeJob.isComputing = false;
      this.triggerFetch();
      const uploadOutcome = await serializeJobResult(() => job.uploadBlobs(abortController.signal));
      abortController.signal.throwIfAborted();
      const result: StoredJobResult = {
        ...("blame" in uploadOutcome ? { settled: uploadOutcome, stored: [] } : computeResult),
        worker: name,
      };
      await retryWithBackoff(Error, () => this.completeJob(claim, result), {
        signal: abortController.signal,
        onOutage: (error) => this.recordOutage(error),
      });
      notify("validator", { finished: claim.id });
      this.counts.finished++;
    } catch (error) {
      log.warn({ job: claim.id, reason: getErrorMessage(error) }, "job requeued");
      this.counts.handedBack++;
      // If this also fails, the missed heartbeat requeues the job.
      await boss.fail(claim.name, claim).catch(() => {});
      notify("workers", { queue: claim.name });
    }
  }

  /** Flushes an exclusive job's result, which is too expensive to recompute after a database crash. */
  private async completeJob(claim: Claim<JobPayload>, result: StoredJobResult): Promise<void> {
    await this.queue.boss.complete(claim.name, claim, { json: JSON.stringify(result) });
    if (isExclusiveQueue(claim.name)) await this.queue.flush();
  }

  /**
   * Applies exponential backoff after consecutive failures that are not the entrant's, so that a faulty worker does not
   * claim and fail every queued job.
   */
  private applyBackoff(outcome: StoredJobResult["settled"]): void {
    this.consecutiveFailureCount =
      "blame" in outcome && outcome.blame !== "entrant" ? this.consecutiveFailureCount + 1 : 0;
    if (this.consecutiveFailureCount === 0) return;
    const backoffMs = computeBackoffMs(this.consecutiveFailureCount, FAILURE_BACKOFF);
    this.backoffUntilMs = performance.now() + backoffMs;
    // Operators filter logs by the key `restMs`.
    this.options.log.warn({ ...outcome, restMs: backoffMs }, "a job failed");
  }

  private async sendHeartbeat(): Promise<void> {
    const { name, offers, log } = this.options;
    const { boss, notify } = this.queue;
    notify("validator", { worker: name, offers });
    for (const [queue, jobs] of Map.groupBy(this.activeJobs, ({ claim }) => claim.name)) {
      const { settled: renewedIds } = await boss.touch(
        queue,
        jobs.map(({ claim }) => claim),
      );
      for (const { claim, abortController } of jobs)
        if (!renewedIds?.includes(claim.id))
          abortController.abort(new Interrupted("this worker's claim on the job expired"));
    }
    this.addServedQueues((await boss.getQueues()).map((queue) => queue.name));
    if (this.isDatabaseDown) log.info({}, "job database connection restored");
    this.isDatabaseDown = false;
  }

  private recordOutage(error: unknown): void {
    if (!this.isDatabaseDown) this.options.log.warn({}, formatDatabaseError(error));
    this.isDatabaseDown = true;
  }
}

function truncateProgress({ message, ...fields }: Progress): Progress {
  return { ...fields, ...(message && { message: message.slice(0, MAX_PROGRESS_MESSAGE_LENGTH) }) };
}
