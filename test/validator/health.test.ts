import fs from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { serveMetrics } from "../../src/validator/metrics.ts";
import { runLoop } from "../../src/validator/run.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const HOUR_MS = 3_600_000;

async function startHealthServer(arena) {
  let url;
  const log = {
    info(fields) {
      url = fields.url;
    },
  };
  const server = await serveMetrics({ ...(await arena.open()), log }, {}, { host: "127.0.0.1", port: 0 });
  async function fetchHealth() {
    const response = await fetch(`${url}/health`);
    return [response.status, ...(await response.json()).problems];
  }
  return { fetchHealth, [Symbol.asyncDispose]: () => server[Symbol.asyncDispose]() };
}

test.each([HOUR_MS, -HOUR_MS])("a clock step of %i ms changes no grace period or retry delay", async (stepMs) => {
  await using arena = createToyArena(createFastTestDirectory(), { hub: { grace_seconds: 10 } });
  await arena.commit("ann", await arena.upload("ann/entry", { skill: 0.5 }));
  await arena.submit("bob", { skill: 0.25 });
  arena.beforeJob = async () => {
    arena.beforeJob = async () => {};
    arena.clock.wallOffsetMs = stepMs;
    throw new HarnessFault("a worker died");
  };
  const startMs = arena.clock.ms;
  await runLoop(await arena.open(), { once: true });
  expect(arena.getStatuses()).toEqual(["missing", "crowned"]);
  expect(arena.clock.ms - startMs).toBeGreaterThanOrEqual(10_000);
  expect(arena.clock.ms - startMs).toBeLessThan(15_000);
});

test("a retry time stored by an earlier process delays no entry", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { hub: { grace_seconds: 10 } });
  await arena.commit("ann", await arena.upload("ann/entry", { skill: 0.5 }));
  await arena.step();
  await arena.restart();
  arena.clock.ms -= HOUR_MS;
  await arena.hub.publish("ann/entry");
  await arena.step();
  expect(arena.getStatuses()).toEqual(["crowned"]);
});

test("/health is 200 during a long job that reports progress, and 503 while it reports none", async () => {
  const responses = [];
  async function admit(directory, context) {
    for (let done = 0; done < 12; done++) {
      arena.clock.ms += 600_000;
      responses.push(await server.fetchHealth());
      context.onProgress({ stage: "train", done, total: 12 });
    }
    arena.clock.ms += HOUR_MS;
    responses.push(await server.fetchHealth());
    return toy.admit(directory, context);
  }
  await using arena = createToyArena(createFastTestDirectory(), {}, { competition: { admit } });
  await using server = await startHealthServer(arena);
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  expect(responses).toEqual([...Array(12).fill([200]), [503, "main loop: no progress for 3600 s"]]);
  expect(await server.fetchHealth()).toEqual([200]);
});

test("/health is 503 while the disk is full or a directory is not writable", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await using server = await startHealthServer(arena);
  vi.spyOn(fs, "statfs").mockResolvedValueOnce({ bavail: 0, bsize: 4096 });
  syncBuiltinESMExports();
  onTestFinished(() => {
    vi.restoreAllMocks();
    syncBuiltinESMExports();
  });
  expect(await server.fetchHealth()).toEqual([503, expect.stringMatching(/^state directory: the disk is full/)]);
  expect(await server.fetchHealth()).toEqual([200]);
  await fs.rm(join(arena.dir, "records"), { recursive: true });
  await fs.writeFile(join(arena.dir, "records"), "");
  expect(await server.fetchHealth()).toEqual([503, "records directory: not writable (ENOTDIR)"]);
});
