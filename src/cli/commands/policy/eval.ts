import type { Command } from "commander";
import type { Evaluation } from "../../../competitions/vector/evaluate.ts";
import { addCommand, getCommandGroup } from "../../command.ts";
import { createIntegerParser } from "../../options/parsers.ts";
import { formatPercent, formatTable } from "../../output/print.ts";

interface Options {
  seed: number;
  level: number;
  runsPerTask: number;
  tasks?: string[];
  wrongDemo?: boolean;
}

export function addPolicyEval(program: Command): void {
  addCommand<Options>(getCommandGroup(program, "policy"), {
    usage: "eval <policy>",
    summary: "Score an entry directory, or the built-in expert, replay or still, on the tabletop benchmark",
    example: "tiltyard policy eval my-policy --seed 7",
    async run(context) {
      const { seed, level, runsPerTask, tasks, wrongDemo } = context.options;
      const { onProgress } = context;
      const { parseInput } = await import("../../../base/schema.ts");
      const { vectorSettingsSchema } = await import("../../../competitions/vector/settings.ts");
      const { evaluatePlayer, resolvePlayer } = await import("../../../competitions/vector/evaluate.ts");
      const settings = parseInput(vectorSettingsSchema, { level, runs_per_task: runsPerTask, tasks }, "the options");
      const player = await resolvePlayer(context.args[0]!);
      if (typeof player !== "string") await (await import("../../../toolchain/engine.ts")).useEngine({ onProgress });
      const evaluation = await evaluatePlayer({
        player,
        settings,
        seed,
        wrongDemo,
        onProgress,
        signal: context.signal,
      });
      return { json: serializeEvaluation(evaluation), text: formatEvaluation(evaluation) };
    },
  })
    .option("--seed <n>", "the seed that selects the units", createIntegerParser(0), 0)
    .option("--level <n>", "the scene variation level, from 1 to 4", createIntegerParser(1, 4), 1)
    .option(
      "--runs-per-task <n>",
      "the number of units per task; 50 gives 800 in total",
      createIntegerParser(1, 1000),
      10,
    )
    .option("--tasks <names>", "a comma-separated list of tasks to evaluate", (text) => text.split(/\s*,\s*/))
    .option("--wrong-demo", "show a demonstration of another goal, to measure the policy's dependence on it");
}

function serializeEvaluation({ score, interval, tasks, void: voidShare, units }: Evaluation) {
  return { score, interval, tasks, void: voidShare, units };
}

function formatEvaluation({ score, interval, tasks, units, void: voidShare }: Evaluation): string {
  const formatRate = (rate: number | null) => (rate === null ? "-" : formatPercent(rate));
  const rows = Object.entries(tasks).map(([task, rate]) => [task, formatRate(rate)]);
  const intervalSummary = interval ? ` (95% interval ${interval.map(formatPercent).join(" to ")})` : "";
  return `${formatTable(["task", "success"], rows)}\n\nScore ${formatRate(score)}${intervalSummary} over ${units} units, ${formatPercent(voidShare)} void.`;
}
