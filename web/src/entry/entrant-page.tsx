import { useLocation } from "wouter";
import { sumBy } from "../../../src/base/sum.ts";
import { AsyncContent } from "../components/fallbacks.tsx";
import { Panel } from "../components/layout.tsx";
import { TablePanel } from "../components/table.tsx";
import { useAllChampions, useHotkeyEntries } from "../data.ts";
import { getDisplayConfig } from "../display-config.ts";
import { formatPercent, truncateAddress } from "../format.ts";
import { links } from "../links.ts";
import { createEntryColumns } from "./columns.tsx";

const COLUMNS = createEntryColumns({
  title: "Competition",
  getValue: (row) => getDisplayConfig(row.competition).title,
  visibility: "desktop-only",
});

export function EntrantPage({ competitions, hotkey }: { competitions: string[]; hotkey: string | undefined }) {
  const [, navigate] = useLocation();
  const entries = useHotkeyEntries(competitions, hotkey ?? null);
  const paidChampions = useAllChampions(competitions).data?.filter(
    (champion) => (champion.paid_hotkey ?? champion.hotkey) === hotkey && !champion.burned,
  );
  const share = sumBy(paidChampions ?? [], (champion) => champion.share);
  return (
    <>
      <header className="heading">
        <title>{`${hotkey ? truncateAddress(hotkey) : "Entrants"} · Tiltyard`}</title>
        <h1>{hotkey ? "Entrant" : "Entrants"}</h1>
        <p>{hotkey ? <code>{hotkey}</code> : "Every entry of a hotkey, its status and, if it was refused, why."}</p>
      </header>
      {hotkey && (
        <AsyncContent query={entries}>
          {(rows) => (
            <TablePanel
              title="Entries"
              note={
                share
                  ? `This hotkey earns ${formatPercent(share)} of all weight.`
                  : "This hotkey earns nothing at present."
              }
              fileName={`entries-${hotkey}`}
              columns={COLUMNS}
              rows={rows}
              emptyMessage="No commitment of this hotkey has been seen. One appears here once its block is final."
            />
          )}
        </AsyncContent>
      )}
      <Panel title={hotkey ? "Find another entrant" : "Find an entrant"}>
        <form
          className="search-form"
          onSubmit={(event) => {
            event.preventDefault();
            navigate(links.entrant(String(new FormData(event.currentTarget).get("hotkey")).trim()));
          }}
        >
          <input
            name="hotkey"
            aria-label="Hotkey address"
            placeholder="Hotkey address, such as 5Grw…"
            required
            autoCapitalize="none"
            spellCheck={false}
          />
          <button type="submit">Find</button>
        </form>
      </Panel>
    </>
  );
}
