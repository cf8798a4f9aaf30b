// node --expose-gc bench/tabletop.ts [expert] [baselines] [digests] [dealing] [actions] [clips] [--seed N]
// Checks the robot benchmark against its targets, on random seeds unless --seed is passed. Exits 1 if any is missed.
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { getHeapSpaceStatistics } from "node:v8";
import { isMainThread } from "node:worker_threads";
import { Piscina } from "piscina";
import { computeSha256 } from "../src/base/hash.ts";
import { sum } from "../src/base/sum.ts";
import * as tabletop from "../src/tabletop/index.ts";
import { Random } from "../src/tabletop/random.ts";

const { TASK_NAMES, dealUnit, decodeDemonstration, playExpert, playPolicy, renderClip } = tabletop;

export { dealUnit };

export async function playBaselines(candidates: tabletop.UnitCandidates) {
  const unit = await dealUnit(candidates);
  if ("void" in unit) return undefined;
  const { trial } = unit;
  const demonstration = decodeDemonstration(unit.demonstration);
  return {
    replay: await playPolicy({ trial, demonstration, policy: tabletop.replayPolicy }),
    still: await playPolicy({ trial, demonstration, policy: tabletop.stillPolicy }),
    wrongGoal: await playExpert({ trial, wrongGoal: true }),
  };
}

export async function digestUnit(candidates: tabletop.UnitCandidates) {
  const unit = await dealUnit(candidates);
  return "void" in unit
    ? unit.void
    : computeSha256(unit.demonstrationSha256 + computeSha256((await playExpert(unit)).trace));
}

export const measureClipBytes = async (trace: Uint8Array) => (await renderClip(trace)).length;

function drawUnits(
  seed: number,
  streamName: string,
  unitsPerTask: number,
  level: tabletop.Level = 1,
): tabletop.UnitCandidates[] {
  const random = new Random(seed, streamName);
  const drawSeeds = () => Array.from({ length: 20 }, () => random.nextInt(2 ** 31));
  return Array.from({ length: unitsPerTask }, () =>
    TASK_NAMES.map((task) => ({ task, level, sceneSeeds: drawSeeds(), demoSeeds: drawSeeds() })),
  ).flat();
}

/** Maps this file's export `name` over `inputs` on a new thread pool. The timings include thread startup. */
async function runOnThreads(threadCount: number, name: string, inputs: unknown[]) {
  const [startedMs, initialCpuUsage] = [performance.now(), process.cpuUsage()];
  await using pool = new Piscina({ filename: import.meta.url, minThreads: threadCount, maxThreads: threadCount });
  const results = await Promise.all(inputs.map((input) => pool.run(input, { name })));
  const { user, system } = process.cpuUsage(initialCpuUsage);
  return { results, seconds: (performance.now() - startedMs) / 1000, cpuSeconds: (user + system) / 1e6 };
}

function reportTarget(isMet: boolean, measurement: string, target: string) {
  console.log(`${isMet ? "met   " : "MISSED"} ${measurement} (target: ${target})`);
  if (!isMet) process.exitCode = 1;
}

const formatPercent = (fraction: number) => `${(100 * fraction).toFixed(1)}%`;
const computeFraction = <Item>(items: Item[], predicate: (item: Item) => boolean) =>
  items.filter(predicate).length / items.length;

const sections: Record<string, (seed: number) => Promise<void>> = {
  // One thread runs all 2,048 episodes, so that the same run detects memory leaks.
  async expert(seed) {
    const residentMiB: number[] = [];
    const newSpaceMiB: number[] = [];
    let episodeCount = 0;
    for (const [level, minSuccessRate] of [
      [1, 0.9],
      [4, 0.8],
    ] as const) {
      const successRates = new Map(TASK_NAMES.map((task) => [task, 0]));
      for (const { task, sceneSeeds, demoSeeds } of drawUnits(seed, `expert ${level}`, 64, level)) {
        const scene = { task, level, seed: sceneSeeds[0]!, goal: tabletop.drawGoal(task, demoSeeds[0]!) };
        if (await tabletop.recordDemonstration(scene)) successRates.set(task, successRates.get(task)! + 1 / 64);
        if (++episodeCount % 256 > 0) continue;
        globalThis.gc?.();
        residentMiB.push(Math.round(process.memoryUsage().rss / 2 ** 20));
        const newSpace = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")!;
        newSpaceMiB.push(Math.round(newSpace.space_size / 2 ** 20));
      }
      const [task, worstRate] = [...successRates].sort((a, b) => a[1] - b[1])[0]!;
      const meanRate = sum(successRates.values()) / successRates.size;
      const measurement = `level ${level}: the expert solves ${formatPercent(meanRate)} of first seeds; worst task: ${task}, ${formatPercent(worstRate)}`;
      reportTarget(worstRate >= minSuccessRate, measurement, `${formatPercent(minSuccessRate)} on every task`);
    }
    // V8 grows its new space to a fixed maximum regardless of retained memory, so it is excluded from the leak check.
    const retainedMiB = residentMiB.map((resident, index) => resident - newSpaceMiB[index]!);
    console.log(`       RSS in MiB every 256 episodes: ${residentMiB.join(" ")}`);
    reportTarget(
      retainedMiB.at(-1)! < 1.1 * retainedMiB[1]!,
      `RSS in MiB excluding V8's new space: ${retainedMiB.join(" ")}`,
      "under 10% growth",
    );
  },

  async baselines(seed) {
    const { results } = await runOnThreads(2, "playBaselines", drawUnits(seed, "baselines", 20));
    const baselineResults = results.filter(Boolean);
    for (const [name, limit] of Object.entries({ replay: 0.03, still: 0, wrongGoal: 0.05 })) {
      const score = computeFraction(baselineResults, (unit) => unit[name].ending === "success");
      reportTarget(
        score <= limit,
        `${name} scores ${formatPercent(score)} on ${baselineResults.length} units`,
        `at most ${formatPercent(limit)}`,
      );
    }
  },

  async digests(seed) {
    const units = drawUnits(seed, "digests", 2, 4);
    const threadDigests = (await runOnThreads(2, "digestUnit", units)).results;
    const program = `const { digestUnit } = await import(${JSON.stringify(import.meta.url)});
      for (const unit of JSON.parse(process.argv[1])) console.log(await digestUnit(unit));`;
    const args = ["--input-type=module", "-e", program, JSON.stringify(units.toReversed())];
    const processDigests = execFileSync(process.execPath, args, { encoding: "utf8" }).trim().split("\n").toReversed();
    const matchCount = threadDigests.filter((value, index) => value === processDigests[index]).length;
    const measurement = `${matchCount} of ${units.length} digests agree between two threads and a subprocess in reverse order`;
    reportTarget(matchCount === units.length && new Set(threadDigests).size === matchCount, measurement, "all");
  },

  async dealing(seed) {
    for (const level of [1, 4] as const) {
      const { results, seconds, cpuSeconds } = await runOnThreads(
        2,
        "dealUnit",
        drawUnits(seed, `dealing ${level}`, 10, level),
      );
      reportTarget(
        seconds <= 40,
        `level ${level}: 160 units dealt in ${seconds.toFixed(1)} s (${cpuSeconds.toFixed(1)} s of CPU)`,
        "40 s",
      );
      const voidFraction = computeFraction(results, (unit) => "void" in unit);
      reportTarget(voidFraction < 0.01, `level ${level}: ${formatPercent(voidFraction)} of units void`, "under 1%");
    }
  },

  async actions(seed) {
    const random = new Random(seed, "actions");
    const createChunk = (createValue: () => number) =>
      Float32Array.from({ length: 4 * tabletop.ACTION_SIZE }, createValue);
    const invalidChunks = [
      createChunk(() => Number.NaN),
      createChunk(() => Infinity),
      createChunk(() => 1).subarray(1),
      new Float32Array(0),
    ];
    const checks = { invalidActionsFail: true, reachesStepLimit: true, isExpertTraceUnchanged: true };
    for (const candidates of drawUnits(seed, "actions", 1, 4)) {
      const unit = (await dealUnit(candidates)) as tabletop.SolvedUnit;
      const expectedDigest = computeSha256((await playExpert(unit)).trace);
      const playWithActor = (act: () => Float32Array) =>
        playPolicy({ trial: unit.trial, demonstration: decodeDemonstration(unit.demonstration), policy: () => act });
      for (const chunk of invalidChunks)
        checks.invalidActionsFail &&= (await playWithActor(() => chunk)).ending === "fault";
      for (const magnitude of [1, 1e30])
        checks.reachesStepLimit &&=
          (await playWithActor(() => createChunk(() => random.nextSymmetric(magnitude)))).ending === "out-of-steps";
      checks.isExpertTraceUnchanged &&= computeSha256((await playExpert(unit)).trace) === expectedDigest;
    }
    reportTarget(checks.invalidActionsFail, "NaN, infinite and malformed actions fail their unit", "on every task");
    reportTarget(checks.reachesStepLimit, "random and unreachable actions run to the step limit", "on every task");
    reportTarget(
      checks.isExpertTraceUnchanged,
      "the expert's trace is unchanged after those episodes",
      "on every task",
    );
  },

  async clips(seed) {
    const { results: units } = await runOnThreads(2, "dealUnit", drawUnits(seed, "clips", 4));
    const { results, seconds, cpuSeconds } = await runOnThreads(
      2,
      "measureClipBytes",
      units.map((unit) => unit.demoTrace),
    );
    const meanKilobytes = sum(results) / results.length / 1000;
    console.log(
      `       ${results.length} demonstration clips in ${seconds.toFixed(1)} s (${cpuSeconds.toFixed(1)} s of CPU), ${meanKilobytes.toFixed(0)} kB each`,
    );
  },
};

if (isMainThread && import.meta.main) {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { seed: { type: "string" } } });
  const seed = Number(values.seed ?? randomInt(2 ** 31));
  console.log(`${tabletop.BENCHMARK_VERSION}, seed ${seed}`);
  for (const name of positionals.length ? positionals : Object.keys(sections)) {
    if (!sections[name])
      throw new Error(`unknown section "${name}"; expected one of ${Object.keys(sections).join(", ")}`);
    await sections[name](seed);
  }
}
