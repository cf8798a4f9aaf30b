import { countOutcomes, isSealed, SIDES, type Side, type UnitRecord } from "../../../src/ladder/units.ts";
import { getPoolPath } from "../../../src/records/layout.ts";
import { Notice } from "../components/fallbacks.tsx";
import { type Column, TablePanel } from "../components/table.tsx";
import { getFileUrl, useManifest } from "../data.ts";
import { formatMetric, getDisplayConfig, toMetricValue } from "../display-config.ts";
import { formatCount, formatFixed, formatLabel, toPoints } from "../format.ts";
import type { EventProps } from "./event-page.tsx";

export const isSealedEvent = ({ units }: { units: UnitRecord[] }) => isSealed(units);

/** The summary of an event with sealed units, whose own `outcome` fields are placeholders. */
export function SealedPanel({ competition, event, title = "Summary" }: EventProps & { title?: string }) {
  const { unitNoun, taskNoun, metric } = getDisplayConfig(competition);
  const manifest = useManifest(competition).data;
  const poolId = manifest?.retired_pools?.find((id) => id === (event.rules.settings as { pool_id?: string }).pool_id);
  const { wins, losses, ties, void: voidCount } = countOutcomes(event.units);
  const scoredCount = event.units.length - voidCount;
  const getScore = (side: Side) => event.scores[side]?.average;
  const duelColumns: Column<Side>[] = [
    { title: "Won", isNumeric: true, getValue: (side) => (side === "challenger" ? wins : losses) },
    { title: "Tied", getValue: () => ties, visibility: "csv" },
  ];
  const columns: Column<Side>[] = [
    { title: "Side", getValue: (side) => (event.challenger ? formatLabel(side) : "Entry") },
    { title: "Entry", getValue: (side) => event[side]!.repo, visibility: "csv" },
    {
      title: formatLabel(metric.shortName),
      isNumeric: true,
      getValue: (side) => toMetricValue(competition, getScore(side)),
      renderCell: (side) => formatMetric(competition, getScore(side)),
    },
    {
      title: "Score, points",
      isNumeric: true,
      getValue: (side) => toPoints(getScore(side)),
      renderCell: (side) => formatFixed(toPoints(getScore(side)), 1),
    },
    ...(event.challenger ? duelColumns : []),
    { title: "Scored", getValue: () => scoredCount, visibility: "csv" },
    { title: "Void", getValue: () => voidCount, visibility: "csv" },
    { title: "Provisional", getValue: (side) => event[side]!.provisional ?? null, visibility: "csv" },
    { title: "Rows", getValue: () => "encrypted", visibility: "csv" },
  ];
  return (
    <TablePanel
      title={title}
      note={`Rounded totals over ${formatCount(scoredCount, unitNoun)} of the private pool.`}
      fileName={`${competition}-${event.event_id.slice(0, 8)}-summary`}
      columns={columns}
      rows={SIDES.filter((side) => event[side])}
      footer={
        <Notice tone="neutral">
          {poolId ? (
            <>
              The rows are encrypted, but this pool is retired: <code>tiltyard verify</code> decrypts and checks them
              with{" "}
              <a href={getFileUrl(competition, getPoolPath(poolId))} download>
                its published key
              </a>
              .
            </>
          ) : (
            `The rows are encrypted until the pool is retired: outcomes and sizes by ${unitNoun}, and scores by ${taskNoun}, could reveal held-out text.`
          )}
        </Notice>
      }
    />
  );
}
