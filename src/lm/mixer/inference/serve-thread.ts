import { workerData } from "node:worker_threads";
import { PrefixCache } from "../../prefix-cache.ts";
import { registerJobHandlers } from "../../threads.ts";
import { Session } from "./session.ts";

const scoringSession = new Session(workerData);
const prefixCache = new PrefixCache(() => new Session(workerData));

const jobs = {
  score(text: Uint8Array): Float64Array {
    scoringSession.reset();
    return Float64Array.from(text, (byte) => scoringSession.advance(byte));
  },
  dist(prefix: number[]): Float64Array {
    const { state: session, cachedLength } = prefixCache.acquire(prefix);
    if (cachedLength === 0) session.reset();
    for (const byte of prefix.slice(cachedLength)) session.advance(byte);
    return session.predictDistribution().map(Math.log);
  },
};

export type ServingJobs = typeof jobs;
registerJobHandlers(jobs);
