import type { Entry } from "../../../src/records/schemas.ts";
import { AsyncContent } from "../components/fallbacks.tsx";
import { HotkeyLink } from "../components/labels.tsx";
import { CompetitionHeading, Pagination } from "../components/layout.tsx";
import { TablePanel } from "../components/table.tsx";
import { fetchEntries, useEntries, useEntryCount } from "../data.ts";
import { formatCount } from "../format.ts";
import { links } from "../links.ts";
import { createEntryColumns } from "./columns.tsx";

const PAGE_SIZE = 50;

const COLUMNS = createEntryColumns({
  title: "Hotkey",
  getValue: (row) => row.hotkey,
  renderCell: (row) => <HotkeyLink address={row.hotkey} />,
  visibility: "desktop-only",
});

export function EntriesPage({ competition, page }: { competition: string; page: number }) {
  const countRecord = useEntryCount(competition).data;
  const entryCount = countRecord?.count ?? 0;
  const lastId = entryCount - (page - 1) * PAGE_SIZE;
  const entries = useEntries(competition, lastId - PAGE_SIZE + 1, countRecord === undefined ? undefined : lastId);
  const addCompetition = (rows: Entry[]) => rows.map((entry) => ({ ...entry, competition }));
  return (
    <>
      <CompetitionHeading competition={competition} view="Entries" />
      <AsyncContent query={entries}>
        {(rows) => (
          <TablePanel
            title="Entries"
            note={`${formatCount(entryCount, "commitment")}, and what became of each.`}
            fileName={`${competition}-entries`}
            columns={COLUMNS}
            rows={addCompetition(rows).reverse()}
            fetchAllRows={async () => addCompetition(await fetchEntries(competition, 1, entryCount))}
            emptyMessage="There are no entries here."
            footer={
              <Pagination
                page={page}
                pageCount={Math.ceil(entryCount / PAGE_SIZE)}
                getHref={(targetPage) => links.entries(competition, targetPage)}
              />
            }
          />
        )}
      </AsyncContent>
    </>
  );
}
