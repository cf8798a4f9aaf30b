import type { importLmsExport } from "../../classroom/import.ts";
import type { Points, Standing } from "../../classroom/ranking.ts";
import type { Standings } from "../../classroom/standings.ts";
import { type Cell, formatCsv } from "../../records/csv.ts";
import { formatTable, quoteShellArgument } from "./print.ts";

type ImportResult = Awaited<ReturnType<typeof importLmsExport>>;

export function serializeImport({ competition, hand_ins: uploads, ignored }: ImportResult) {
  return {
    competition,
    hand_ins: uploads.map(({ name, id, source, hotkey, outcome, reason, changed }) => ({
      name,
      id,
      source,
      hotkey,
      outcome,
      reason,
      changed,
    })),
    ignored,
  };
}

export function serializeStandings({ competition, entropy, units, void: voidCount, standings }: Standings) {
  return {
    competition,
    entropy: { block: entropy.block, hash: entropy.hash },
    units,
    void: voidCount,
    standings: standings.map(serializeStanding),
  };
}

function serializeStanding(standing: Standing) {
  const { rank, name, id, hotkey, entry, status, reason, points, interval, tasks, notes, provisional } = standing;
  const gap = standing.gap && { points: standing.gap.points, interval: standing.gap.interval };
  return { rank, name, id, hotkey, entry, status, reason, points, interval, gap, tasks, notes, provisional };
}

export function formatImportResult({ competition, hand_ins: uploads, ignored }: ImportResult, arena = "."): string {
  const labelledUploads = uploads.map((upload) => ({
    ...upload,
    label: upload.outcome === "entered" && !upload.changed ? "unchanged" : upload.outcome,
  }));
  const rows = labelledUploads.map(({ name, id, label, reason }) => [name, id ?? "", label, reason ?? ""]);
  const labelCounts = [...Map.groupBy(labelledUploads, ({ label }) => label)].map(
    ([label, group]) => `${group.length} ${label}`,
  );
  return [
    formatTable(["entrant", "id", "outcome", "reason"], rows),
    ...(ignored.length > 0 ? [`Ignored (not an entrant's directory or zip archive): ${ignored.join(", ")}`] : []),
    `\n${competition}: ${labelCounts.join(", ")}.`,
    `Next: tiltyard validator standings --arena ${quoteShellArgument(arena)}`,
  ].join("\n");
}

export function formatStandings(result: Standings): string {
  const { competition, units, standings } = result;
  const voidNote = result.void > 0 ? `, excluding ${result.void} that were void for at least one entrant` : "";
  const formatEstimate = (points: number | null | undefined, interval: Points["interval"] | undefined) => [
    points?.toFixed(1) ?? "",
    interval ? `±${((interval[1] - interval[0]) / 2).toFixed(1)}` : "",
  ];
  const rows = standings.map((row) => [
    row.rank ?? "",
    row.name,
    row.id ?? "",
    ...formatEstimate(row.points, row.interval),
    ...formatEstimate(row.gap?.points, row.gap?.interval),
    [
      ...(row.reason === null ? [] : [`${row.status}: ${row.reason}`]),
      ...(row.provisional === null ? [] : [`provisional: ${row.provisional}`]),
      ...row.notes,
    ].join("; "),
  ]);
  const unscoredCount = standings.filter(({ status }) => status === "unscored").length;
  return [
    formatTable(["rank", "entrant", "id", "points", "95%", "gap", "95%", "notes"], rows),
    `\n${competition}, ${units} units${voidNote}. The gap is to the row above; a gap smaller than its ± is not statistically significant.`,
    ...(unscoredCount > 0 ? [`${unscoredCount} could not be scored. Fix the cause and rerun this command.`] : []),
    `To rerun on the same units: --entropy ${formatEntropy(result)}`,
  ].join("\n");
}

export function formatStandingsCsv(result: Standings): string {
  const roundPoints = (points: number | null | undefined) => points && Number(points.toFixed(3));
  const columns: Record<string, (row: Standing) => Cell> = {
    rank: (row) => row.rank,
    name: (row) => row.name,
    id: (row) => row.id,
    status: (row) => row.status,
    points: (row) => roundPoints(row.points),
    points_low: (row) => roundPoints(row.interval?.[0]),
    points_high: (row) => roundPoints(row.interval?.[1]),
    gap: (row) => roundPoints(row.gap?.points),
    gap_low: (row) => roundPoints(row.gap?.interval?.[0]),
    gap_high: (row) => roundPoints(row.gap?.interval?.[1]),
    reason: (row) => row.reason,
    notes: (row) => row.notes.join("; "),
    entry: (row) => row.entry,
    hotkey: (row) => row.hotkey,
    entropy: () => formatEntropy(result),
    provisional: (row) => row.provisional,
  };
  const rows = result.standings.map((row) => Object.values(columns).map((getCell) => getCell(row)));
  return formatCsv([Object.keys(columns), ...rows]);
}

function formatEntropy({ entropy }: Standings): string {
  return `${entropy.block}:${entropy.hash}`;
}
