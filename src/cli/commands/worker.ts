import type { Command } from "commander";
import { Interrupted } from "../../base/faults.ts";
import type { WorkerOptions } from "../../worker/join.ts";
import { addCommand, type CommandContext, type CommandResult } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";

export function addWorker(program: Command): void {
  addCommand(program, {
    usage: "worker",
    summary: "Run a validator's jobs on this machine, until stopped",
    example:
      "tiltyard worker --validator 10.0.0.5:8471 --database-url postgres://tiltyard@10.0.0.5/jobs --token-file worker-token",
    run: runWorkerCommand,
  })
    .option("--validator <host:port>", "where the validator serves files (default: this machine)")
    .option(
      "--database-url <url>",
      "the validator's PostgreSQL (or TILTYARD_DATABASE_URL); use PGPASSWORD for a password",
    )
    .option("--token-file <file>", "a copy of the arena's state/worker-token (or TILTYARD_WORKER_TOKEN)")
    .option("--arena <dir>", "read the validator address, database URL and token from an arena on this machine")
    .option("--config <file>", "a tiltyard.toml with this machine's simulator paths or sandbox runtime")
    .option("--threads <count>", "the number of concurrent jobs (default: one per core)", createIntegerParser(1, 1024))
    .option("--dir <dir>", "the directory for cached and temporary files (default: in the user's cache)")
    .option("--cache-gib <size>", "the maximum size of cached files that no job is using", createIntegerParser(0), 20);
}

async function runWorkerCommand(context: CommandContext<WorkerOptions>): Promise<CommandResult> {
  const { joinArena } = await import("../../worker/join.ts");
  const { createServiceOutput } = await import("../output/log.ts");
  const { signal } = context;
  const counts = await joinArena(context.options, { signal, ...createServiceOutput(context.onProgress) }).catch(
    (error) => {
      if (!(error instanceof Interrupted)) throw error;
      return { finished: 0, handedBack: 0 };
    },
  );
  return {
    json: { stopped: true, finished: counts.finished, handed_back: counts.handedBack },
    text: `Stopped. Jobs finished: ${counts.finished}. Requeued: ${counts.handedBack}.`,
  };
}
