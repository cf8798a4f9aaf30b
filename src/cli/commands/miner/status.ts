import type { Command } from "commander";
import type { ArenaOptions } from "../../../arena/options.ts";
import type { EntryReport } from "../../../miner/status.ts";
import { addCommand, getCommandGroup } from "../../command.ts";
import { STORE_HELP, withArenaOptions } from "../../options/arena.ts";
import { formatTable } from "../../output/print.ts";

export function addMinerStatus(program: Command): void {
  const command = addCommand<ArenaOptions & { hotkey?: string; store?: string }>(getCommandGroup(program, "miner"), {
    usage: "status",
    summary: "Show the status of a hotkey's entries: queue position, stage, outcome and reason",
    example: "tiltyard miner status --wallet.hotkey alice --arena arena",
    async run({ options }) {
      const request = await (await import("../../../miner/entrant.ts")).resolveStatusRequest(options);
      const { fetchEntryReports } = await import("../../../miner/status.ts");
      const entries = await fetchEntryReports(request);
      const { hotkey, commitment } = request;
      return {
        json: { hotkey, commitment: commitment?.text ?? null, entries: entries.map(serializeEntryReport) },
        text: formatEntryReports(hotkey, entries),
      };
    },
  });
  withArenaOptions(command.option("--hotkey <address>", "a hotkey's address, instead of the --wallet.* flags"));
  command.option("--store <location>", STORE_HELP);
}

function serializeEntryReport(report: EntryReport) {
  const { competition, repo, revision, block, status, reason, stage, king, share, event_id, provisional } = report;
  const queue = report.queue && { place: report.queue.position, length: report.queue.length };
  return { competition, repo, revision, block, status, reason, queue, stage, king, share, event_id, provisional };
}

function formatEntryReports(hotkey: string, entries: EntryReport[]): string {
  if (entries.length === 0) return `Hotkey ${hotkey} has no entries.`;
  const rows = entries.map(
    ({ competition, repo, revision, status, reason, queue, stage, king, share, spent, provisional }) => {
      const notes = [
        status === "committed" && "not in the arena's records yet",
        status === "crowned" && (king ? "the king" : "since dethroned"),
        queue && `position ${queue.position} of ${queue.length}`,
        stage,
        share > 0 && `earns ${(100 * share).toFixed(1)}% of all weight`,
        reason,
        status === "held" && "it plays only if the operator approves it",
        status === "held" &&
          (spent ? "its submission is spent" : "its submission is unspent until the operator decides"),
        status !== "held" && provisional && `provisional: ${provisional}`,
      ];
      return [competition, `${repo}@${revision.slice(0, 8)}`, status, notes.filter(Boolean).join("; ")];
    },
  );
  return `Hotkey ${hotkey}\n\n${formatTable(["Competition", "Entry", "Status", "Notes"], rows)}`;
}
