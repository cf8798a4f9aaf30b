import type { Command } from "commander";
import type { ArenaOptions } from "../../../arena/options.ts";
import { Interrupted } from "../../../base/faults.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../../command.ts";
import { withArenaOptions } from "../../options/arena.ts";
import { formatPercent, formatTable } from "../../output/print.ts";

export function addValidator(program: Command): void {
  const validator = getCommandGroup(program, "validator");
  withArenaOptions(
    addCommand(validator, {
      usage: "run",
      summary: "Ingest commitments, play duels, publish records and set weights",
      example: "tiltyard validator run --arena my-arena --once",
      run: runValidatorCommand,
    }),
  )
    .option("--once", "drain the queue and exit")
    .option("--no-weights", "do not set weights on the chain");

  withArenaOptions(
    addCommand<ArenaOptions>(validator, {
      usage: "status",
      summary: "Show each competition's king, queue and latest entries",
      example: "tiltyard validator status --arena my-arena",
      async run({ options }) {
        const { loadArenaConfig } = await import("../../../arena/options.ts");
        const { openArenaChain } = await import("../../../arena/connections.ts");
        const config = await loadArenaConfig(options);
        await using chain = await openArenaChain(config);
        return await (await import("../../output/season.ts")).readSeasonResult(config, chain);
      },
    }),
  );

  withArenaOptions(
    addCommand(validator, {
      usage: "weights",
      summary: "Set the champions' weights on the chain now",
      example: "tiltyard validator weights --arena my-arena --dry-run",
      run: runWeightsCommand,
    }),
  ).option("--dry-run", "print the weights without setting them");
}

async function runValidatorCommand(
  context: CommandContext<ArenaOptions & { once?: boolean; weights: boolean }>,
): Promise<CommandResult> {
  const { options } = context;
  const { loadArenaConfig } = await import("../../../arena/options.ts");
  const { setUpArena } = await import("../../../arena/hosts.ts");
  const config = await loadArenaConfig(options);
  const { log, onProgress } = (await import("../../output/log.ts")).createServiceOutput(context.onProgress);
  await setUpArena(config, onProgress, { clips: true });
  const { openArenaValidator } = await import("../../../validator/open-arena.ts");
  const { retryAfterHostStall, runValidator } = await import("../../../validator/run.ts");

  const failureController = new AbortController();
  const signal = AbortSignal.any([context.signal, failureController.signal]);
  await using validator = await retryAfterHostStall(() => openArenaValidator(config, { signal, onProgress, log }), log);
  log.info({ hotkey: validator.signer.address, arena: config.dir }, "validator started");
  try {
    await runValidator(validator, {
      once: options.once ?? false,
      weights: options.weights,
      onFatalError: (error) => failureController.abort(error),
    });
  } catch (error) {
    const cause = signal.aborted ? signal.reason : error;
    // SIGINT or SIGTERM is a normal shutdown, except with --once, where the queue was not drained.
    if (options.once || !(cause instanceof Interrupted)) throw cause;
    log.info("validator stopped");
    return { json: { stopped: true }, text: "Stopped. A restart resumes any open duel." };
  }
  const season = await (await import("../../output/season.ts")).readSeasonResult(config, validator.chain);
  const { hasDeferredEntries } = await import("../../../validator/queue/intake.ts");
  return { ...season, isIncomplete: validator.contexts.some(hasDeferredEntries) };
}

async function runWeightsCommand({
  options,
}: CommandContext<ArenaOptions & { dryRun?: boolean }>): Promise<CommandResult> {
  const { loadArenaConfig } = await import("../../../arena/options.ts");
  const { openArenaChain } = await import("../../../arena/connections.ts");
  const { setWeightsNow } = await import("../../../validator/weights/set-once.ts");
  const config = await loadArenaConfig(options);
  await using chain = await openArenaChain(config);
  const { weights, burn, outcome } = await setWeightsNow(config, chain, { dryRun: options.dryRun ?? false });
  const rows = [...Object.entries(weights), ["burn", burn] as const].map(([hotkey, fraction]) => [
    hotkey,
    formatPercent(fraction),
  ]);
  return { json: { weights, burn }, text: `${formatTable(["hotkey", "weight"], rows)}\n${outcome}` };
}
