import type { Config } from "../../arena/config.ts";
import type { Chain } from "../../chain/chain.ts";
import { formatPoolUsage } from "../../validator/pool/usage.ts";
import { readSeasonStatus, type SeasonStatus } from "../../validator/season-status.ts";
import type { CompetitionStatus, EntrySummary } from "../../validator/status.ts";
import type { CommandResult } from "../command.ts";
import { formatPercent, formatTable } from "./print.ts";

/** Returns the output of `validator status`. */
export async function readSeasonResult(config: Config, chain: Chain): Promise<CommandResult> {
  return formatSeasonResult(await readSeasonStatus(config, chain));
}

export function formatSeasonResult({ competitions, weights, burn, warnings }: SeasonStatus) {
  // Entry ids are per competition.
  const getCommandSuffix = ({ competition }: CompetitionStatus) =>
    competitions.length > 1 ? ` --competition ${competition}` : "";
  const sections = [
    ...competitions.map((status) =>
      [
        formatCompetitionStatus(status, getCommandSuffix(status)),
        ...(status.pool ? [formatPoolUsage(status.pool)] : []),
      ].join("\n"),
    ),
    `Burned: ${formatPercent(burn)} of all weight`,
    ...warnings,
  ];
  return {
    json: {
      competitions: competitions.map((status) => ({
        ...serializeCompetitionStatus(status, getCommandSuffix(status)),
        pool: status.pool,
      })),
      weights,
      burn,
      warnings,
    },
    text: sections.join("\n\n"),
  };
}

function serializeCompetitionStatus(status: CompetitionStatus, commandSuffix: string) {
  const { competition, king, events, paused, counts, queue, held, champions, entries } = status;
  return {
    competition,
    king: king && serializeEntry(king),
    events,
    paused,
    counts,
    queue: queue.map(({ key, repo, revision, hotkey, block }) => ({ key, repo, revision, hotkey, block })),
    held: held.map((entry) => ({ ...serializeEntry(entry), commands: getApprovalCommands(entry, commandSuffix) })),
    champions: champions.map(serializeEntry),
    entries: entries.map(serializeEntry),
  };
}

function serializeEntry(entry: EntrySummary) {
  const { id, hotkey, repo, revision, status, reason, points, king_points, share } = entry;
  const { provisional, king_provisional, paid_hotkey } = entry;
  return {
    id,
    hotkey,
    repo,
    revision,
    status,
    reason,
    points,
    king_points,
    share,
    provisional,
    king_provisional,
    paid_hotkey,
  };
}

function getApprovalCommands({ id }: EntrySummary, suffix: string) {
  return { approve: `tiltyard validator approve ${id}${suffix}`, reject: `tiltyard validator reject ${id}${suffix}` };
}

function formatEntryNotes(entry: EntrySummary, commandSuffix: string): string[] {
  const { approve, reject } = getApprovalCommands(entry, commandSuffix);
  return [
    entry.reason,
    entry.provisional && entry.points !== null && `its score is provisional: ${entry.provisional}`,
    entry.paid_hotkey && entry.paid_hotkey !== entry.hotkey && `its hotkey was swapped; ${entry.paid_hotkey} is paid`,
    entry.status === "held" && `held until you run \`${approve}\` or \`${reject}\``,
  ].flatMap((note) => (note ? `entry ${entry.id}: ${note}` : []));
}

function formatCompetitionStatus(
  { competition, king, queue, paused, held, entries, champions }: CompetitionStatus,
  commandSuffix: string,
): string {
  const formatPoints = (value: number | null, provisional: string | null) =>
    value === null ? "" : `${value.toFixed(1)}${provisional ? " (provisional)" : ""}`;
  const entriesById = new Map([...champions, ...held, ...entries].map((entry) => [entry.id, entry]));
  const sortedEntries = [...entriesById.values()].sort((a, b) => a.id - b.id);
  const rows = sortedEntries.map((entry) => [
    entry.id,
    entry.repo,
    `${entry.hotkey.slice(0, 8)}…`,
    entry.id === king?.id ? "king" : entry.status === "crowned" ? "dethroned" : entry.status,
    formatPoints(entry.points, entry.provisional),
    formatPoints(entry.king_points, entry.king_provisional),
    entry.share ? formatPercent(entry.share) : "",
  ]);
  return [
    `${competition}: ${king ? `${king.repo} is king` : "there is no king"}${queue.length ? `; ${queue.length} queued` : ""}${held.length ? `; ${held.length} held` : ""}`,
    ...(paused ? [`paused: ${paused}`] : []),
    ...(rows.length
      ? [formatTable(["entry", "repository", "hotkey", "status", "points", "king's points", "paid"], rows)]
      : []),
    ...sortedEntries.flatMap((entry) => formatEntryNotes(entry, commandSuffix)),
  ].join("\n");
}
