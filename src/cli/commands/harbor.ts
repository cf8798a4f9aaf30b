import type { Command } from "commander";
import { addCommand, getCommandGroup } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";

interface ExportFlags {
  corpus?: string;
  documents?: string;
  validation?: string;
  config?: string;
  trainSeconds?: number;
}

export function addHarbor(program: Command): void {
  addCommand<ExportFlags>(getCommandGroup(program, "harbor"), {
    usage: "export <dir>",
    summary: "Write babylm as a Harbor task whose tests/test.sh runs this grader",
    example: "tiltyard harbor export task --corpus data/corpus --documents data/private/heldout.jsonl",
    async run({ args, options }) {
      const { exportHarborTask } = await import("../../harbor/index.ts");
      const { writeBabylmEntry } = await import("../../competitions/babylm/new-entry.ts");
      const task = await exportHarborTask({
        ...options,
        dir: args[0]!,
        configFile: options.config,
        writeSolution: (dir) => writeBabylmEntry({ dir }),
      });
      const nextStep = task.missing
        ? `Before running it, put the held-out documents in ${task.missing}.`
        : "Its tests/private/ contains the held-out documents: do not publish it.";
      const { dir, config, missing } = task;
      return { json: { dir, config, missing }, text: `Wrote a Harbor task to ${dir}.\n${nextStep}` };
    },
  })
    .option("--corpus <dir>", "the training text (default: the official corpus, fetched when the images are built)")
    .option("--documents <file>", "the held-out documents, available only to the verifier")
    .option("--validation <file>", "public documents for the entrant")
    .option("--config <file>", "a verifier config (JSON)")
    .option("--train-seconds <n>", "the training budget (default: 3600)", createIntegerParser(1));
}
