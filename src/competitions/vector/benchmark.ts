import type { Competition, JobContext, Void } from "../../ladder/competition.ts";
import type { DealtUnit, PreparedUnit, VectorOutcome } from "./rules.ts";
import type { VectorSettings } from "./settings.ts";

export type VectorContext = JobContext<VectorSettings>;

/** The simulator-specific part of the `vector` competition. */
export interface Benchmark<Ready extends PreparedUnit = PreparedUnit> {
  describe(settings: VectorSettings): Promise<Record<string, string>>;
  prepare(unit: DealtUnit, context: VectorContext): Promise<Ready | Void>;
  /** `weights` is the digest of an admitted file. */
  play(weights: string, unit: Ready, context: VectorContext): Promise<VectorOutcome | Void>;
  illustrate?: Competition<VectorSettings>["illustrate"];
}
