import { resolve } from "node:path";
import { z } from "zod";
import { parseInput } from "../../base/schema.ts";
import type { CompetitionPlugin, HostConfig } from "../../ladder/plugin.ts";
import { WEIGHTS_FILE } from "../../policy/architecture.ts";
import { vectorRules } from "./rules.ts";
import { scaffold } from "./scaffold.ts";
import {
  type VectorHost,
  type VectorSettings,
  vectorHostSchema,
  vectorSettingsFields,
  vectorSettingsSchema,
} from "./settings.ts";

const tableSchema = vectorSettingsFields.extend({
  ...vectorHostSchema.shape,
  /** Attune's key for the number of units played concurrently. */
  workers: z.int().min(1).optional(),
});

type Table = z.output<typeof tableSchema>;

export const vectorPlugin: CompetitionPlugin<Table, VectorSettings> = {
  rules: vectorRules,
  keys: tableSchema.shape,
  entryFiles: [WEIGHTS_FILE],
  architectures: { tabletop_v1: { benchmark: "tabletop" }, "vector_v1.1": { benchmark: "robotwin" } },
  settings: async (table) => parseInput(vectorSettingsSchema, vectorSettingsFields.strip().parse(table), "[vector]"),
  async setUp({ table, clips }, onProgress) {
    if (table?.benchmark === "robotwin") return;
    if (clips) await (await import("../../tabletop/render/video-encoder.ts")).requireEncoder();
    await (await import("../../toolchain/engine.ts")).useEngine({ onProgress });
  },
  // A RoboTwin unit needs exclusive use of a GPU.
  threads: ({ workers, benchmark }) => workers ?? (benchmark === "robotwin" ? 1 : undefined),
  load: async (host) => (await import("./competition.ts")).createVector(resolveHost(host)),
  isSelfContained: true,
  createInitTable: async () => ({ table: { level: 1 } }),
  scaffold,
  loadEvidenceChecker: () => import("./evidence.ts"),
  demo: {
    isOptional: true,
    createTable: async () => ({ runs_per_task: 2 }),
    entries: { "apprentice/early": { checkpoint: "early" }, "master/best": { checkpoint: "best" } },
  },
};

function resolveHost({ table, dir: directory = "." }: HostConfig<Table>): VectorHost {
  const host = vectorHostSchema.strip().parse(table ?? {});
  for (const key of ["simulator_root", "manifest"] as const) host[key] &&= resolve(directory, host[key]);
  // A name without a slash is resolved through PATH.
  for (const key of ["simulator_python", "policy_python"] as const)
    if (host[key]?.includes("/")) host[key] = resolve(directory, host[key]);
  return host;
}
