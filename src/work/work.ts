import { getSystemErrorMap } from "node:util";
import { type Blame, blameOf, EntrantFault, getErrorMessage, HarnessFault } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";

/** Described by JSON and digests, never by host paths, so that it can run on any machine. */
export interface Job {
  input: unknown;
  /** Capability tags that a worker's `offers` must include. */
  needs: string[];
  /** The job's time limit assumes the whole machine, so no other job runs there concurrently. */
  isExclusive: boolean;
  /** Part of a remote job's id: a new value reruns a job whose result is still stored. */
  nonce?: string;
}

export interface JobControl {
  signal: AbortSignal;
  onProgress: OnProgress;
}

export type Handler = (input: unknown, control: JobControl) => Promise<unknown>;

/** A module that exports `createHandler(options): Handler | Promise<Handler>`. Each thread imports it separately. */
export interface HandlerSource {
  url: string;
  options: unknown;
}

/** Runs jobs on local threads or on remote machines. */
export interface Workers extends AsyncDisposable {
  /** The recommended number of concurrent `run` calls. */
  readonly slots: number;
  run(job: Job, control: JobControl): Promise<unknown>;
  /**
   * Remote workers only: deletes the results already returned, and returns the blob digests of those not yet requested.
   * Returns `busy` while a job is running, since that job may read or write any blob.
   */
  deleteFinishedJobs?(): Promise<string[] | "busy">;
}

/** No worker is currently available. The job itself has not failed, and resubmitting it loses no work. */
export class WorkOutage extends HarnessFault {
  override name = "WorkOutage";
}

/** `message` may be published. `detail` may quote the job's data, such as held-out text, so it is only logged. */
export interface JobFailure {
  blame: Blame;
  message: string;
  detail?: string;
}

/** A job's value or error as JSON, since an error's class is lost between threads or machines. */
export type JobOutcome = { value: unknown } | JobFailure;

export async function serializeJobResult(run: () => Promise<unknown>): Promise<JobOutcome> {
  try {
    return { value: await run() };
  } catch (error) {
    return serializeJobError(error);
  }
}

/** Only a fault's message was written for publication. Any other error's is replaced, and moved to `detail`. */
export function serializeJobError(error: unknown): JobFailure {
  const blame = blameOf(error);
  if (error instanceof EntrantFault || error instanceof HarnessFault)
    return { blame, message: error.message, ...(error.cause !== undefined && { detail: formatDetail(error.cause) }) };
  const detail = formatDetail(error);
  if (blame === "bug") return { blame, message: "a job threw an unexpected error", detail };
  const { code, errno } = error as NodeJS.ErrnoException;
  const description = getSystemErrorMap().get(errno ?? 0)?.[1];
  return {
    blame,
    message: `a job failed with the system error ${code}${description ? `: ${description}` : ""}`,
    detail,
  };
}

/** Rethrows a failure with its `detail` as the `cause`, which the logger prints. */
export function unwrapJobResult(outcome: JobOutcome): unknown {
  if (!("blame" in outcome)) return outcome.value;
  const { blame, message, detail } = outcome;
  const errorClass = { entrant: EntrantFault, harness: HarnessFault, bug: Error }[blame];
  if (detail === undefined) throw new errorClass(message);
  const cause = Object.assign(new Error(detail.split("\n", 1)[0]), { stack: detail });
  // A bug is reported by its stack, and the original is the useful one.
  throw Object.assign(new errorClass(message, { cause }), blame === "bug" && { stack: detail });
}

function formatDetail(error: unknown): string {
  return (error instanceof Error && error.stack) || getErrorMessage(error);
}
