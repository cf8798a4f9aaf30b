import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { INJECTORS } from "../../bench/faults/injectors.ts";
import { listDifferences } from "../../bench/faults/outcome.ts";
import { createOffsetClock } from "../../bench/faults/validator-process.ts";
import { packageRoot } from "../../src/base/paths.ts";
import { createTestDirectory } from "../support/index.ts";

const runNode = (args, options) => promisify(execFile)(process.execPath, args, options);

describe("a season with one fault of each kind", () => {
  const kinds = Object.keys(INJECTORS);
  let report;
  beforeAll(async () => {
    const args = [join(packageRoot, "bench/faults.ts"), "--json", "--faults", `${kinds.length}`];
    // Exit 1 also prints a report.
    const { stdout, stderr } = await runNode(args).catch((error) => error);
    report = stdout ? { ...JSON.parse(stdout), stderr } : expect.fail(stderr);
  }, 900_000);

  test("ends with the verdicts, statuses and weights of an undisturbed season, and verifies", () => {
    expect(report.problems, report.stderr).toEqual([]);
  });

  test.for(kinds)("includes %s", (kind, { skip }) => {
    skip(kind === "full-disk" && Boolean(report.fullDiskSkipReason), report.fullDiskSkipReason);
    expect(report.faults.map((fault) => fault.kind)).toContain(kind);
  });
});

test("changed, missing and additional values are all differences", () => {
  expect(listDifferences({ same: [1], changed: [1], missing: 1 }, { same: [1], changed: [2], added: 1 })).toEqual([
    "changed: expected [1], got [2]",
    "missing: expected 1, got undefined",
    "added: expected undefined, got 1",
  ]);
});

test("a clock step offsets Date in the child's main thread and in its worker threads", async () => {
  const directory = createTestDirectory({
    "main.mjs": `import { isMainThread, Worker } from "node:worker_threads";
      console.log(JSON.stringify([Date.now(), new Date().getTime()]));
      if (isMainThread) new Worker(import.meta.filename);`,
  });
  const clock = createOffsetClock(join(directory, "offset"));
  const stepMs = -86_400_000;
  clock.addOffset(stepMs);
  const startMs = Date.now();
  const { stdout } = await runNode([...clock.execArgv, join(directory, "main.mjs")], { env: clock.env });
  const timesMs = stdout
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line));
  expect(timesMs).toHaveLength(4);
  expect(Math.min(...timesMs)).toBeGreaterThanOrEqual(startMs + stepMs);
  expect(Math.max(...timesMs)).toBeLessThanOrEqual(Date.now() + stepMs);
});
