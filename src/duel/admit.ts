import type { Blobs } from "../base/blobs.ts";
import { type Admitted, isRefusal, type Refusal } from "../ladder/competition.ts";
import type { JobControl } from "../work/work.ts";
import { type ExecutionContext, runJob, toRefusal } from "./jobs.ts";

export interface Admission extends Admitted {
  /** The directory's digest, as a commitment encodes it. */
  digest: string;
}

export interface Candidate {
  directory: string;
  /** The digest in the commitment, if there is one. */
  committedDigest?: string;
}

/** Checks the directory's digest against the commitment, then runs the `admit` job. */
export async function admitDirectory(
  executionContext: ExecutionContext,
  blobs: Blobs,
  { directory, committedDigest }: Candidate,
  control: JobControl,
): Promise<Admission | Refusal> {
  try {
    const digest = await executionContext.competition.digest(directory);
    if (committedDigest !== undefined && digest !== committedDigest) {
      return { refused: `the files' digest ${digest} does not match the committed digest ${committedDigest}` };
    }
    const { value } = await runJob(executionContext, { kind: "admit", tree: await blobs.putTree(directory) }, control);
    return isRefusal(value) ? value : { ...value, digest };
  } catch (error) {
    return toRefusal(error);
  }
}
