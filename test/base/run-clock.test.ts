import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { RunClock } from "../../src/base/clock/run-clock.ts";
import { computeStarvedMs } from "../../src/base/clock/starvation.ts";

function startProcess(command, args) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => child.kill("SIGKILL"));
  return child;
}

test("a pause extends a timeout and is excluded from the elapsed time", async () => {
  const source = `
    const { RunClock } = await import("${new URL("../../src/base/clock/run-clock.ts", import.meta.url)}");
    const [clock, startMs] = [new RunClock(), performance.now()];
    clock.setTimeout(1500, () => console.log(JSON.stringify({ ...clock.getStalls(), wallMs: performance.now() - startMs })));
    console.log("started");`;
  const child = startProcess(process.execPath, ["--input-type=module", "-e", source]);
  await once(child.stdout, "data");
  child.kill("SIGSTOP");
  await sleep(2500);
  child.kill("SIGCONT");
  const { pausedMs, wallMs } = JSON.parse((await once(child.stdout, "data"))[0]);
  expect(pausedMs).toBeGreaterThan(1500);
  expect(wallMs).toBeGreaterThanOrEqual(1500 + pausedMs);
});

test("a blocked event loop is not a pause", () => {
  using clock = new RunClock();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
  expect(clock.getStalls().pausedMs).toBeLessThan(1000);
});

test.for([3_600_000, -3_600_000])(
  "a clock step of %i ms is reported and does not affect the elapsed time",
  (stepMs) => {
    using clock = new RunClock();
    const getWallMs = Date.now;
    using _spy = vi.spyOn(Date, "now").mockImplementation(() => getWallMs() + stepMs);
    expect(clock.getStalls().clockStepMs).toBeCloseTo(3_600_000, -3);
    expect(clock.getElapsedMs()).toBeLessThan(60_000);
  },
);

test("other processes that occupy the CPUs extend a busy process's timeout", async (context) => {
  context.skip(
    process.platform !== "linux" || availableParallelism() > 16,
    "this host is not Linux with at most 16 CPUs",
  );
  const startBusyProcess = () => startProcess("sh", ["-c", "while :; do :; done"]);
  for (let index = 0; index < 3 * availableParallelism(); index++) startBusyProcess();
  using clock = new RunClock();
  const startMs = performance.now();
  clock.watchProcessTree(startBusyProcess().pid);
  expect(await new Promise((resolve) => clock.setTimeout(400, resolve))).toBeUndefined();
  expect(clock.getStalls().starvedMs).toBeGreaterThan(100);
  expect(performance.now() - startMs).toBeGreaterThan(500);
});

test.for([
  ["sleeps on a saturated machine", { runMs: 0, waitMs: 0, otherMs: 2000 }, 0],
  ["saturates the machine itself", { runMs: 2000, waitMs: 98_000, otherMs: 0 }, 0],
  ["pins its threads to one CPU of an idle machine", { runMs: 1000, waitMs: 7000, otherMs: 0 }, 0],
  ["has one of two CPUs, and needs one", { runMs: 1000, waitMs: 0, otherMs: 1000 }, 0],
  ["has one of two CPUs, and needs both", { runMs: 1000, waitMs: 1000, otherMs: 1000 }, 500],
  ["has a tenth of the CPU that it needs", { runMs: 100, waitMs: 900, otherMs: 1900 }, 900],
])("starvation in one second of a workload that %s", ([, usage, expectedMs]) => {
  expect(computeStarvedMs({ elapsedMs: 1000, cpuCount: 2, ...usage })).toBe(expectedMs);
});

test("the time charged to a workload covers all the CPU time that other work left for it", async () => {
  const fraction = fc.double({ min: 0, max: 1, noNaN: true });
  const property = fc.property(
    fc.integer({ min: 1, max: 64 }),
    fraction,
    fraction,
    fc.nat(1e6),
    (cpuCount, otherShare, runShare, waitMs) => {
      const otherMs = otherShare * cpuCount * 1000;
      const availableMs = cpuCount * 1000 - otherMs;
      const starvedMs = computeStarvedMs({ elapsedMs: 1000, cpuCount, runMs: runShare * availableMs, waitMs, otherMs });
      expect((1000 - starvedMs) * cpuCount).toBeGreaterThanOrEqual(availableMs - 1e-6);
    },
  );
  await fc.assert(property, { seed: 1 });
});
