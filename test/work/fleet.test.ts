// End-to-end tests of `tiltyard worker` on real robot duels.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PgBoss } from "pg-boss";
import { expect, test } from "vitest";
import { getArenaPaths, parseConfig } from "../../src/arena/config.ts";
import { createLocalExecutor } from "../../src/arena/executors/local.ts";
import { openRemoteExecutor } from "../../src/arena/executors/remote.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { BlobStore } from "../../src/blobs/store.ts";
import { COMPETITIONS } from "../../src/competitions/registry.ts";
import { playDuel } from "../../src/duel/duel.ts";
import { createMemoryJournal } from "../../src/duel/journal.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory, runCli } from "../support/index.ts";
import { startWorker } from "./fleet.ts";
import { findFreePort, postgresSkipReason, startPostgres } from "./postgres.ts";

const VECTOR = { tasks: ["press_button", "place_block"], runs_per_task: 4, rule: "margin" };

async function playVectorDuel({ competitions: [{ plugin, terms, table }] }, blobs, workers, onHalfway = () => {}) {
  const storeCheckpoint = (name) => blobs.putTree(join(packageRoot, "assets/checkpoints", name), ["model.safetensors"]);
  const faultInjections = [];
  const result = await playDuel({
    competition: await plugin.load({}),
    rulebook: { ...terms, competition: "vector", settings: await plugin.settings(table) },
    workers,
    artifacts: { king: await storeCheckpoint("early"), challenger: await storeCheckpoint("best") },
    seed: { duelId: "a duel", entropy: null },
    journal: createMemoryJournal(),
    signal: new AbortController().signal,
    onProgress({ player, done }) {
      if (player === "challenger" && done > 0 && faultInjections.length === 0) faultInjections.push(onHalfway());
    },
  });
  await Promise.all(faultInjections);
  await workers.deleteFinishedJobs?.();
  return result;
}

test("three workers produce the same units and verdict as threads, despite a PostgreSQL restart and a SIGKILL", async (context) => {
  context.skip(Boolean(postgresSkipReason), postgresSkipReason);
  const [arenaDirectory, workersDirectory, port] = [
    createFastTestDirectory(),
    createFastTestDirectory(),
    await findFreePort(),
  ];
  const config = parseConfig(
    { work: { files_port: port, heartbeat_seconds: 10 }, vector: VECTOR },
    `${arenaDirectory}/x`,
    COMPETITIONS,
  );
  const paths = getArenaPaths(arenaDirectory);
  mkdirSync(paths.state);
  const blobs = new BlobStore(paths.blobs);
  const localOptions = { blobs: join(workersDirectory, "threads"), scratch: paths.scratch, hosts: {} };
  await using threads = createLocalExecutor(localOptions, 1);
  const expected = await playVectorDuel(config, new BlobStore(localOptions.blobs), threads);
  expect(expected.units.filter((unit) => unit.king_trace && unit.challenger_trace)).toHaveLength(8);

  await using postgres = await startPostgres();
  const logRecords = [];
  const appendLog = (fields, message) => logRecords.push({ ...fields, message });
  await using workers = await openRemoteExecutor(config, postgres.url, blobs, { info: appendLog, warn: appendLog });
  const token = readFileSync(paths.workerToken, "utf8").trim();
  const startNamedWorker = (name, overrides) =>
    startWorker({ directory: join(workersDirectory, name), databaseUrl: postgres.url, port, token, ...overrides });
  await using fleet = new AsyncDisposableStack();
  const workerProcesses = ["a", "b", "c"].map((name) => fleet.use(startNamedWorker(name)));
  for (const worker of workerProcesses) await worker.waitForStderr("worker started");

  expect(await playVectorDuel(config, blobs, workers, () => postgres.stop().then(postgres.start))).toEqual(expected);
  expect(logRecords.map(({ message }) => message)).toContain("job database connection restored");

  await blobs.deleteAllExcept(new Set());
  const workersWithoutCleanup = { slots: workers.slots, run: workers.run };
  expect(await playVectorDuel(config, blobs, workersWithoutCleanup, () => workerProcesses[0].stop("SIGKILL"))).toEqual(
    expected,
  );
  for (const unit of expected.units) expect(blobs.has(unit.challenger_trace)).toBe(true);
  const { schema } = logRecords.find((line) => line.schema);
  const boss = await new PgBoss({ connectionString: postgres.url, schema, supervise: false, schedule: false }).start();
  const { rows: jobs } = await boss.getDb().executeSql(`SELECT retry_count, data, output FROM ${schema}.job`);
  await boss.stop();
  expect(jobs.filter((job) => job.retry_count > 0)).not.toEqual([]);

  const rejectedWorkers = {
    "failed; check the validator's address and the worker token": startNamedWorker("d", { token: "0".repeat(64) }),
    "another worker is using": startNamedWorker("b"),
    "is not empty (contains a": startNamedWorker("."),
  };
  for (const [message, worker] of Object.entries(rejectedWorkers))
    expect(await fleet.use(worker).exited).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  const exitResults = await Promise.all(workerProcesses.slice(1).map((worker) => worker.stop()));
  for (const { code, stdout } of exitResults) expect([code, JSON.parse(stdout).finished > 0]).toEqual([0, true]);
  expect(JSON.stringify([logRecords, jobs, exitResults])).not.toContain(token);
}, 600_000);

test("the worker command names each missing option, and rejects --no-sandbox", async () => {
  const options = { cwd: createTestDirectory(), env: { TILTYARD_DATABASE_URL: "", TILTYARD_WORKER_TOKEN: "" } };
  for (const [message, args] of Object.entries({
    "--database-url": [],
    "--token-file": ["--database-url", "postgres://127.0.0.1/none"],
    "unknown option": ["--no-sandbox"],
  }))
    expect(await runCli(["worker", ...args], options)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
});
