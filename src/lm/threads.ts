import { parentPort, Worker } from "node:worker_threads";

type JobHandlers = Record<string, (...args: never[]) => unknown>;

/** A worker thread that runs, in FIFO order, the handlers that its module passed to `registerJobHandlers`. */
export class Thread<Handlers extends JobHandlers> {
  private readonly worker: Worker;
  private readonly pendingJobs: PromiseWithResolvers<unknown>[] = [];
  private failure?: unknown;

  constructor(moduleUrl: URL, workerData: unknown) {
    this.worker = new Worker(moduleUrl, { workerData })
      .on("message", (result) => this.pendingJobs.shift()!.resolve(result))
      .on("error", (error) => {
        this.failure = error;
        for (const { reject } of this.pendingJobs.splice(0)) reject(error);
      });
  }

  get pendingJobCount(): number {
    return this.pendingJobs.length;
  }

  run<Name extends keyof Handlers>(
    name: Name,
    ...args: Parameters<Handlers[Name]>
  ): Promise<ReturnType<Handlers[Name]>> {
    if (this.failure) return Promise.reject(this.failure);
    const pendingJob = Promise.withResolvers<unknown>();
    this.pendingJobs.push(pendingJob);
    this.worker.postMessage({ name, args });
    return pendingJob.promise as Promise<ReturnType<Handlers[Name]>>;
  }

  async stop(): Promise<void> {
    await this.worker.terminate();
  }
}

export function selectThreadByLoad<Handlers extends JobHandlers>(threads: Thread<Handlers>[]): Thread<Handlers> {
  return threads.reduce((best, thread) => (thread.pendingJobCount < best.pendingJobCount ? thread : best));
}

export function registerJobHandlers(handlers: JobHandlers): void {
  parentPort!.on("message", ({ name, args }) => parentPort!.postMessage(handlers[name]!(...(args as never[]))));
}
