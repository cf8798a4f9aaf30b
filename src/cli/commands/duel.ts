import { type Command, Option } from "commander";
import type { SeedBlock } from "../../ladder/draws.ts";
import type { LadderEvent } from "../../records/schemas.ts";
import { addCommand, type CommandContext, type CommandResult } from "../command.ts";
import { createIntegerParser, parseEntropyOption } from "../options/parsers.ts";
import { formatTable, quoteShellArgument } from "../output/print.ts";

interface Options {
  out: string;
  entropy?: SeedBlock;
  clips: boolean;
  arena?: string;
  level?: number;
  runsPerTask?: number;
  rule?: string;
}

export function addDuel(program: Command): void {
  addCommand(program, {
    usage: "duel <king-dir> <challenger-dir>",
    summary: "Play two entries against each other, with no ladder, and write a one-event store",
    example: "tiltyard duel early best --out my-duel --no-clips",
    run: runDuel,
  })
    .requiredOption("--out <dir>", "an empty or nonexistent directory for the store")
    .option("--entropy <block:0xhash>", "the seed (default: derived from the two entries)", parseEntropyOption)
    .option("--no-clips", "skip rendering clips")
    .option("--arena <dir>", "use this arena's rules; required for babylm")
    .addOption(
      new Option("--level <n>", "vector: the scene variation level")
        .argParser(createIntegerParser(1, 4))
        .conflicts("arena"),
    )
    .addOption(
      new Option("--runs-per-task <n>", "vector: the number of units per task")
        .argParser(createIntegerParser(1, 1000))
        .conflicts("arena"),
    )
    .addOption(
      new Option(
        "--rule <name>",
        "vector: confirm (the default) adds rounds until luck is ruled out; margin plays one round",
      )
        .choices(["margin", "confirm"])
        .conflicts("arena"),
    );
}

async function runDuel(context: CommandContext<Options>): Promise<CommandResult> {
  const { args, options } = context;
  const { duelEntries } = await import("../../miner/duel.ts");
  const event = await duelEntries(
    {
      directories: { king: args[0]!, challenger: args[1]! },
      outputDirectory: options.out,
      entropy: options.entropy ?? null,
      clips: options.clips,
      arena: options.arena,
      table: { level: options.level, runs_per_task: options.runsPerTask, rule: options.rule },
    },
    context,
  );
  return {
    json: event,
    text: `${formatDuelEvent(event)}\nThe record is in ${options.out}; check it with: tiltyard verify ${quoteShellArgument(options.out)} --replay`,
  };
}

function formatDuelEvent({ scores, verdict, dethroned, rules, notes, units }: LadderEvent): string {
  const formatPoints = (fraction: number | null | undefined) =>
    typeof fraction === "number" ? (100 * fraction).toFixed(1) : "";
  const tasks = [...Object.keys(scores.king!).filter((task) => task !== "average"), "average"];
  const { delta_points: delta, delta_interval: interval, sign_test_p: pValue } = verdict!;
  const voidCount = units.filter((unit) => unit.void).length;
  const scoredCount = units.length - voidCount;
  const unitSummary = `${scoredCount} ${scoredCount === 1 ? "unit" : "units"}${voidCount ? ` (and ${voidCount} void)` : ""}`;
  const intervalSummary = interval
    ? ` (95%: ${interval[0].toFixed(1)} to ${interval[1].toFixed(1)}; sign test p = ${pValue?.toPrecision(2)})`
    : "";
  return [
    formatTable(
      ["points", "king", "challenger"],
      tasks.map((task) => [task, formatPoints(scores.king![task]), formatPoints(scores.challenger![task])]),
    ),
    ...notes,
    `\nOver ${unitSummary} the challenger leads by ${delta?.toFixed(1)} points${intervalSummary}, and needs ${rules.margin}.`,
    dethroned ? "The challenger takes the crown." : `The king keeps the crown (${verdict!.reason}).`,
  ].join("\n");
}
