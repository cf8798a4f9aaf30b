import { addAbortListener } from "node:events";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { InputError } from "../../base/faults.ts";
import { requireEmptyDirectory } from "../../base/files/directories.ts";
import { addCommand, type CommandContext, type CommandResult } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";
import { sanitizeText } from "../output/print.ts";

/**
 * Several times what the bundled corpus needs, so that a slow or loaded host trains for longer instead of on less text.
 * A mixer that is stopped early loses to the n-gram model.
 */
const DEFAULT_TRAIN_SECONDS = 120;

interface Options extends Record<string, unknown> {
  serve: boolean;
  sandbox: boolean;
  arena?: string;
  port?: number;
  corpus?: string;
  documents?: string;
  trainSeconds: number;
}

export function addDemo(program: Command): void {
  addCommand(program, {
    usage: "demo",
    summary: "Play a small season of both competitions on a local chain, and show it",
    example: "tiltyard demo --no-serve",
    run: runDemo,
  })
    .option("--no-serve", "exit when the season ends, without the dashboard")
    .option("--port <n>", "the dashboard's port", createIntegerParser(0, 65_535))
    .option("--arena <dir>", "an empty or nonexistent arena directory (default: a temporary one, which is retained)")
    .option("--corpus <dir>", "train on this text instead of the demo's")
    .option("--documents <file>", "score on these documents; required with --corpus")
    .option(
      "--train-seconds <n>",
      "the training time limit per entry; training ends earlier if it exhausts the corpus",
      createIntegerParser(1),
      DEFAULT_TRAIN_SECONDS,
    )
    .option("--no-vector", "run only babylm, which does not require libtorch")
    .option("--no-sandbox", "run the demo's own entries without isolation");
}

async function runDemo(context: CommandContext<Options>): Promise<CommandResult> {
  const { options, onProgress } = context;
  const { corpus, documents, sandbox: isolated, trainSeconds } = options;
  if (!corpus !== !documents) throw new InputError("--corpus and --documents must be passed together");
  if (options.arena) await requireEmptyDirectory(options.arena);
  const { plugins, skipMessages } = await (await import("../../demo/setup.ts")).setUpDemo({
    // Commander stores `--no-NAME` as `NAME: false`.
    isEnabled: (name) => options[name] !== false,
    isolated,
    onProgress,
  });

  const { signal } = context;
  const arena = resolve(options.arena ?? (await mkdtemp(join(tmpdir(), "tiltyard-demo-"))));
  await using resources = new AsyncDisposableStack();
  const dashboard = options.serve
    ? resources.use(
        await (await import("../../dashboard/server.ts")).serveDashboard({ records: arena, port: options.port }),
      )
    : undefined;
  if (dashboard) console.error(`Watch the season at ${dashboard.url}`);
  for (const line of skipMessages) console.error(sanitizeText(line));

  const { playDemo } = await import("../../demo/season.ts");
  const data = { corpus, documents, trainSeconds };
  const status = await playDemo({ arenaDirectory: arena, plugins, data, isolated, signal, onProgress });
  const season = (await import("../output/season.ts")).formatSeasonResult(status);
  // The server keeps the process alive once the table is printed.
  const serverResources = resources.move();
  addAbortListener(signal, () => serverResources.disposeAsync());
  const lines = [
    `${season.text}\n`,
    ...skipMessages,
    `Check the records: tiltyard verify ${join(arena, "records")} --replay`,
    ...(dashboard ? [`The dashboard is served at ${dashboard.url} until you press Ctrl-C.`] : []),
  ];
  return {
    json: { arena, isolated, dashboard: dashboard?.url ?? null, skipped: skipMessages, ...season.json },
    text: lines.join("\n"),
    failed: status.competitions.some(({ king }) => !king),
  };
}
