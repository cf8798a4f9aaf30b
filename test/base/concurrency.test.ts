import { join } from "node:path";
import { expect, test } from "vitest";
import { InputError } from "../../src/base/faults.ts";
import { acquireFileLock, waitForFileLock } from "../../src/base/files/lock.ts";
import { Mutex } from "../../src/base/mutex.ts";
import { computeBackoffMs } from "../../src/base/retry.ts";
import { sleep } from "../../src/base/timers.ts";
import { createTestDirectory } from "../support/index.ts";

test("backoff is 0 without failures, then doubles up to maxMs", () => {
  const delays = [0, 1, 2, 3, 4, 5000].map((count) => computeBackoffMs(count, { initialMs: 100, maxMs: 500 }));
  expect(delays).toEqual([0, 100, 200, 400, 500, 500]);
});

test("an aborted sleep rejects with the signal's own reason", async () => {
  const controller = new AbortController();
  const reason = new InputError("stopped");
  const pending = sleep(60_000, controller.signal);
  controller.abort(reason);
  await expect(pending).rejects.toBe(reason);
});

test("a mutex runs operations in call order, and continues after a failure", async () => {
  const mutex = new Mutex();
  const order = [];
  const failure = mutex.runExclusive(async () => {
    await sleep(20);
    order.push("first");
    throw new Error("failed");
  });
  mutex.runExclusive(async () => order.push("second"));
  await expect(failure).rejects.toThrow("failed");
  await mutex.waitUntilIdle();
  expect(order).toEqual(["first", "second"]);
});

test("a file lock excludes other callers until it is disposed", async () => {
  const path = join(createTestDirectory(), "lock");
  const lock = acquireFileLock(path, "busy");
  expect(() => acquireFileLock(path, "busy")).toThrow(new InputError("busy"));
  const pending = waitForFileLock(path);
  expect(await Promise.race([pending, sleep(50).then(() => "still waiting")])).toBe("still waiting");
  lock[Symbol.dispose]();
  using _nextLock = await pending;
  expect(() => acquireFileLock(path, "busy")).toThrow("busy");
});
