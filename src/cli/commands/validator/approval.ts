import { rm } from "node:fs/promises";
import type { Command } from "commander";
import type { ArenaOptions } from "../../../arena/options.ts";
import { InputError } from "../../../base/faults.ts";
import type { OperatorAction } from "../../../validator/approval.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../../command.ts";
import { withArenaOptions } from "../../options/arena.ts";

type ApprovalOptions = ArenaOptions & { competition?: string };

const SUMMARIES: Record<OperatorAction, string> = {
  approve: "Queue a held entry, which spends its submission",
  reject: "Refuse a held entry, or vacate the king",
};

export function addValidatorApproval(program: Command): void {
  for (const action of ["approve", "reject"] as const)
    withArenaOptions(
      addCommand<ApprovalOptions>(getCommandGroup(program, "validator"), {
        usage: `${action} <id>`,
        summary: SUMMARIES[action],
        example: `tiltyard validator ${action} 7 --arena my-arena`,
        run: (context) => runOperatorAction(action, context),
      }).option("--competition <name>", "the entry's competition, if several have an entry with this id"),
    );
}

async function runOperatorAction(
  action: OperatorAction,
  { args: [idText], options, signal, onProgress }: CommandContext<ApprovalOptions>,
): Promise<CommandResult> {
  if (!/^[1-9]\d{0,14}$/.test(idText!))
    throw new InputError(`the entry id must be a positive integer, not "${idText}"; see \`tiltyard validator status\``);
  const { getArenaPaths } = await import("../../../arena/config.ts");
  const { tryFileLock } = await import("../../../base/files/lock.ts");
  const { getRequestPath, submitOperatorRequest } = await import("../../../validator/approval.ts");
  const config = await (await import("../../../arena/options.ts")).loadArenaConfig(options);
  const { request, entry } = await submitOperatorRequest(config, { ...options, id: Number(idText), action });
  const { competition, id } = request;
  const description = `${competition} entry ${id} (${entry.repo})`;

  const lock = tryFileLock(getArenaPaths(config.dir).lock);
  if (!lock) {
    return {
      json: { competition, entry: id, action, applied: false, status: entry.status },
      text: `Requested: ${action} ${description}. The running validator applies it after its current admission or duel; check \`tiltyard validator status\`.`,
    };
  }
  lock[Symbol.dispose]();
  const { openArenaValidator } = await import("../../../validator/open-arena.ts");
  // Opening the validator applies the request and publishes the result.
  await using validator = await openArenaValidator(config, { signal, onProgress }).catch(async (error) => {
    await rm(getRequestPath(config, request), { force: true });
    throw error;
  });
  const { status } = validator.contexts.find(({ state }) => state.competition === competition)!.state.entries.get(id);
  const isApplied = status !== entry.status;
  return {
    json: { competition, entry: id, action, applied: isApplied, status },
    text: `${description} is ${isApplied ? "now" : "still"} ${status}.`,
    isIncomplete: !isApplied,
  };
}
