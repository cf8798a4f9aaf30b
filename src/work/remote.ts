import { addAbortListener } from "node:events";
import { setImmediate } from "node:timers/promises";
import { computeSha256 } from "../base/hash.ts";
import { startPeriodicTask } from "./periodic-task.ts";
import {
  canServeQueue,
  formatDatabaseError,
  getQueueName,
  HEARTBEAT_INTERVAL_MS,
  type JobPayload,
  type Log,
  type Notifications,
  openQueue,
  type Queue,
  type QueueAddress,
  type StoredJobResult,
} from "./queue.ts";
import { type Job, type JobControl, unwrapJobResult, type Workers, WorkOutage } from "./work.ts";

export interface RemoteOptions extends QueueAddress {
  slots: number;
  /** A job is requeued if its worker sends no heartbeat for this long. pg-boss requires at least 10. */
  heartbeatSeconds: number;
  /** How long a job waits for the database, or for a capable worker, before `run` throws `WorkOutage`. */
  timeoutMs?: number;
  hasBlob(digest: string): boolean;
  log: Log;
}

const POLL_INTERVAL_MS = 1000;
const RECLAIM_INTERVAL_MS = 3000;
/** A job fails with a harness fault after this many workers have crashed or stopped while running it. */
const MAX_ATTEMPTS = 5;
/** pg-boss's maximum for `expireInSeconds`. Jobs enforce their own timeouts. */
const MAX_JOB_SECONDS = 14 * 86_400;

interface PendingJob {
  id: string;
  queue: string;
  json: string;
  needs: string[];
  /** Identical concurrent jobs share one row. */
  callers: Set<JobControl & PromiseWithResolvers<StoredJobResult["settled"]>>;
  blockedSinceMs?: number | undefined;
}

interface JobRow {
  id: string;
  name: string;
  state: "created" | "retry" | "active" | "completed" | "cancelled" | "failed";
  output: JobPayload | null;
}

/**
 * Runs jobs on other machines. A job's id is the hash of its description and its row outlives the caller, so a
 * restarted validator that resubmits the job finds it running or completed.
 */
export async function openRemoteWorkers(options: RemoteOptions): Promise<Workers> {
  const workers = new RemoteWorkers(options);
  await workers.open();
  return workers;
}

class RemoteWorkers implements Workers {
  readonly slots: number;
  private readonly options: RemoteOptions;
  private readonly resources = new AsyncDisposableStack();
  private queue!: Queue;
  private triggerSync = () => {};
  private readonly pendingJobs = new Map<string, PendingJob>();
  private readonly unsentIds = new Set<string>();
  private readonly finishedIds = new Set<string>();
  /**
   * Jobs whose results were returned. Their rows remain until `deleteFinishedJobs`, since the caller may not have
   * persisted the results yet.
   */
  private readonly deliveredIds = new Set<string>();
  private readonly createdQueues = new Set<string>();
  private readonly workers = new Map<string, { offers: string[]; lastHeartbeatMs: number }>();
  private lastPollMs = 0;
  private reachableSinceMs = performance.now();
  private outageReason: string | undefined;

  constructor(options: RemoteOptions) {
    this.options = options;
    this.slots = options.slots;
  }

  async open(): Promise<void> {
    const onMessage = (message?: Notifications["validator"]) => this.handleNotification(message);
    const onError = (error: unknown) => this.recordOutage(error);
    this.queue = this.resources.use(await openQueue(this.options, "validator", { onMessage, onError }));
    this.triggerSync = this.resources.use(
      startPeriodicTask(POLL_INTERVAL_MS, () => this.syncWithDatabase().catch(onError)),
    ).wake;
    this.resources.use(startPeriodicTask(RECLAIM_INTERVAL_MS, () => this.reclaimExpiredJobs().catch(onError)));
    this.resources.use(startPeriodicTask(POLL_INTERVAL_MS, async () => this.reportBlockedJobs()));
  }

  async run(job: Job, control: JobControl): Promise<unknown> {
    control.signal.throwIfAborted();
    const [queue, json] = [getQueueName(job), JSON.stringify(job.input)];
    const id = computeSha256(queue + json + (job.nonce ?? "")).replace(
      /^(.{8})(.{4})(.{4})(.{4})(.{12}).*/,
      "$1-$2-$3-$4-$5",
    );
    const pendingJob = this.pendingJobs.getOrInsert(id, { id, queue, json, needs: job.needs, callers: new Set() });
    const caller = { ...control, ...Promise.withResolvers<StoredJobResult["settled"]>() };
    using _abortListener = addAbortListener(control.signal, () => caller.reject(control.signal.reason));
    pendingJob.callers.add(caller);
    this.deliveredIds.delete(id);
    this.unsentIds.add(id);
    this.triggerSync();
    try {
      return unwrapJobResult(await caller.promise);
    } finally {
      pendingJob.callers.delete(caller);
      if (pendingJob.callers.size === 0 && this.pendingJobs.get(id) === pendingJob) this.pendingJobs.delete(id);
    }
  }

  async deleteFinishedJobs(): Promise<string[] | "busy"> {
    const rows = await this.selectRows("true");
    const isUndelivered = (row: JobRow) => row.state === "completed" && !this.deliveredIds.has(row.id);
    const isInUse = (row: JobRow) => row.state === "active" || this.pendingJobs.has(row.id);
    const retainedDigests = rows.filter(isUndelivered).flatMap((row) => parseJobResult(row)!.stored);
    await this.deleteRows(rows.filter((row) => !isUndelivered(row) && !isInUse(row)));
    return rows.some(isInUse) ? "busy" : retainedDigests;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.resources.disposeAsync();
  }

  private handleNotification(message?: Notifications["validator"]): void {
    if (message && "offers" in message) {
      if (!this.workers.has(message.worker)) this.options.log.info(message, "worker joined");
      this.workers.set(message.worker, { offers: message.offers, lastHeartbeatMs: performance.now() });
    } else if (message && "progress" in message) {
      for (const caller of this.pendingJobs.get(message.id)?.callers ?? []) caller.onProgress(message.progress);
    } else {
      if (message) this.finishedIds.add(message.finished);
      else this.lastPollMs = 0;
      this.triggerSync();
    }
  }

  /** Inserts new jobs and collects results, each in a batched statement. */
  private async syncWithDatabase(): Promise<void> {
    // Yields, so that jobs submitted in the same tick form one batch.
    await setImmediate();
    const unsentJobs = this.drainPendingJobs(this.unsentIds);
    await this.sendJobs(unsentJobs);
    const isPollDue = performance.now() - this.lastPollMs >= POLL_INTERVAL_MS / 2;
    if (isPollDue) this.lastPollMs = performance.now();
    const jobsToCheck = new Set([
      ...unsentJobs,
      ...this.drainPendingJobs(this.finishedIds),
      ...(isPollDue ? this.pendingJobs.values() : []),
    ]);
    if (jobsToCheck.size === 0 && !isPollDue) return;
    const jobs = [...jobsToCheck];
    const queueNames = [...new Set(jobs.map(({ queue }) => queue))];
    const rows = await this.selectRows("name = ANY($1) AND id = ANY($2::uuid[])", [
      queueNames,
      jobs.map(({ id }) => id),
    ]);
    await this.collectResults(jobs, new Map(rows.map((row) => [row.id, row])));
    if (this.outageReason) this.options.log.info({}, "job database connection restored");
    this.outageReason = undefined;
  }

  private async sendJobs(jobs: PendingJob[]): Promise<void> {
    const { boss, flush, notify } = this.queue;
    const { heartbeatSeconds } = this.options;
    const limits = { heartbeatSeconds, retryLimit: MAX_ATTEMPTS - 1, expireInSeconds: MAX_JOB_SECONDS };
    for (const [queue, batch] of Map.groupBy(jobs, (job) => job.queue)) {
      if (!this.createdQueues.has(queue)) {
        await boss.createQueue(queue);
        await flush();
        this.createdQueues.add(queue);
      }
      // An insert with an existing id is a no-op.
      await boss.insert(
        queue,
        batch.map(({ id, json }) => ({ id, data: { json }, ...limits })),
      );
      notify("workers", { queue });
    }
  }

  private async collectResults(jobs: PendingJob[], rows: Map<string, JobRow>): Promise<void> {
    for (const job of jobs) {
      const row = rows.get(job.id);
      if (!row) this.unsentIds.add(job.id);
      if (!row || ["created", "retry", "active"].includes(row.state)) continue;
      const result = parseJobResult(row);
      const message =
        `job ${job.id} failed after ${MAX_ATTEMPTS} attempts: each worker exited or missed its heartbeat ` +
        `(work.heartbeat_seconds = ${this.options.heartbeatSeconds})`;
      const outcome = result?.settled ?? { blame: "harness", message };
      const hasAllBlobs = result?.stored.every(this.options.hasBlob) ?? true;
      // Deletes the row after a failure or a lost blob, so that resubmitting runs the job again.
      if ("blame" in outcome || !hasAllBlobs) await this.deleteRows([row]);
      else this.deliveredIds.add(job.id);
      if (!hasAllBlobs) continue;
      if ("blame" in outcome) this.options.log.warn({ worker: result?.worker, blame: outcome.blame }, "a job failed");
      for (const caller of this.pendingJobs.get(job.id)?.callers ?? []) caller.resolve(outcome);
      this.pendingJobs.delete(job.id);
    }
  }

  /**
   * Requeues jobs whose heartbeat expired. After a database outage, live workers get `heartbeatSeconds` to reconnect.
   */
  private async reclaimExpiredJobs(): Promise<void> {
    const reachableMs = performance.now() - this.reachableSinceMs;
    if (!this.outageReason && reachableMs > 1000 * this.options.heartbeatSeconds) await this.queue.boss.supervise();
  }

  private reportBlockedJobs(): void {
    const { heartbeatSeconds, timeoutMs = 30_000, log } = this.options;
    const nowMs = performance.now();
    for (const [worker, { lastHeartbeatMs }] of this.workers) {
      if (this.outageReason || nowMs - Math.max(lastHeartbeatMs, this.reachableSinceMs) < 1000 * heartbeatSeconds)
        continue;
      this.workers.delete(worker);
      log.warn({ worker }, "worker heartbeat timed out");
    }
    const liveWorkers = [...this.workers.values()];
    for (const [queue, jobs] of Map.groupBy(this.pendingJobs.values(), (job) => job.queue)) {
      const hasCapableWorker = liveWorkers.some(({ offers }) => canServeQueue(queue, offers));
      const noWorkerReason = `no worker offers all of: ${jobs[0]!.needs.join(", ") || "anything"}`;
      const reason = this.outageReason ?? (hasCapableWorker ? undefined : noWorkerReason);
      for (const job of jobs) {
        job.blockedSinceMs = reason ? (job.blockedSinceMs ?? nowMs) : undefined;
        const blockedMs = nowMs - (job.blockedSinceMs ?? nowMs);
        for (const caller of reason ? job.callers : []) {
          if (blockedMs >= timeoutMs) caller.reject(new WorkOutage(reason));
          else if (blockedMs > HEARTBEAT_INTERVAL_MS) caller.onProgress({ stage: "waiting", message: `(${reason})` });
        }
      }
    }
  }

  private recordOutage(error: unknown): void {
    if (!this.outageReason) this.options.log.warn({}, formatDatabaseError(error));
    // This text is published, so it contains no host or user name.
    this.outageReason = "the job database is unavailable";
    this.reachableSinceMs = performance.now();
  }

  private drainPendingJobs(ids: Set<string>): PendingJob[] {
    const jobs = [...ids].flatMap((id) => this.pendingJobs.get(id) ?? []);
    ids.clear();
    return jobs;
  }

  /** Queries pg-boss's documented job table directly, because its API looks up one id per call. */
  private async selectRows(where: string, values: unknown[] = []): Promise<JobRow[]> {
    const sql = `SELECT id, name, state, output FROM ${this.options.schema}.job WHERE ${where}`;
    return (await this.queue.boss.getDb().executeSql(sql, values)).rows;
  }

  private async deleteRows(rows: JobRow[]): Promise<void> {
    for (const [queue, batch] of Map.groupBy(rows, (row) => row.name)) {
      await this.queue.boss.deleteJob(
        queue,
        batch.map(({ id }) => id),
      );
      for (const { id } of batch) this.deliveredIds.delete(id);
    }
  }
}

function parseJobResult({ state, output }: JobRow): StoredJobResult | undefined {
  return state === "completed" ? JSON.parse(output!.json) : undefined;
}
