import { availableParallelism } from "node:os";
import { bestDevice } from "../../../tensor/index.ts";
import { Thread } from "../../threads.ts";
import type { ScorerJobs, ScorerThreadData } from "./scorer-thread.ts";

export type ScorerThread = Thread<ScorerJobs>;

/** The grader sends 8 concurrent requests. On a GPU, memory is the limit, since each thread copies the ensemble. */
const MAX_THREAD_COUNT = { cpu: 8, cuda: 3 };

export function startScorerThreads(data: ScorerThreadData): ScorerThread[] {
  const device = bestDevice();
  const length = Math.min(availableParallelism(), MAX_THREAD_COUNT[device]);
  return Array.from({ length }, () => new Thread(new URL("./scorer-thread.ts", import.meta.url), data));
}
