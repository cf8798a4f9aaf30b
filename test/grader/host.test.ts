// The host's stalls and limits: each failure is blamed on the party that caused it.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { blameOf } from "../../src/base/faults.ts";
import { computeDiskAllowance, MIB } from "../../src/grader/execution/limits.ts";
import { isInvalidatedByStalls } from "../../src/grader/execution/train.ts";
import { createVolume } from "../../src/sandbox/index.ts";
import { createGraderFixture, createReadableDirectory, findProcessesByMarker, runGrader } from "../support/entries.ts";
import { createTestDirectory } from "../support/index.ts";

const readResult = ({ out }) => JSON.parse(readFileSync(join(out, "result.json"), "utf8"));

/** Node's arguments for grading in a separate process, which stops itself once on entering `stopStage`. */
function buildGraderArguments(options, stopStage) {
  const source = `
    const { gradeEntry } = await import("${new URL("../../src/grader/grade.ts", import.meta.url)}");
    let hasStopped = false;
    const stop = () => { fs.writeSync(1, "stopping"); process.kill(process.pid, "SIGSTOP"); };
    const onProgress = ({ stage }) => {
      if (stage !== "${stopStage}" || hasStopped) return;
      hasStopped = true;
      setTimeout(stop, 200);
    };
    await gradeEntry({ ...${JSON.stringify(options)}, onProgress }).catch(() => {});`;
  return ["--input-type=module", "-e", source];
}

function startGrader(options, stopStage) {
  const grader = spawn(process.execPath, buildGraderArguments(options, stopStage), {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => grader.kill("SIGKILL"));
  return grader;
}

describe("stalls", () => {
  test.for([
    ["only the grader is stopped", false],
    ["the grader and a clock-paced entry are stopped", true],
  ])("training is a harness fault if %s", async ([, shouldStopEntry]) => {
    const marker = randomUUID();
    const options = createGraderFixture({ train: `exec -a ${marker} sleep 3`, config: { train_seconds: 4 } });
    const grader = startGrader(options);
    await expect.poll(() => findProcessesByMarker(marker), { timeout: 120_000 }).not.toEqual([]);
    const pids = [grader.pid, ...(shouldStopEntry ? findProcessesByMarker(marker).map(Number) : [])];
    for (const pid of pids) process.kill(pid, "SIGSTOP");
    await sleep(4500);
    for (const pid of pids.reverse()) process.kill(pid, "SIGCONT");
    await once(grader, "exit");
    expect(readResult(options)).toMatchObject({
      blame: "harness",
      stage: "train",
      cause: expect.stringMatching(/paused for/),
    });
  });

  test("training is a harness fault if the clock steps", async () => {
    const getWallMs = Date.now;
    let stepMs = 0;
    using _spy = vi.spyOn(Date, "now").mockImplementation(() => getWallMs() + stepMs);
    const onProgress = ({ stage, done }) => {
      if (stage === "train" && done !== undefined) stepMs = 3_600_000;
    };
    const { result } = await runGrader({ ...createGraderFixture({ train: "sleep 2.5" }), onProgress });
    expect(result).toMatchObject({ blame: "harness", cause: expect.stringMatching(/clock was stepped, for 3600 s/) });
  });

  test.for(["serve", "score", "audit"])("a pause longer than every timeout during %s has no effect", async (stage) => {
    const options = createGraderFixture({
      serve: "sleep 0.4",
      mutateModel: (model, baseModel) => {
        for (const route of ["score", "dist"])
          model[route] = (body) => new Promise((resolve) => setTimeout(() => resolve(baseModel[route](body)), 300));
      },
      config: {
        startup_timeout_seconds: 5,
        request_timeout_seconds: 4,
        inference_timeout_seconds: 8,
        audit_positions: 3,
        audit_total_positions: 3,
        causal_documents: 0,
        swapped_documents: 0,
        rescored_documents: 0,
      },
    });
    const grader = startGrader({ ...options, trained: createReadableDirectory() }, stage);
    await once(grader.stdout, "data");
    await sleep(9000);
    grader.kill("SIGCONT");
    await once(grader, "exit");
    expect(readResult(options)).toMatchObject({ status: "completed", details: { bpb: 8, unscored_documents: 0 } });
  });

  test("an entry that loads the machine itself is blamed for its timeout", async () => {
    const train = "for index in $(seq 24); do setsid sh -c 'while :; do :; done' & done; wait";
    const { result } = await runGrader(createGraderFixture({ train, config: { train_seconds: 2 } }));
    expect(result).toMatchObject({ blame: "entrant", cause: expect.stringMatching(/did not finish within 2 s/) });
  });

  test.for([
    ["a brief pause", { pausedMs: 5000 }, true, false],
    ["a brief pause before a failure", { pausedMs: 5000 }, false, true],
    ["a long pause", { pausedMs: 40_000 }, true, true],
    ["sharing the CPUs with one job", { starvedMs: 1_800_000 }, true, false],
    ["severe starvation", { starvedMs: 3_000_000 }, true, true],
    ["severe starvation before an extended timeout", { starvedMs: 30_000_000 }, false, false],
  ])("whether an hour's training is invalidated by %s", ([, stalls, hasSucceeded, expected]) => {
    const run = { budgetMs: 3_600_000, elapsedMs: hasSucceeded ? 500_000 : 3_600_000, hasSucceeded };
    expect(isInvalidatedByStalls({ pausedMs: 0, starvedMs: 0, clockStepMs: 0, ...stalls }, run)).toBe(expected);
  });
});

describe("disk limits", () => {
  async function requireVolume(context) {
    await using volume = await createVolume(createTestDirectory(), [], MIB);
    context.skip(!volume, "this user has no permission to mount a file system in a private namespace");
  }

  test("a burst that ends between two samples is the entrant's fault", async (context) => {
    await requireVolume(context);
    const train = "(set -e; for index in $(seq 20); do fallocate -l 90M $TMPDIR/$index; done; rm $TMPDIR/*); true";
    const { result } = await runGrader(createGraderFixture({ train, config: { disk_mb: 100 } }));
    expect(result).toMatchObject({
      blame: "entrant",
      cause: expect.stringMatching(/exceeded the disk limit of 100 MiB/),
    });
  });

  test("an entry can use its whole limit, and the result records the enforcement", async (context) => {
    await requireVolume(context);
    const train = "head -c 19M /dev/zero > $OUTPUT_DIR/weights";
    const { result } = await runGrader(createGraderFixture({ train, config: { disk_mb: 20 } }));
    expect(result.details.replay).toMatchObject({
      output_files: { weights: 19 * MIB },
      enforcement: { disk: "filesystem", memory: expect.stringMatching(/^(cgroup|sampling)$/) },
    });
  });

  test("without a volume, a final check enforces the limit", async () => {
    const options = createGraderFixture({
      train: "fallocate -l 15M $HOME/a; fallocate -l 15M $HOME/b",
      config: { disk_mb: 20 },
    });
    const toolDirectory = createTestDirectory();
    writeFileSync(join(toolDirectory, "unshare"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
    vi.stubEnv("PATH", `${toolDirectory}:${process.env.PATH}`);
    onTestFinished(() => vi.unstubAllEnvs());
    expect((await runGrader(options)).result.cause).toMatch(/exceeded the disk limit of 20 MiB/);
  });

  test("an entry that fills a small disk is blamed, and its files are removed", (context) => {
    context.skip(
      process.getuid() !== 0 || spawnSync("unshare", ["--mount", "true"]).status !== 0,
      "only root can mount a small disk",
    );
    const options = createGraderFixture({
      train: "for index in $(seq 50); do head -c 20M /dev/zero > $HOME/$index; done",
    });
    const script = 'mount -n -t tmpfs -o size=128m tmpfs "$TMPDIR" && "$@" && ls "$TMPDIR"';
    const remainingNames = execFileSync(
      "unshare",
      ["--mount", "sh", "-c", script, "sh", process.execPath, ...buildGraderArguments(options)],
      { env: { ...process.env, TMPDIR: createTestDirectory() }, encoding: "utf8" },
    );
    expect(readResult(options)).toMatchObject({
      blame: "entrant",
      cause: expect.stringMatching(/half of this machine's free space/),
    });
    expect(remainingNames).toBe("");
  });

  test("a disk that is full for only part of training is the harness's fault", (context) => {
    context.skip(
      process.getuid() !== 0 || spawnSync("unshare", ["--mount", "true"]).status !== 0,
      "only root can mount a small disk",
    );
    const marker = `3.${randomUUID().replace(/\D/g, "")}`;
    const options = createGraderFixture({
      train: `sleep ${marker}; dd if=/dev/zero of=$OUTPUT_DIR/model bs=1M count=4 conv=fsync || { sleep 5; exit 1; }`,
    });
    // Fills the disk during the first sleep, and frees it during the second. [3] keeps grep from matching itself.
    const script = `mount -n -t tmpfs -o size=128m tmpfs "$TMPDIR" || exit
      is_sleeping() { grep -qas "^sleep.[3]${marker.slice(1)}" /proc/[0-9]*/cmdline; }
      "$@" &
      until is_sleeping; do kill -0 $! || exit; sleep 0.1; done
      cat /dev/zero > "$TMPDIR/filler" 2> /dev/null
      while is_sleeping; do sleep 0.1; done
      sleep 1; rm "$TMPDIR/filler"; wait`;
    execFileSync("unshare", ["--mount", "sh", "-c", script, "sh", process.execPath, ...buildGraderArguments(options)], {
      env: { ...process.env, TMPDIR: createTestDirectory() },
    });
    expect(readResult(options)).toMatchObject({ blame: "harness", cause: expect.stringMatching(/is full/) });
  });

  test("a disk that other files have filled is the harness's fault", () => {
    const computeAllowance = (availableMb) =>
      computeDiskAllowance(1000, { bavail: availableMb, blocks: 100_000, bsize: MIB });
    expect(computeAllowance(2016)).toEqual({ limitMb: 1000 });
    expect([computeAllowance(216).limitMb, blameOf(computeAllowance(216).exceededError)]).toEqual([100, "harness"]);
    expect(() => computeAllowance(40)).toThrow(/too full for train.sh \(40 MiB available/);
  });
});
