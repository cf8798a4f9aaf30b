import { type Command, Option } from "commander";
import type { CreateArenaOptions } from "../../arena/create.ts";
import { addCommand } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";
import { quoteShellArgument } from "../output/print.ts";

export function addInit(program: Command): void {
  addCommand<CreateArenaOptions>(program, {
    usage: "init <dir>",
    summary: "Create an arena with vector open, and babylm too if its data is provided",
    example: "tiltyard init my-arena --corpus data/corpus --documents data/private/heldout.jsonl --train-seconds 600",
    async run({ args: [dir], options }) {
      const { createArena } = await import("../../arena/create.ts");
      const { configPath, competitions, warnings, overlaps } = await createArena(dir!, options);
      const lines = [
        `Wrote ${configPath}, with ${competitions.join(" and ")} open.`,
        ...warnings,
        `Next: tiltyard validator run --arena ${quoteShellArgument(dir!)}`,
      ];
      return {
        json: {
          config: configPath,
          competitions,
          overlaps: overlaps.map(({ id, files, share }) => ({ id, files, share })),
        },
        text: lines.join("\n"),
      };
    },
  })
    .option("--corpus <dir>", "the text that babylm entries train on")
    .option("--documents <file>", "the held-out documents that they are scored on, as JSON Lines")
    .option("--public-documents <file>", "documents for the admission trial, whose scores and logs are published")
    .option("--train-seconds <n>", "the training budget per entry (default: 3600)", createIntegerParser(1))
    .addOption(
      new Option(
        "--data <dir>",
        "babylm's corpus and documents: the output directory of `tiltyard data split`",
      ).conflicts(["corpus", "documents", "publicDocuments"]),
    )
    .option("--submissions <n>", "the maximum number of entries per entrant (default: 1)", createIntegerParser(1))
    .option("--closes-at <time>", "the deadline, with its UTC offset, such as 2030-05-31T23:59:00+02:00");
}
