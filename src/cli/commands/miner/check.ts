import type { Command } from "commander";
import { EntrantFault } from "../../../base/faults.ts";
import type { RunCheckResult } from "../../../ladder/plugin.ts";
import type { CheckOptions } from "../../../miner/check.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../../command.ts";
import { withArenaOptions } from "../../options/arena.ts";
import { createIntegerParser } from "../../options/parsers.ts";
import { getLogTail } from "../../output/print.ts";

export function addMinerCheck(program: Command): void {
  const check = addCommand(getCommandGroup(program, "miner"), {
    usage: "check",
    summary: "Check an entry as the validator would, before spending a submission on it",
    example: "tiltyard miner check --dir my-entry",
    async run(context: CommandContext<CheckOptions>) {
      try {
        return await runMinerCheck(context);
      } catch (error) {
        if (!(error instanceof EntrantFault)) throw error;
        return { json: { ok: false, refused: error.message }, text: `Refused: ${error.message}`, failed: true };
      }
    },
  })
    .requiredOption("--dir <dir>", "the entry directory")
    .option("--store <location>", "check against the rules in these published records")
    .option("--architecture <name>", "check weights against this architecture, instead of an arena's")
    .option("--manifest <file>", "that architecture's list of tensors, if it is not built in")
    .option("--corpus <dir>", "babylm: the text for a short replay (default: public-domain speeches)")
    .option("--train-seconds <n>", "babylm: that replay's budget (default: 20)", createIntegerParser(1))
    .option("--runtime <dir>", "babylm: a Python environment to mount read-only at /opt/venv")
    .option("--no-sandbox", "babylm: run your own code without isolation, where bubblewrap cannot run")
    .option("--no-replay", "babylm: run only the static checks");
  withArenaOptions(check);
}

async function runMinerCheck(context: CommandContext<CheckOptions>): Promise<CommandResult> {
  const { options, signal, onProgress } = context;
  const { checkEntry } = await import("../../../miner/check.ts");
  const result = await checkEntry(options, { signal, onProgress });
  const { competition, digest, excludedPaths, runResult, refusalReason } = result;
  const lines = [
    ...excludedPaths.map((path) => `Excluded: ${path}`),
    ...(runResult ? describeReplay(runResult) : []),
    refusalReason
      ? `Refused: ${refusalReason}`
      : `${options.dir} passes ${competition}'s checks. Its digest is ${digest}.`,
  ];
  const json = {
    ok: !refusalReason,
    refused: refusalReason,
    competition,
    digest,
    leftOut: excludedPaths,
    ...(runResult && { isolated: runResult.isolated, replay: serializeRunResult(runResult) }),
  };
  return { json, text: lines.join("\n"), failed: Boolean(refusalReason) };
}

function serializeRunResult({ passed, isolated, steps, notes, log }: RunCheckResult) {
  return { passed, isolated, steps: steps.map(({ name, passed, detail }) => ({ name, passed, detail })), notes, log };
}

function describeReplay({ steps, notes, log }: RunCheckResult): string[] {
  return [
    ...steps.filter(({ passed }) => passed).map(({ name, detail }) => `Passed ${name}: ${detail}`),
    ...notes,
    ...(log ? ["The entry's last output:", getLogTail(log)] : []),
  ];
}
