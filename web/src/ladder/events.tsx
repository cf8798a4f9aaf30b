import type { ReactNode } from "react";
import type { EventSummary } from "../../../src/records/schemas.ts";
import { getEventEntry } from "../../../src/records/summary.ts";
import { Badge, EntryName, RelativeTime } from "../components/labels.tsx";
import { ProvisionalLabel } from "../components/provisional.tsx";
import { type Column, TablePanel } from "../components/table.tsx";
import { fetchEvents, useHead } from "../data.ts";
import { formatMetric, getDisplayConfig, toMetricValue } from "../display-config.ts";
import { formatSigned } from "../format.ts";
import { links } from "../links.ts";
import { getEntryScore } from "./king-card.tsx";
import {
  fetchProvisionalReasons,
  type GetProvisionalReason,
  listEventEntries,
  useProvisionalReasons,
} from "./provisional-reasons.ts";

/** `kingProvisional` is null unless the event is a duel. */
type EventRow = EventSummary & { entryProvisional: string | null; kingProvisional: string | null };

function getResultBadge({ kind, dethroned }: EventSummary) {
  if (kind === "vacate") return { tone: "warning", text: "vacated" } as const;
  if (kind === "genesis") return { tone: "king", text: "genesis" } as const;
  return dethroned ? ({ tone: "king", text: "crowned" } as const) : ({ tone: "neutral", text: "fell short" } as const);
}

/** `events` are oldest first. The CSV contains the full history. */
export function EventsPanel({
  competition,
  title,
  events,
  footer,
}: {
  competition: string;
  title: string;
  events: EventSummary[];
  footer: ReactNode;
}) {
  const lastSeq = useHead(competition).data?.seq ?? 0;
  const getProvisionalReason = useProvisionalReasons(listEventEntries(competition, events));
  const { shortName } = getDisplayConfig(competition).metric;
  const getKingScore = (row: EventSummary) => row.challenger && row.king_score;
  const computeLead = ({ challenger_score: challengerScore, king_score: kingScore }: EventSummary) =>
    challengerScore === null || kingScore === null ? null : 100 * (challengerScore - kingScore);
  const createRows = (summaries: EventSummary[], getReason: GetProvisionalReason): EventRow[] =>
    summaries.map((summary) => ({
      ...summary,
      entryProvisional: summary.kind === "vacate" ? null : getReason(competition, getEventEntry(summary).key),
      kingProvisional: summary.challenger && getReason(competition, summary.king.key),
    }));
  const fetchAllRows = async () => {
    const allEvents = await fetchEvents(competition, 1, lastSeq);
    return createRows(allEvents, await fetchProvisionalReasons(listEventEntries(competition, allEvents)));
  };
  const columns: Column<EventRow>[] = [
    { title: "No.", getValue: (row) => row.seq, visibility: "desktop-only" },
    {
      title: "Entry",
      getValue: (row) => getEventEntry(row).repo,
      renderCell: (row) => (
        <>
          <EntryName entry={getEventEntry(row)} href={links.event(competition, row.event_id)} />
          <ProvisionalLabel reason={row.entryProvisional} />
        </>
      ),
    },
    {
      title: "Result",
      getValue: (row) => getResultBadge(row).text,
      renderCell: (row) => <Badge tone={getResultBadge(row).tone}>{getResultBadge(row).text}</Badge>,
    },
    {
      title: "Against",
      getValue: (row) => row.challenger && row.king.repo,
      renderCell: (row) =>
        row.challenger ? (
          <>
            <EntryName entry={row.king} />
            <ProvisionalLabel reason={row.kingProvisional} />
          </>
        ) : (
          "–"
        ),
      visibility: "desktop-only",
    },
    {
      title: `Entry's ${shortName}`,
      isNumeric: true,
      getValue: (row) => toMetricValue(competition, getEntryScore(row)),
      renderCell: (row) => formatMetric(competition, getEntryScore(row)),
      visibility: "desktop-only",
    },
    {
      title: `King's ${shortName}`,
      isNumeric: true,
      getValue: (row) => toMetricValue(competition, getKingScore(row)),
      renderCell: (row) => formatMetric(competition, getKingScore(row)),
      visibility: "desktop-only",
    },
    {
      title: "Lead, points",
      isNumeric: true,
      getValue: computeLead,
      renderCell: (row) => formatSigned(computeLead(row)),
    },
    ...(["wins", "losses", "ties", "void"] as const).map((countField) => ({
      title: countField,
      getValue: (row: EventSummary) => row[countField],
      visibility: "csv" as const,
    })),
    {
      title: "Finished",
      isNumeric: true,
      getValue: (row) => row.finished_at,
      renderCell: (row) => <RelativeTime time={row.finished_at} />,
      visibility: "desktop-only",
    },
    { title: "Event", getValue: (row) => row.event_id, visibility: "csv" },
    { title: "Entry provisional", getValue: (row) => row.entryProvisional, visibility: "csv" },
    { title: "King provisional", getValue: (row) => row.kingProvisional, visibility: "csv" },
  ];
  return (
    <TablePanel
      title={title}
      fileName={`${competition}-history`}
      columns={columns}
      rows={createRows(events.toReversed(), getProvisionalReason)}
      fetchAllRows={fetchAllRows}
      emptyMessage="There are no events here."
      footer={footer}
    />
  );
}
