import type { Command } from "commander";
import type { ArenaOptions } from "../../../arena/options.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../../command.ts";
import { withArenaOptions } from "../../options/arena.ts";

type Options = ArenaOptions & { documents: string; publishText?: boolean };

export function addValidatorRotatePool(program: Command): void {
  withArenaOptions(
    addCommand(getCommandGroup(program, "validator"), {
      usage: "rotate-pool",
      summary: "Replace the private pool, and publish the old pool's key; stop the validator first",
      example: "tiltyard validator rotate-pool --arena my-arena --documents new-pool.jsonl --publish-text",
      run: runRotatePool,
    })
      .requiredOption(
        "--documents <file>",
        "the new pool, as JSON Lines; it must share no document with an earlier one",
      )
      .option("--publish-text", "also publish the old pool's text, which `verify --retrain` requires"),
  );
}

async function runRotatePool(context: CommandContext<Options>): Promise<CommandResult> {
  const { options, onProgress } = context;
  const { getConfigPath, loadArenaConfig } = await import("../../../arena/options.ts");
  const config = await loadArenaConfig(options);
  await (await import("../../../arena/hosts.ts")).setUpArena(config, onProgress);
  const { rotatePool } = await import("../../../validator/pool/rotate.ts");
  const { getPoolPath } = await import("../../../records/layout.ts");
  const { pino } = await import("pino");
  const { competition, poolId, path, documentCount, retiredPools, isDuelRestarted } = await rotatePool(config, {
    configPath: getConfigPath(options),
    documents: options.documents,
    publishText: options.publishText,
    log: pino({ level: "warn" }, process.stderr),
    signal: context.signal,
    onProgress,
  });
  const retired = retiredPools.map(({ pool_id, documents }) => ({
    pool_id,
    record: `records/${competition}/${getPoolPath(pool_id)}`,
    text_published: documents.every(({ text }) => text !== undefined),
  }));
  const lines = [
    `The live ${competition} pool is now ${path} in the arena: ${documentCount} documents.`,
    ...retired.map(
      (pool) =>
        `Retired a pool, and published its key ${pool.text_published ? "and" : "but not its"} text in ${pool.record}`,
    ),
    ...(isDuelRestarted ? ["The open duel will restart on the new pool."] : []),
  ];
  return {
    json: { competition, pool_id: poolId, path, documents: documentCount, retired, duel_restarted: isDuelRestarted },
    text: lines.join("\n"),
  };
}
