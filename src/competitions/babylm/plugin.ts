import { REQUIRED_FILES } from "../../grader/contract.ts";
import type { CompetitionPlugin } from "../../ladder/plugin.ts";
import { type BabylmSettings, babylmRules } from "./rules.ts";
import { scaffold } from "./scaffold.ts";
import { type BabylmTable, tableSchema } from "./table.ts";

/** Any of these flags makes `init` open the competition. */
const INIT_OPTION_NAMES = ["corpus", "documents", "publicDocuments", "data", "trainSeconds"] as const;

export const babylmPlugin: CompetitionPlugin<BabylmTable, BabylmSettings> = {
  rules: babylmRules,
  keys: tableSchema.shape,
  entryFiles: REQUIRED_FILES,
  settings: async (table, arena) => (await import("./settings.ts")).readSettings(table, arena),
  async setUp({ isolated = true }) {
    if (isolated) await (await import("../../sandbox/index.ts")).checkSandbox();
  },
  load: async (host) => (await import("./competition.ts")).createBabylm(host),
  async createInitTable(options) {
    if (INIT_OPTION_NAMES.every((name) => options[name] === undefined)) return undefined;
    return (await import("./init.ts")).createInitTable(options);
  },
  scaffold,
  runCheck: async (options) => (await import("./check.ts")).checkBabylmEntry(options),
  loadSparringAdapter: () => import("./sparring.ts"),
  createRetrainingSettings: async (settings, corpus, blobs) =>
    (await import("./settings.ts")).createRetrainingSettings(settings, corpus, blobs),
  demo: {
    createTable: async (arenaDirectory, options) =>
      (await import("./demo.ts")).createDemoTable(arenaDirectory, options),
    entries: { "newcomer/ngram": { recipe: "ngram" }, "veteran/mixer": { recipe: "mixer" } },
  },
};
