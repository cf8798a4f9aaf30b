import { pino } from "pino";
import { expect, test } from "vitest";
import { blameOf } from "../../src/base/faults.ts";
import { openThreadPool } from "../../src/work/threads.ts";
import { serializeJobError, unwrapJobResult } from "../../src/work/work.ts";

const openTestPool = () =>
  openThreadPool({ url: new URL("./handler.ts", import.meta.url).href, options: "test options" }, 2);
const control = { signal: new AbortController().signal, onProgress() {} };
const createJob = (input, isExclusive = false) => ({ input, needs: [], isExclusive });

test("blame round-trips from a thread, and an exited thread is a harness fault and is replaced", async () => {
  await using workers = openTestPool();
  for (const fail of ["entrant", "harness", "bug"])
    expect(await workers.run(createJob({ fail }), control).catch(blameOf)).toBe(fail);
  expect(await workers.run(createJob({ exit: true }), control).catch(blameOf)).toBe("harness");
  expect(await workers.run(createJob({}), control)).toMatchObject({ options: "test options" });
});

test.for([
  ["uncaught", "harness", "a worker thread exited unexpectedly"],
  ["parse", "bug", "a job threw an unexpected error"],
  ["read", "harness", "a job failed with the system error ENOENT: no such file or directory"],
])("a raw error message (%s) is logged, and is absent from the rethrown message", async ([key, blame, message]) => {
  await using workers = openTestPool();
  const error = await workers.run(createJob({ [key]: "held-out text" }), control).catch((error) => error);
  // A remote worker serialises its thread's error again.
  const remoteError = await Promise.try(unwrapJobResult, serializeJobError(error)).catch((error) => error);
  for (const err of [error, remoteError]) {
    expect([blameOf(err), err.message]).toEqual([blame, message]);
    const lines = [];
    pino({}, { write: (line) => lines.push(line) }).error({ err }, "harness fault");
    expect(lines.join()).toContain("held-out text");
  }
});

test("an exclusive job overlaps no other job", async () => {
  await using workers = openTestPool();
  const [before, exclusive, after] = await Promise.all(
    [false, true, false].map((isExclusive) => workers.run(createJob({}, isExclusive), control)),
  );
  expect(before.span[1]).toBeLessThan(exclusive.span[0]);
  expect(exclusive.span[1]).toBeLessThan(after.span[0]);
});

test("an aborted job can clean up, and its result is discarded", async () => {
  await using workers = openTestPool();
  const abortController = new AbortController();
  const stages = [];
  const onProgress = ({ stage }) => {
    stages.push(stage);
    abortController.abort(new Error("stopped"));
  };
  await expect(
    workers.run(createJob({ untilStopped: true }), { signal: abortController.signal, onProgress }),
  ).rejects.toThrow("stopped");
  expect(stages).toEqual(["waiting", "cleaning up"]);
});
