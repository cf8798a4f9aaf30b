import { Link } from "wouter";
import type { Entry } from "../../../src/records/schemas.ts";
import { EntryName, RelativeTime, StatusBadge } from "../components/labels.tsx";
import { ProvisionalLabel } from "../components/provisional.tsx";
import type { Column } from "../components/table.tsx";
import { links } from "../links.ts";

export type ListedEntry = Entry & { competition: string };

/** The columns of an entry table. `ownerColumn` shows the hotkey or the competition. */
export function createEntryColumns(ownerColumn: Column<ListedEntry>): Column<ListedEntry>[] {
  return [
    { title: "No.", getValue: (row) => row.id, visibility: "desktop-only" },
    {
      title: "Entry",
      getValue: (row) => row.repo,
      renderCell: (row) => (
        <>
          <EntryName entry={row} href={links.entry(row.competition, row.id)} />
          {row.reason && <bdi className="reason">{row.reason}</bdi>}
          <ProvisionalLabel reason={row.provisional} />
        </>
      ),
    },
    { title: "Revision", getValue: (row) => row.revision, visibility: "csv" },
    ownerColumn,
    { title: "Status", getValue: (row) => row.status, renderCell: (row) => <StatusBadge status={row.status} /> },
    { title: "Reason", getValue: (row) => row.reason, visibility: "csv" },
    {
      title: "Event",
      getValue: (row) => row.event_id,
      renderCell: ({ competition, event_id }) =>
        event_id ? (
          <Link className="mono nowrap" href={links.event(competition, event_id)}>
            {event_id.slice(0, 8)}
          </Link>
        ) : (
          "–"
        ),
      visibility: "desktop-only",
    },
    { title: "Block", getValue: (row) => row.block, isNumeric: true, visibility: "desktop-only" },
    {
      title: "Updated",
      getValue: (row) => row.updated_at,
      renderCell: (row) => <RelativeTime time={row.updated_at} />,
      isNumeric: true,
      visibility: "desktop-only",
    },
    { title: "Provisional", getValue: (row) => row.provisional ?? null, visibility: "csv" },
  ];
}
