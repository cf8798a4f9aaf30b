import type { ReactNode } from "react";
import { sumBy } from "../../../src/base/sum.ts";
import type { Champions } from "../../../src/records/schemas.ts";
import { AsyncContent } from "../components/fallbacks.tsx";
import { Badge, EntryName, HotkeyLink, RelativeTime } from "../components/labels.tsx";
import { ProvisionalLabel } from "../components/provisional.tsx";
import { type Column, TablePanel } from "../components/table.tsx";
import { useChampions } from "../data.ts";
import { getDisplayConfig } from "../display-config.ts";
import { formatCount, formatPercent } from "../format.ts";
import { links } from "../links.ts";
import { useProvisionalReasons } from "./provisional-reasons.ts";

type Champion = Champions["champions"][number] & { competition: string };

export function ChampionsPanel({ competition }: { competition: string }) {
  return (
    <AsyncContent query={useChampions(competition)}>
      {(file) => (
        <SharesPanel
          fileName={`${competition}-champions`}
          champions={file?.champions.map((champion) => ({ ...champion, competition })) ?? []}
          totalShare={file?.lane_share ?? 0}
          note={
            file &&
            `The newest ${formatCount(file.split.length, "crowning")} share this competition's ${formatPercent(file.lane_share)} of all weight.`
          }
        />
      )}
    </AsyncContent>
  );
}

interface SharesProps {
  fileName: string;
  champions: Champion[];
  /** The fraction of all weight that this panel covers. The part not paid to champions is burned. */
  totalShare: number;
  note: ReactNode;
  isMultiCompetition?: boolean;
}

export function SharesPanel({ fileName, champions, totalShare, note, isMultiCompetition }: SharesProps) {
  const getProvisionalReason = useProvisionalReasons(champions.map(({ competition, key }) => ({ competition, key })));
  const paidChampions = champions.filter((champion) => !champion.burned);
  const burnedShare = Math.max(0, totalShare - sumBy(paidChampions, ({ share }) => share));
  const columns: Column<Champion>[] = [
    {
      title: "Competition",
      getValue: (row) => getDisplayConfig(row.competition).title,
      visibility: isMultiCompetition ? "desktop-only" : "csv",
    },
    { title: "Place", getValue: (row) => row.place, ...(isMultiCompetition && { visibility: "desktop-only" }) },
    {
      title: "Entry",
      getValue: (row) => row.repo,
      renderCell: (row) => (
        <>
          <EntryName entry={row} href={links.event(row.competition, row.event_id)} />
          {row.paid_hotkey && (
            <span className="reason">
              Paid to <HotkeyLink address={row.paid_hotkey} /> after a hotkey swap
            </span>
          )}
          <ProvisionalLabel reason={getProvisionalReason(row.competition, row.key)} />
        </>
      ),
    },
    { title: "Revision", getValue: (row) => row.revision, visibility: "csv" },
    {
      title: "Hotkey",
      getValue: (row) => row.hotkey,
      renderCell: (row) => <HotkeyLink address={row.hotkey} />,
      visibility: "desktop-only",
    },
    {
      title: "Crowned",
      getValue: (row) => row.crowned_at,
      renderCell: (row) => <RelativeTime time={row.crowned_at} />,
      visibility: isMultiCompetition ? "desktop-only" : "csv",
    },
    {
      title: "Share",
      isNumeric: true,
      getValue: (row) => row.share,
      renderCell: (row) =>
        row.burned ? (
          <>
            <Badge tone="warning">burns</Badge> <s>{formatPercent(row.share)}</s>
          </>
        ) : (
          <b>{formatPercent(row.share)}</b>
        ),
    },
    { title: "Burned", getValue: (row) => row.burned, visibility: "csv" },
    {
      title: "Paid hotkey",
      getValue: (row) => (row.burned ? null : (row.paid_hotkey ?? row.hotkey)),
      visibility: "csv",
    },
    { title: "Provisional", getValue: (row) => getProvisionalReason(row.competition, row.key), visibility: "csv" },
  ];
  const shareBar = (
    <>
      <div className="share-bar" aria-hidden="true">
        {paidChampions.map(({ event_id, repo, share, place: rank }) => (
          <i
            key={event_id}
            title={`${repo}: ${formatPercent(share)}`}
            style={{ flexGrow: share / totalShare, opacity: 0.82 ** (rank - 1) }}
          />
        ))}
        {burnedShare > 1e-9 && <i className="burn" style={{ flexGrow: burnedShare / totalShare }} />}
      </div>
      <ul className="legend">
        <li>
          <i className="swatch king" /> Paid {formatPercent(totalShare - burnedShare)}
        </li>
        <li>
          <i className="swatch burn" /> Burned {formatPercent(burnedShare)}
        </li>
      </ul>
    </>
  );
  return (
    <TablePanel
      title="Champions"
      note={note}
      fileName={fileName}
      columns={columns}
      rows={champions}
      header={totalShare > 0 && shareBar}
      emptyMessage="Nobody is paid yet."
    />
  );
}
