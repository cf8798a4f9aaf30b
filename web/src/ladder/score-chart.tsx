import { useCallback, useState } from "react";
import type { EventSummary } from "../../../src/records/schemas.ts";
import { getEventEntry, isCrowning } from "../../../src/records/summary.ts";
import { Chart, type Plot } from "../components/chart.tsx";
import { AsyncContent, EmptyState } from "../components/fallbacks.tsx";
import { Badge } from "../components/labels.tsx";
import { Panel } from "../components/layout.tsx";
import { useEvents, useHead } from "../data.ts";
import { formatMetric, getDisplayConfig, toMetricValue } from "../display-config.ts";
import { formatCount, formatDateTime, getElapsedSeconds } from "../format.ts";
import { getEntryScore, getKingScoreAfterEvent, RECENT_EVENT_COUNT } from "./king-card.tsx";
import { listEventEntries, useProvisionalReasons } from "./provisional-reasons.ts";

export function ScorePanel({ competition }: { competition: string }) {
  const [eventLimit, setEventLimit] = useState(RECENT_EVENT_COUNT);
  const events = useEvents(competition, eventLimit);
  const eventCount = useHead(competition).data?.seq ?? 0;
  const { metric } = getDisplayConfig(competition);
  return (
    <Panel
      title="Score over time"
      note={`In ${metric.name}; higher on the chart is better. Each duel rescores the king.`}
      actions={
        eventCount > eventLimit && (
          <button type="button" onClick={() => setEventLimit(Infinity)}>
            Show all {formatCount(eventCount, "event")}
          </button>
        )
      }
    >
      <AsyncContent query={events}>
        {(loadedEvents) =>
          loadedEvents.length === 0 ? (
            <EmptyState>Nothing has been scored yet.</EmptyState>
          ) : (
            <>
              <ScoreChart competition={competition} events={loadedEvents} height={250} />
              <ul className="legend">
                <li>
                  <i className="line king" /> The king
                </li>
                <li>
                  <i className="dot king" /> A crowning
                </li>
                <li>
                  <i className="dot challenger" /> A challenger that fell short
                </li>
              </ul>
            </>
          )
        }
      </AsyncContent>
    </Panel>
  );
}

export function ScoreChart({
  competition,
  events,
  height,
}: {
  competition: string;
  events: EventSummary[];
  height: number;
}) {
  const entries = listEventEntries(competition, events);
  const getProvisionalReason = useProvisionalReasons(entries);
  const buildOptions = useCallback(
    (plot: Plot, width: number) => {
      const { metric } = getDisplayConfig(competition);
      const getTime = (event: EventSummary) => new Date(event.finished_at);
      const getKingValue = (event: EventSummary) =>
        toMetricValue(competition, getKingScoreAfterEvent(event)) ?? Number.NaN;
      const getEntryValue = (event: EventSummary) => toMetricValue(competition, getEntryScore(event));
      const formatProvisional = ({ key }: { key: string }) => {
        const reason = getProvisionalReason(competition, key);
        return reason ? ` (Provisional: ${reason})` : "";
      };
      const formatTooltip = (event: EventSummary) =>
        [
          getEventEntry(event).repo,
          `${formatMetric(competition, getEntryScore(event))} ${metric.name}${formatProvisional(getEventEntry(event))}`,
          ...(event.challenger
            ? [`against the king's ${formatMetric(competition, event.king_score)}${formatProvisional(event.king)}`]
            : []),
          formatDateTime(event.finished_at),
        ].join("\n");
      // Repeats the previous score at a vacate's timestamp, so that the line extends to the vacate.
      const kingSeries = events.flatMap((event, index) =>
        event.kind === "vacate" && index > 0
          ? [{ ...events[index - 1]!, finished_at: event.finished_at }, event]
          : [event],
      );
      const spanMinutes = getElapsedSeconds(events[0]!.finished_at, events.at(-1)!.finished_at) / 60;
      const formatClockTime = (time: Date) => time.toLocaleTimeString(undefined, { hourCycle: "h23" });
      const isDense = events.length > 80;
      const failedChallenges = events.filter((event) => event.kind === "duel" && !event.dethroned);
      return {
        marginTop: 10,
        marginRight: 16,
        marginBottom: 36,
        x: {
          type: "time" as const,
          label: null,
          inset: 24,
          ticks: Math.max(2, width / 130),
          tickSize: 0,
          tickPadding: 8,
          ...(spanMinutes < 10 && { tickFormat: formatClockTime, ticks: width / 220 }),
        },
        y: {
          label: null,
          grid: true,
          nice: true,
          inset: 8,
          ticks: 4,
          tickFormat: `.${metric.digitCount}~f`,
          tickSize: 0,
          reverse: metric.fromScore(1) < metric.fromScore(0),
        },
        marks: [
          plot.dot(failedChallenges, {
            x: getTime,
            y: getEntryValue,
            r: isDense ? 1.8 : 4,
            fill: "var(--challenger)",
            fillOpacity: isDense ? 0.5 : 0.9,
          }),
          plot.line(kingSeries, {
            x: getTime,
            y: getKingValue,
            curve: "step-after",
            stroke: "var(--king)",
            strokeWidth: isDense ? 1.2 : 2.2,
          }),
          plot.dot(events.filter(isCrowning), {
            x: getTime,
            y: getKingValue,
            r: isDense ? 4 : 6,
            fill: "var(--king)",
            stroke: "var(--surface)",
          }),
          plot.tip(
            events,
            plot.pointer({
              x: getTime,
              y: getEntryValue,
              title: formatTooltip,
              fill: "var(--surface)",
              stroke: "var(--border-strong)",
            }),
          ),
        ],
      };
    },
    [competition, events, getProvisionalReason],
  );
  return (
    <>
      <Chart
        label="The king's score over time. The history lists the same figures."
        height={height}
        buildOptions={buildOptions}
      />
      {entries.some(({ key }) => getProvisionalReason(competition, key)) && (
        <p className="note">
          <Badge tone="warning">Provisional</Badge> The chart includes provisional scores. The history gives each
          reason.
        </p>
      )}
    </>
  );
}
