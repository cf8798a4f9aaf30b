import { join } from "node:path";
import type { Competition } from "../../ladder/competition.ts";
import { WEIGHTS_FILE } from "../../policy/architecture.ts";
import { BENCHMARK_VERSION } from "../../tabletop/types.ts";
import { findEngine } from "../../toolchain/engine-record.ts";
import { checkWeights, computeWeightsDigest, screenListing } from "./admission.ts";
import type { Benchmark } from "./benchmark.ts";
import { loadManifest } from "./manifest.ts";
import { type DealtUnit, type PreparedUnit, type VectorOutcome, vectorRules } from "./rules.ts";
import type { VectorHost, VectorSettings } from "./settings.ts";

export type VectorCompetition = Competition<VectorSettings, DealtUnit, PreparedUnit, VectorOutcome>;

/** Creates the robot competition. The simulator is loaded lazily, when units are prepared or played. */
export function createVector(host: VectorHost = {}): VectorCompetition {
  const loadBenchmark = async ({ benchmark }: VectorSettings): Promise<Benchmark> =>
    benchmark === "tabletop"
      ? (await import("./tabletop.ts")).tabletopBenchmark
      : (await import("./robotwin/benchmark.ts")).createRobotwinBenchmark(host);

  const checkEntryWeights = async (directory: string, settings: VectorSettings, signal?: AbortSignal) =>
    checkWeights(join(directory, WEIGHTS_FILE), await loadManifest(settings, host), signal);

  return {
    rules: vectorRules,
    batch: 1,
    benchmark: async (settings) => (await loadBenchmark(settings)).describe(settings),
    basis: ({ architecture, tensors_sha256 }) => ({ architecture, tensors_sha256 }),
    screen: screenListing,
    digest: computeWeightsDigest,
    precheck: async (directory, settings) => void (await checkEntryWeights(directory, settings)),
    async admit(directory, { settings, blobs, signal }) {
      const { fingerprint, ...counts } = await checkEntryWeights(directory, settings, signal);
      const report = { architecture: settings.architecture, ...counts };
      return { artifact: await blobs.putTree(directory), fingerprint, report };
    },
    prepare: async (unit, context) => (await loadBenchmark(context.settings)).prepare(unit, context),
    async play(artifact, units, context) {
      const benchmark = await loadBenchmark(context.settings);
      const weights = (await context.blobs.list(artifact)).find(({ path }) => path === WEIGHTS_FILE)!;
      const outcomes = [];
      for (const unit of units) outcomes.push(await benchmark.play(weights.sha256, unit, context));
      return outcomes;
    },
    illustrate: async (trace, context) => (await loadBenchmark(context.settings)).illustrate?.(trace, context) ?? null,
    needs: ({ benchmark }) => (benchmark === "tabletop" ? [BENCHMARK_VERSION, "libtorch"] : ["robotwin"]),
    offers: async () => [
      BENCHMARK_VERSION,
      ...(findEngine() ? ["libtorch"] : []),
      ...(host.simulator_root ? ["robotwin"] : []),
    ],
  };
}
