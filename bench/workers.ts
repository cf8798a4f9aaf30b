// node bench/workers.ts [RUNS_PER_TASK]: measures a duel's speed-up from one worker to two, and the queue's overhead.
import { deepStrictEqual } from "node:assert";
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import pMap from "p-map";
import { getArenaPaths, parseConfig } from "../src/arena/config.ts";
import { openRemoteExecutor } from "../src/arena/executors/remote.ts";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { packageRoot } from "../src/base/paths.ts";
import { BlobClient } from "../src/blobs/client.ts";
import { BlobStore } from "../src/blobs/store.ts";
import { readToken } from "../src/blobs/transport.ts";
import { COMPETITIONS } from "../src/competitions/registry.ts";
import { playDuel } from "../src/duel/duel.ts";
import { createMemoryJournal } from "../src/duel/journal.ts";
import { startWorker } from "../test/work/fleet.ts";
import { findFreePort, startPostgres } from "../test/work/postgres.ts";

const runsPerTask = Number(process.argv[2] ?? 10);
const THROUGHPUT_JOB_COUNT = 1000;
const LATENCY_JOB_COUNT = 100;
const FILE_MIB = 128;

await using temporaryDirectory = await createTemporaryDirectory();
await using postgres = await startPostgres({ durable: true });
const port = await findFreePort();
const config = parseConfig(
  { work: { files_port: port }, vector: {} },
  join(temporaryDirectory.path, "tiltyard.toml"),
  COMPETITIONS,
);
const paths = getArenaPaths(config.dir);
mkdirSync(paths.state);
const blobs = new BlobStore(paths.blobs);
await using workers = await openRemoteExecutor(config, postgres.url, blobs, { info() {}, warn: console.error });
const token = await readToken(paths.workerToken);
const startNamedWorker = (name: string) =>
  startWorker({ directory: join(temporaryDirectory.path, name), databaseUrl: postgres.url, port, token });
await using firstWorker = startNamedWorker("first");
await using secondWorker = startNamedWorker("second");
await Promise.all([firstWorker.waitForStderr("worker started"), secondWorker.waitForStderr("worker started")]);

const { plugin, terms, table } = config.competitions[0]!;
const control = { signal: new AbortController().signal, onProgress() {} };
const storeCheckpoint = (name: string) =>
  blobs.putTree(join(packageRoot, "assets/checkpoints", name), ["model.safetensors"]);
const artifacts = { king: await storeCheckpoint("early"), challenger: await storeCheckpoint("best") };

async function measureOperation<Result>(operation: () => Promise<Result>) {
  await workers.deleteFinishedJobs!();
  const [startedMs, cpuBefore] = [performance.now(), process.cpuUsage()];
  const result = await operation();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { result, seconds: (performance.now() - startedMs) / 1000, cpuMs: (user + system) / 1000 };
}

async function measureDuel(duelId: string, runCount: number) {
  const settings = await plugin.settings(
    { ...table, runs_per_task: runCount },
    { ...config, blobs, publicChain: false },
  );
  const rulebook = { ...terms, competition: "vector", settings };
  const executionContext = { competition: await plugin.load({}), rulebook, workers, journal: createMemoryJournal() };
  const measurement = await measureOperation(() =>
    playDuel({ ...executionContext, ...control, artifacts, seed: { duelId, entropy: null } }),
  );
  return { ...measurement, workSeconds: executionContext.journal.getWorkMs() / 1000 };
}

// babylm's `prepare` is a no-op, so this job measures only the queue.
const measureEmptyJobs = (jobCount: number, concurrency: number) => {
  const createJob = (unit: number) => ({
    input: { kind: "prepare", competition: "babylm", unit },
    needs: [],
    isExclusive: false,
  });
  return measureOperation(() =>
    pMap(Array(jobCount).keys(), (unit) => workers.run(createJob(unit), control), { concurrency }),
  );
};

// Warms up the JIT: a single worker would otherwise use the second core for compilation.
await measureDuel("warm-up", 3);
const twoWorkerDuel = await measureDuel("timed", runsPerTask);
await measureEmptyJobs(LATENCY_JOB_COUNT, workers.slots);
const throughput = await measureEmptyJobs(THROUGHPUT_JOB_COUNT, workers.slots);
const latency = await measureEmptyJobs(LATENCY_JOB_COUNT, 1);
await secondWorker.stop();
const oneWorkerDuel = await measureDuel("timed", runsPerTask);
deepStrictEqual(twoWorkerDuel.result, oneWorkerDuel.result);

using client = new BlobClient({ address: `127.0.0.1:${port}`, token });
const largeDigest = await blobs.put(randomBytes(FILE_MIB << 20));
const download = await measureOperation(() =>
  client.download(largeDigest, new BlobStore(join(temporaryDirectory.path, "copy")), control.signal),
);

const unitCount = oneWorkerDuel.result.units.length;
for (const [name, { seconds, workSeconds, cpuMs }] of Object.entries({
  "one worker": oneWorkerDuel,
  "two workers": twoWorkerDuel,
})) {
  const cost = `${workSeconds.toFixed(1)} s inside jobs, ${(cpuMs / 3 / unitCount).toFixed(1)} ms of the validator's CPU a job`;
  console.log(`${name}: ${unitCount} units in ${seconds.toFixed(1)} s (${cost})`);
}
console.log(`speed-up: ${(oneWorkerDuel.seconds / twoWorkerDuel.seconds).toFixed(2)} (target 1.7)`);
console.log(`empty jobs, two workers: ${(THROUGHPUT_JOB_COUNT / throughput.seconds).toFixed(0)} a second`);
console.log(`the validator's CPU for an empty job: ${(throughput.cpuMs / THROUGHPUT_JOB_COUNT).toFixed(2)} ms`);
console.log(`one empty job, round trip: ${((1000 * latency.seconds) / LATENCY_JOB_COUNT).toFixed(1)} ms`);
console.log(`one file, both ends on one thread: ${(FILE_MIB / download.seconds).toFixed(0)} MiB a second`);
