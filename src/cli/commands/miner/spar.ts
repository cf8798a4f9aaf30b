import type { Command } from "commander";
import type { Sparring, TaskResult } from "../../../miner/spar/duels.ts";
import type { SparRequest } from "../../../miner/spar/session.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../../command.ts";
import { createIntegerParser } from "../../options/parsers.ts";
import { formatTable } from "../../output/print.ts";

const MAX_TASK_ROW_COUNT = 5;

export function addMinerSpar(program: Command): void {
  addCommand<SparRequest>(getCommandGroup(program, "miner"), {
    usage: "spar",
    summary: "Play an arena's king on this machine, and estimate your chance of taking the crown",
    example: "tiltyard miner spar --dir my-entry --store my-arena/records",
    run: runMinerSpar,
  })
    .requiredOption("--dir <dir>", "the entry directory")
    .option("--store <location>", "the arena's published records, as a directory or URL (default: those of --arena)")
    .option("--arena <dir>", "the arena directory", ".")
    .option("--duels <n>", "the number of duels", createIntegerParser(1, 1000), 5)
    .option("--hub <url>", "the hub that stores the king: a URL, or an arena with a local hub")
    .option("--king <dir>", "a copy of the king, instead of a hub")
    .option("--corpus <dir>", "babylm: the arena's corpus")
    .option("--documents <file>", "babylm: documents to score, instead of the arena's pool")
    .option(
      "--train-seconds <n>",
      "babylm: the training budget per entry (default: the arena's)",
      createIntegerParser(1),
    )
    .option("--runtime <dir>", "babylm: a Python environment to mount read-only at /opt/venv");
}

async function runMinerSpar(context: CommandContext<SparRequest>): Promise<CommandResult> {
  const { runSparSession } = await import("../../../miner/spar/session.ts");
  const { rulebook, outcome } = await runSparSession(context.options, context);
  const { competition, margin, rule } = rulebook;
  if (!outcome) {
    const text = `${competition} has no king: the first entry that is admitted takes the crown. Try \`tiltyard miner check\`.`;
    return { json: { competition, king: null, chance: null, interval: null }, text };
  }
  const { king, sparring, notes } = outcome;
  const { repo, revision, weights_sha256: digest } = king;
  return {
    json: { competition, king: { repo, revision, digest }, margin, rule, ...serializeSparring(sparring), notes },
    text: [formatSparring(sparring, repo, margin), ...notes].join("\n"),
  };
}

function serializeSparring({ chance, interval, lead, duels, units, tasks }: Sparring) {
  return {
    chance,
    interval,
    lead: { points: lead.points, interval: lead.interval },
    duels: duels.map(({ won, reason, delta_points, units }) => ({ won, reason, delta_points, units })),
    units,
    tasks: tasks.map(serializeTaskResult),
  };
}

function serializeTaskResult({ task, units, king, challenger, lead, interval }: TaskResult) {
  return { task, units, king, challenger, lead, interval };
}

function formatSparring(
  { chance, interval, lead, duels, units, tasks }: Sparring,
  king: string,
  margin: number,
): string {
  const formatSigned = (points: number) => `${points < 0 ? "" : "+"}${points.toFixed(1)}`;
  const formatProbability = (fraction: number) => `${Math.round(100 * fraction)}%`;
  const rows = tasks
    .slice(0, MAX_TASK_ROW_COUNT)
    .map((taskResult) => [
      taskResult.task,
      taskResult.units,
      taskResult.challenger.toFixed(1),
      taskResult.king.toFixed(1),
      formatSigned(taskResult.lead),
      taskResult.interval ? `±${(taskResult.interval[1] - taskResult.lead).toFixed(1)}` : "",
    ]);
  return [
    `Chance of taking the crown from ${king}: ${formatProbability(chance)} (95%: ${interval.map(formatProbability).join(" to ")}).`,
    `Over ${units} units your lead is ${formatSigned(lead.points)} points (95%: ${lead.interval.map(formatSigned).join(" to ")}); the margin is ${margin}.`,
    `Duels won: ${duels.filter(({ won }) => won).length} of ${duels.length}.\n`,
    formatTable(["weakest tasks", "units", "you", "king", "lead", "95%"], rows),
  ].join("\n");
}
