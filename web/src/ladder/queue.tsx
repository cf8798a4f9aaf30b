import { Link } from "wouter";
import { AsyncContent, Notice } from "../components/fallbacks.tsx";
import { EntryName, HotkeyLink } from "../components/labels.tsx";
import { TablePanel } from "../components/table.tsx";
import { useQueue } from "../data.ts";
import { formatCount } from "../format.ts";
import { links } from "../links.ts";

export function QueuePanel({ competition, limit }: { competition: string; limit: number }) {
  return (
    <AsyncContent query={useQueue(competition)}>
      {(queue) => {
        const rows = queue?.entries.map((entry, index) => ({ ...entry, place: index + 1 })) ?? [];
        return (
          <TablePanel
            title="Queue"
            note="In the order of commitment."
            fileName={`${competition}-queue`}
            rows={rows.slice(0, limit)}
            fetchAllRows={async () => rows}
            columns={[
              { title: "Place", getValue: (row) => row.place },
              {
                title: "Entry",
                getValue: (row) => row.repo,
                renderCell: (row) => <EntryName entry={row} href={links.entrant(row.hotkey)} />,
              },
              { title: "Revision", getValue: (row) => row.revision, visibility: "csv" },
              {
                title: "Hotkey",
                getValue: (row) => row.hotkey,
                renderCell: (row) => <HotkeyLink address={row.hotkey} />,
                visibility: "desktop-only",
              },
              { title: "Block", getValue: (row) => row.block, isNumeric: true },
            ]}
            emptyMessage="Nobody is waiting."
            header={
              queue?.paused && (
                <Notice tone="warning">
                  Paused: <bdi>{queue.paused}</bdi>
                </Notice>
              )
            }
            footer={
              rows.length > limit && (
                <p className="more-link">
                  <Link href={links.entries(competition)}>
                    {formatCount(rows.length - limit, "more entry", "more entries")}
                  </Link>
                </p>
              )
            }
          />
        );
      }}
    </AsyncContent>
  );
}
