import { EntrantFault, HarnessFault } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import type { Void } from "../../ladder/competition.ts";
import {
  BENCHMARK_VERSION,
  dealUnit,
  decodeDemonstration,
  type EpisodeResult,
  type Policy,
  playPolicy,
  type TaskName,
  type Trial,
} from "../../tabletop/index.ts";
import { EngineUnavailable } from "../../tensor/binding.ts";
import type { Benchmark, VectorContext } from "./benchmark.ts";
import { loadBlobPolicy } from "./network-cache.ts";
import type { DealtUnit, PreparedUnit, VectorOutcome } from "./rules.ts";
import type { VectorSettings } from "./settings.ts";

export interface TabletopUnit extends PreparedUnit {
  goal: number;
  step_limit: number;
  demo_trace: string;
}

export const tabletopBenchmark: Benchmark<TabletopUnit> = {
  describe: async () => ({ name: "tabletop", version: BENCHMARK_VERSION }),

  async prepare(dealtUnit, { settings, blobs }) {
    const prepared = await prepareTabletopUnit(dealtUnit, settings);
    if ("void" in prepared) return prepared;
    await Promise.all([blobs.put(prepared.demonstration), blobs.put(prepared.demoTrace)]);
    return prepared.unit;
  },

  async play(weightsDigest, unit, { settings, blobs }) {
    const prompt = await blobs.read(unit.prompt_sha256);
    const policy = await loadBlobPolicy(blobs, weightsDigest).catch((error) => {
      throw error instanceof EngineUnavailable ? new HarnessFault(error.message) : error;
    });
    const episode = await playWithinBudgets({ unit, settings, prompt, policy });
    return "void" in episode
      ? episode
      : { ...getRecordedFields(episode), trace: await blobs.put(episode.trace), video: null };
  },

  illustrate: renderTraceClip,
};

/** Selects the first scene seed and demonstration seed of `dealtUnit` that the expert solves. */
export async function prepareTabletopUnit(dealtUnit: DealtUnit, { level }: VectorSettings, wrongDemo = false) {
  const { unit_id, task, scene_seeds: sceneSeeds, demo_seeds: demoSeeds } = dealtUnit;
  const prepared = await dealUnit({ task: task as TaskName, level, sceneSeeds, demoSeeds, wrongDemo });
  if ("void" in prepared) return prepared;
  const { trial, demonstration, demoTrace } = prepared;
  const unit: TabletopUnit = {
    ...{ unit_id, task, scene_seed: trial.seed, demo_seed: prepared.demoSeed, goal: trial.goal },
    ...{ step_limit: trial.stepLimit, prompt_sha256: prepared.demonstrationSha256 },
    ...{ demo_trace: computeSha256(demoTrace), demo_video: null },
  };
  return { unit, demonstration, demoTrace };
}

export function getTrial(unit: TabletopUnit, { level }: VectorSettings): Trial {
  return { task: unit.task as TaskName, level, seed: unit.scene_seed, goal: unit.goal, stepLimit: unit.step_limit };
}

export function getRecordedFields({
  ending,
  steps,
  fault,
}: Omit<EpisodeResult, "trace">): Omit<VectorOutcome, "trace" | "video"> {
  return { success: ending === "success", steps, error: fault ?? null };
}

/** A policy error or exceeded budget fails the unit. Only divergence or the `budgets.unit` timeout voids it. */
export async function playWithinBudgets(options: {
  unit: TabletopUnit;
  settings: VectorSettings;
  prompt: Uint8Array;
  policy: Policy;
}): Promise<EpisodeResult | Void> {
  const { unit, settings, prompt, policy } = options;
  const startUsage = process.threadCpuUsage();
  const trial = getTrial(unit, settings);
  const episode = await playPolicy({
    trial,
    demonstration: decodeDemonstration(prompt),
    policy: withCpuBudgets(policy, settings),
  });
  if (episode.ending === "diverged") return { void: "the simulation diverged" };
  const hasTimedOut = getCpuSecondsSince(startUsage) > settings.budgets.unit;
  return hasTimedOut && episode.ending !== "fault" ? { void: "the unit's clock ran out" } : episode;
}

/** Every budget is in thread CPU time, not wall time, so that a loaded or paused host changes no outcome. */
function getCpuSecondsSince(startUsage: NodeJS.CpuUsage): number {
  const { user, system } = process.threadCpuUsage(startUsage);
  return (user + system) / 1e6;
}

function withCpuBudgets(policy: Policy, { budgets }: VectorSettings): Policy {
  let totalCpuSeconds = 0;
  function runWithinBudget<Value>(limitSeconds: number, operation: string, call: () => Value): Value {
    const startUsage = process.threadCpuUsage();
    const value = call();
    const seconds = getCpuSecondsSince(startUsage);
    totalCpuSeconds += seconds;
    if (seconds > limitSeconds) throw new EntrantFault(`the policy took over ${limitSeconds} s ${operation}`);
    if (totalCpuSeconds > budgets.policy) throw new EntrantFault(`the policy spent its budget of ${budgets.policy} s`);
    return value;
  }
  return (demonstration) => {
    const act = runWithinBudget(budgets.policy_start, "to read the demonstration", () => policy(demonstration));
    return (observation) => runWithinBudget(budgets.act, "for one action", () => act(observation));
  };
}

async function renderTraceClip(trace: string, { blobs }: VectorContext): Promise<string> {
  const { renderClip } = await import("../../tabletop/index.ts");
  return blobs.put(await renderClip(await blobs.read(trace)));
}
