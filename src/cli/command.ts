import type { Command } from "commander";
import { Interrupted } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import { createProgressPrinter, sanitizeText } from "./output/print.ts";

/** A command's output: `json` under `--json`, otherwise `text`. */
export interface CommandResult {
  json: unknown;
  text: string;
  /** A refused or failed entry or check: exit 1. */
  failed?: boolean;
  /** No check failed, but part of the requested work could not run: exit 2. */
  isIncomplete?: boolean;
}

export interface CommandContext<Options> {
  args: string[];
  options: Options;
  /** Shows progress on stderr. */
  onProgress: OnProgress;
  /** Aborts on SIGINT or SIGTERM. Reading it installs the handlers, so the command must then stop on abort. */
  readonly signal: AbortSignal;
}

export interface CommandDefinition<Options> {
  /** The name and arguments, such as `grade <dir>`. */
  usage: string;
  summary: string;
  example: string;
  /** Must import its dependencies lazily, so that `--help` and light commands start quickly. */
  run(call: CommandContext<Options>): Promise<CommandResult>;
}

/** Adds a command with `--json`, an example in its help and the shared exit codes. Chain options on the result. */
export function addCommand<Options>(parent: Command, definition: CommandDefinition<Options>): Command {
  const command = parent.command(definition.usage).description(definition.summary);
  return command
    .option("--json", "print one JSON document on stdout")
    .addHelpText("after", `\nExample:\n  ${definition.example}`)
    .action(async () => {
      using progress = createProgressPrinter();
      let stopSignal: AbortSignal | undefined;
      const result = await definition.run({
        args: command.args,
        options: command.opts() as Options,
        onProgress: progress.onProgress,
        get signal() {
          stopSignal ??= createStopSignal();
          return stopSignal;
        },
      });
      progress.clearLine();
      console.log(command.opts().json ? JSON.stringify(result.json, null, 2) : sanitizeText(result.text));
      process.exitCode = result.failed ? 1 : result.isIncomplete ? 2 : 0;
    });
}

/** Returns the command group `name`, creating it on first use, so that several modules can add subcommands. */
export function getCommandGroup(program: Command, name: keyof typeof GROUP_DESCRIPTIONS): Command {
  return (
    program.commands.find((command) => command.name() === name) ??
    program.command(name).description(GROUP_DESCRIPTIONS[name])
  );
}

const GROUP_DESCRIPTIONS = {
  data: "Fetch or prepare text for the babylm competition",
  miner: "Create, check and submit an entry",
  policy: "Collect data for, train and evaluate a robot policy",
  validator: "Run an arena",
  harbor: "Export Harbor tasks",
};

export function isGroupName(name: string | undefined): name is keyof typeof GROUP_DESCRIPTIONS {
  return name !== undefined && Object.hasOwn(GROUP_DESCRIPTIONS, name);
}

function createStopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"])
    process.on(name, () => controller.abort(new Interrupted(`stopped by ${name}`)));
  return controller.signal;
}
