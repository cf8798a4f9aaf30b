import { availableParallelism } from "node:os";
import { requireEnvironmentVariable } from "../environment.ts";
import { selectThreadByPrefix } from "../prefix-cache.ts";
import { BYTE_VOCABULARY, startServer } from "../server.ts";
import { selectThreadByLoad, Thread } from "../threads.ts";
import type { ServingJobs } from "./inference/serve-thread.ts";
import { loadMixer } from "./model/model.ts";

const REQUESTS_IN_FLIGHT = 8;

const model = loadMixer(requireEnvironmentVariable("WEIGHTS_DIR"));
const threads = Array.from(
  { length: Math.min(availableParallelism(), REQUESTS_IN_FLIGHT) },
  () => new Thread<ServingJobs>(new URL("./inference/serve-thread.ts", import.meta.url), model),
);
await Promise.all(threads.map((thread) => thread.run("score", new Uint8Array())));

await startServer({
  vocabulary: BYTE_VOCABULARY,
  score: async (text) => ({ tokens: text, logprobs: await selectThreadByLoad(threads).run("score", text) }),
  dist: (prefix) => selectThreadByPrefix(prefix, threads).run("dist", prefix),
});
