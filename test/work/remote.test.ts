import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { blameOf } from "../../src/base/faults.ts";
import { serveBlobs } from "../../src/blobs/server.ts";
import { playStandings } from "../../src/classroom/standings.ts";
import { evictArtifacts } from "../../src/validator/state/eviction.ts";
import { openMachine } from "../../src/work/machine.ts";
import { openRemoteWorkers } from "../../src/work/remote.ts";
import { runWorker } from "../../src/work/worker.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createToyArena } from "../support/toy-arena.ts";
import { findFreePort, postgresSkipReason, startPostgres } from "./postgres.ts";

const token = "a-token-that-is-long-enough-to-be-accepted";
const log = { info() {}, warn() {} };
const control = { signal: new AbortController().signal, onProgress() {} };
const createJob = (input, overrides = {}) => ({ input, needs: [], isExclusive: false, ...overrides });
const waitUntil = (read) => expect.poll(read, { timeout: 120_000 });

let postgres;
let arenaCount = 0;
beforeAll(async () => {
  if (!postgresSkipReason) postgres = await startPostgres();
});
beforeEach((context) => context.skip(Boolean(postgresSkipReason), postgresSkipReason));
afterAll(() => postgres?.[Symbol.asyncDispose]());

/** A toy arena whose jobs go through PostgreSQL to workers that share no directory with it. */
async function createClusterFixture({ timeoutMs = 120_000, needs = [] } = {}) {
  const [arena, workersDirectory, port] = [
    createToyArena(createFastTestDirectory()),
    createFastTestDirectory(),
    await findFreePort(),
  ];
  const address = { databaseUrl: postgres.url, schema: `arena_${++arenaCount}` };
  const eventLogPath = join(workersDirectory, "events.log");
  const { blobs: store } = arena;
  arena.openWorkers = async () => {
    const server = await serveBlobs({ store, token, host: "127.0.0.1", port, handshake: {}, onError() {} });
    const hasBlob = (digest) => store.has(digest);
    const workers = await openRemoteWorkers({ ...address, slots: 64, heartbeatSeconds: 10, timeoutMs, hasBlob, log });
    return {
      slots: workers.slots,
      run: (job, control) => workers.run({ ...job, needs: [...job.needs, ...needs] }, control),
      deleteFinishedJobs: () => workers.deleteFinishedJobs(),
      [Symbol.asyncDispose]: () => Promise.all([workers, server].map((resource) => resource[Symbol.asyncDispose]())),
    };
  };
  await arena.open();
  const stopCallbacks = [];
  const releaseFile = join(workersDirectory, "release");
  return {
    arena,
    workersDirectory,
    releaseFile,
    releaseJobs: () => writeFileSync(releaseFile, ""),
    readEventLog: () => (existsSync(eventLogPath) ? readFileSync(eventLogPath, "utf8").trim().split("\n") : []),
    run: async (job, overrides) =>
      (await arena.open()).contexts[0].workers.run(job, { ...control, signal: arena.stop.signal, ...overrides }),
    async restart() {
      arena.stop.abort(new Error("the validator stopped"));
      await arena.restart();
    },
    async startWorker(name, { offers = [], threadCount = 1, maxCacheBytes = 1e9 } = {}) {
      const source = {
        url: new URL("./disk-handler.ts", import.meta.url).href,
        options: { name, eventLogPath },
      };
      const endpoint = { address: `127.0.0.1:${port}`, token };
      const machine = await openMachine({
        directory: join(workersDirectory, name),
        endpoint,
        source,
        threadCount,
        maxCacheBytes,
        log,
      });
      const abortController = new AbortController();
      const running = runWorker({ ...address, name, offers, machine, signal: abortController.signal, log });
      const completion = running.finally(() => machine[Symbol.asyncDispose]());
      stopCallbacks.push(() => {
        abortController.abort();
        return completion;
      });
      return stopCallbacks.at(-1);
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(stopCallbacks.map((stop) => stop()));
      await arena[Symbol.asyncDispose]();
    },
  };
}

async function playSeason(arena) {
  for (const [hotkey, entry] of Object.entries({ ann: { skill: 0.5 }, bob: { refuse: "no" }, cy: { skill: 0.8 } }))
    await arena.submit(hotkey, entry);
  await arena.drain();
  const events = arena.readEvents().map(({ units, verdict }) => ({ units, verdict }));
  return { statuses: arena.getStatuses(), events };
}

test("two arenas that share a database each reproduce the thread pool's season, even with a zero cache limit", async () => {
  await using local = createToyArena(createFastTestDirectory());
  await using first = await createClusterFixture();
  await using second = await createClusterFixture();
  await local.open();
  await first.startWorker("large-cache");
  await second.startWorker("no-cache", { maxCacheBytes: 0 });
  const [expected, ...results] = await Promise.all([local, first.arena, second.arena].map(playSeason));
  expect(expected.statuses).toEqual(["crowned", "refused", "crowned"]);
  expect(results).toEqual([expected, expected]);
  const countCachedBlobs = (cluster, name) =>
    readdirSync(join(cluster.workersDirectory, name, "blobs"), { recursive: true }).filter((path) => path.length > 64)
      .length;
  await second.run(createJob({ id: "last", durationMs: 100 }));
  await second.run(createJob({ id: "very last", durationMs: 100 }));
  expect(countCachedBlobs(first, "large-cache")).toBeGreaterThan(5);
  await waitUntil(() => countCachedBlobs(second, "no-cache")).toBe(0);
});

test("without a capable worker, the queue publishes the reason and the entry stays queued with no fault counted", async () => {
  await using cluster = await createClusterFixture({ timeoutMs: 1, needs: ["gpu", "sandbox"] });
  const { arena } = cluster;
  const stopWorker = await cluster.startWorker("cpu", { offers: ["sandbox"] });
  await arena.submit("ann", { skill: 0.5 });
  await arena.step();
  expect(arena.readPublished("queue.json").paused).toBe("no worker offers all of: gpu, sandbox");
  expect(arena.state.entries.get(1)).toMatchObject({ status: "queued", faultCount: 0 });
  await cluster.startWorker("gpu", { offers: ["gpu", "sandbox"] });
  await waitUntil(() => arena.step()).toBe("idle");
  expect(arena.getStatuses()).toEqual(["crowned"]);
  expect(await stopWorker()).toEqual({ finished: 0, handedBack: 0 });
});

test("values, progress and blame round-trip unchanged, and a failed job is rerun on resubmission", async () => {
  await using cluster = await createClusterFixture();
  await cluster.startWorker("w");
  const input = {
    id: 1,
    zebra: "nul \0, half \ud800, '$1",
    a: [null, { message: 0.1 }],
    waitForFile: cluster.releaseFile,
  };
  const progressEvents = [];
  const onProgress = (progress) =>
    progressEvents.push(progress) && progress.stage === "running" && cluster.releaseJobs();
  const [result, duplicateResult] = await Promise.all([
    cluster.run(createJob(input), { onProgress }),
    cluster.run(createJob(input)),
  ]);
  expect(JSON.stringify(result.input)).toBe(JSON.stringify(input));
  expect(duplicateResult).toEqual(result);
  expect(progressEvents).toContainEqual({ stage: "running", message: "w" });
  expect((await cluster.arena.blobs.read(result.outputDigest)).toString()).toBe("output of 1");

  for (const fail of ["harness", "harness", "entrant", "bug"]) {
    const error = await cluster.run(createJob({ id: fail, fail })).catch((error) => error);
    const message = fail === "bug" ? "a job threw an unexpected error" : "WORKER/scratch";
    expect([blameOf(error), error.message]).toEqual([fail, message]);
    if (fail === "bug") expect(error.cause.message).toMatch(/^TypeError: .*scratch$/);
  }
  expect(await cluster.run(createJob({ id: "exit", exit: true })).catch(blameOf)).toBe("harness");
  const started = cluster.readEventLog().flatMap((line) => line.split("starts ").slice(1));
  expect(started).toEqual(["1", "harness", "harness", "entrant", "bug", "exit"]);
});

test("an exclusive job overlaps no other job", async () => {
  await using cluster = await createClusterFixture();
  await cluster.startWorker("w", { threadCount: 2 });
  const before = cluster.run(createJob({ id: "before", waitForFile: cluster.releaseFile }));
  await waitUntil(cluster.readEventLog).toEqual(["w starts before"]);
  const exclusiveJobs = ["a", "b"].map((id) => cluster.run(createJob({ id, durationMs: 300 }, { isExclusive: true })));
  await cluster.run(createJob({ id: "concurrent" }));
  cluster.releaseJobs();
  await waitUntil(() => cluster.readEventLog().length).toBeGreaterThan(4);
  await Promise.all([before, ...exclusiveJobs, cluster.run(createJob({ id: "after" }))]);
  const order = cluster.readEventLog().map((line) => line.slice(2).replace(/ [ab]$/, " exclusive"));
  expect(order.join()).toBe(
    "starts before,starts concurrent,ends concurrent,ends before,starts exclusive,ends exclusive,starts exclusive,ends exclusive,starts after,ends after",
  );
});

test("a stopped worker requeues its job for another worker", async () => {
  await using cluster = await createClusterFixture();
  const stopWorker = await cluster.startWorker("leaving");
  const result = cluster.run(createJob({ id: 1, waitForFile: cluster.releaseFile }));
  await waitUntil(cluster.readEventLog).toEqual(["leaving starts 1"]);
  await cluster.startWorker("staying");
  expect(await stopWorker()).toEqual({ finished: 0, handedBack: 1 });
  cluster.releaseJobs();
  expect(await result).toMatchObject({ name: "staying" });
});

test("a job that completes while the validator is down is collected later, and its blobs are retained until then", async () => {
  await using cluster = await createClusterFixture();
  const { arena } = cluster;
  const runEviction = async () => evictArtifacts((await arena.open()).contexts, { keep_entries: 0, keep_gib: 0 });
  const replay = createJob({ id: "replay", waitForFile: cluster.releaseFile }, { isExclusive: true });
  await cluster.startWorker("w");
  cluster.run(replay).catch(() => {});
  await waitUntil(cluster.readEventLog).toEqual(["w starts replay"]);
  await cluster.restart();
  const input = await arena.blobs.put(Buffer.from("a blob that a running job may still request"));
  await runEviction();
  expect(arena.blobs.has(input)).toBe(true);
  await cluster.restart();
  cluster.releaseJobs();
  await waitUntil(cluster.readEventLog).toContain("w ends replay");

  await waitUntil(() => runEviction().then(() => arena.blobs.has(input))).toBe(false);
  const { outputDigest } = await cluster.run(replay);
  expect(cluster.readEventLog()).toEqual(["w starts replay", "w ends replay"]);
  expect(arena.blobs.has(outputDigest)).toBe(true);
  await runEviction();
  expect(arena.blobs.has(outputDigest)).toBe(false);
});

test("a readmitted entry is checked again instead of reusing the refusal stored in the queue", async () => {
  await using cluster = await createClusterFixture();
  const stopWorker = await cluster.startWorker("w");
  await cluster.arena.submit("ann", { refuse: "python3: not found" });
  await cluster.arena.step();
  await playStandings((await cluster.arena.open()).contexts[0], { readmit: true });
  expect(await stopWorker()).toMatchObject({ finished: 2 });
});

test("a job whose output blobs are missing is rerun", async () => {
  await using cluster = await createClusterFixture();
  await cluster.startWorker("w");
  await cluster.run(createJob({ id: 1 }));
  await cluster.arena.blobs.deleteAllExcept(new Set());
  expect(cluster.arena.blobs.has((await cluster.run(createJob({ id: 1 }))).outputDigest)).toBe(true);
});

test("a job survives a database crash immediately after its queue is created", async () => {
  await using cluster = await createClusterFixture();
  await cluster.startWorker("w");
  const result = cluster.run(createJob({ id: 1, waitForFile: cluster.releaseFile }));
  await waitUntil(cluster.readEventLog).toEqual(["w starts 1"]);
  await postgres.stop();
  await postgres.start();
  cluster.releaseJobs();
  await result;
  expect(cluster.readEventLog()).toContain("w ends 1");
});

test("a running job is not requeued by a database outage longer than heartbeatSeconds", async () => {
  await using cluster = await createClusterFixture();
  await cluster.startWorker("w");
  const result = cluster.run(createJob({ id: 1, waitForFile: cluster.releaseFile }));
  await waitUntil(cluster.readEventLog).toEqual(["w starts 1"]);
  await postgres.stop({ graceful: true });
  await setTimeout(11_000);
  await postgres.start();
  // Waits until the validator has reclaimed expired jobs at least once.
  await setTimeout(13_000);
  cluster.releaseJobs();
  await result;
  expect(cluster.readEventLog()).toEqual(["w starts 1", "w ends 1"]);
});
