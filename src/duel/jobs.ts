import { join } from "node:path";
import { getPausedMs } from "../base/clock/pauses.ts";
import { EntrantFault } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { runWithBlobGuard } from "../blobs/guard.ts";
import { clearVerifiedFiles } from "../blobs/integrity.ts";
import type {
  Admitted,
  Competition,
  Forfeit,
  JobContext,
  Outcome,
  Refusal,
  Unit,
  Void,
} from "../ladder/competition.ts";
import type { Rulebook } from "../ladder/terms.ts";
import type { Handler, JobControl, Workers } from "../work/work.ts";

/** The input and output of each kind of job. Inputs are hashed into job keys, so their fields must not change. */
interface JobTypes {
  admit: [{ tree: string }, Admitted | Refusal];
  prepare: [{ unit: Unit }, Unit | Void];
  /** `isRepeat` rehashes every blob, and gives the job a different key from the first attempt. */
  play: [{ artifact: string; units: Unit[]; isRepeat?: true }, (Outcome | Void)[] | Forfeit];
  illustrate: [{ trace: string }, string | null];
}

type JobRequest = { [Kind in keyof JobTypes]: { kind: Kind } & JobTypes[Kind][0] }[keyof JobTypes];
type JobInput = JobRequest & { competition: string; settings: unknown };

export interface JobResult<Value> {
  value: Value;
  /** Execution time, excluding time queued for a worker and pauses of the host. */
  workMs: number;
}

/** A competition, its rules, and the workers that run its jobs. */
export interface ExecutionContext {
  competition: Competition;
  rulebook: Rulebook;
  workers: Workers;
}

export function runJob<Kind extends keyof JobTypes>(
  { competition, rulebook, workers }: ExecutionContext,
  request: { kind: Kind } & JobTypes[Kind][0],
  control: JobControl,
): Promise<JobResult<JobTypes[Kind][1]>> {
  const input = { ...request, competition: rulebook.competition, settings: rulebook.settings };
  const job = { input, needs: competition.needs(rulebook.settings), isExclusive: competition.batch === "all" };
  return workers.run(job, control) as Promise<JobResult<JobTypes[Kind][1]>>;
}

/** The worker's side of `runJob`. */
export function createJobHandler(
  loadCompetition: (name: string) => Promise<Competition>,
  storage: Pick<JobContext, "blobs" | "scratch">,
): Handler {
  return async (input, control) => {
    const job = input as JobInput;
    const competition = await loadCompetition(job.competition);
    // A `RunClock` costs milliseconds to start, and `duel_seconds` is too generous for starvation to matter.
    const getRunningMs = () => performance.now() - getPausedMs();
    const startedAtMs = getRunningMs();
    if (job.kind === "play" && job.isRepeat) clearVerifiedFiles();
    const value = await runWithBlobGuard(storage.blobs, (blobs) =>
      executeJob(competition, job, { ...control, blobs, scratch: storage.scratch, settings: job.settings }),
    );
    return { value, workMs: Math.max(0, getRunningMs() - startedAtMs) };
  };
}

async function executeJob(competition: Competition, request: JobRequest, context: JobContext): Promise<unknown> {
  switch (request.kind) {
    case "admit": {
      await using temporaryDirectory = await createTemporaryDirectory(context.scratch);
      const directory = join(temporaryDirectory.path, "entry");
      await context.blobs.checkout(request.tree, directory);
      return await competition.admit(directory, context).catch(toRefusal);
    }
    case "prepare":
      return competition.prepare?.(request.unit, context) ?? request.unit;
    case "play":
      return competition.play(request.artifact, request.units, context);
    case "illustrate":
      return competition.illustrate?.(request.trace, context) ?? null;
    default:
      throw new Error(`unknown job ${JSON.stringify(request satisfies never)}`);
  }
}

/** Converts an `EntrantFault` to a refusal, and rethrows any other error. */
export function toRefusal(error: unknown): Refusal {
  if (error instanceof EntrantFault) return { refused: error.message };
  throw error;
}
