import { useCallback } from "react";
import { countOutcomes } from "../../../src/ladder/units.ts";
import type { Verdict } from "../../../src/ladder/verdict.ts";
import { Chart, type Plot } from "../components/chart.tsx";
import { DescriptionList, Panel } from "../components/layout.tsx";
import { formatCount, formatFixed, formatSigned } from "../format.ts";
import type { EventProps } from "./event-page.tsx";

function describeVerdict({ reason, delta_points: lead, rounds: roundCount }: Verdict, margin: number): string {
  if (lead === null) return "No unit could be scored, so the king stays.";
  const leadText =
    lead === 0
      ? "The challenger was level"
      : `The challenger ${lead > 0 ? "led" : "trailed"} by ${formatFixed(Math.abs(lead), 2)} points`;
  const marginText = `${leadText}, and needed to lead by ${formatFixed(margin, 1)}.`;
  return reason === "unconfirmed"
    ? `${marginText} The lead is unconfirmed: after ${formatCount(roundCount, "round")} it could still be chance, so the king stays.`
    : marginText;
}

export function VerdictPanel({ event }: EventProps) {
  const verdict = event.verdict!;
  const { margin } = event.rules;
  const { delta_points: lead, delta_interval: interval, sign_test_p: pValue } = verdict;
  const outcomeCounts = countOutcomes(event.units);
  return (
    <Panel title="Verdict" note={describeVerdict(verdict, margin)}>
      {lead !== null && <MarginChart lead={lead} interval={interval} margin={margin} />}
      <DescriptionList
        className="stats"
        rows={[
          ["95% interval", interval ? `${formatSigned(interval[0])} to ${formatSigned(interval[1])}` : "–"],
          ["Won, lost, tied", `${outcomeCounts.wins} · ${outcomeCounts.losses} · ${outcomeCounts.ties}`],
          ["Void", `${outcomeCounts.void} of ${event.units.length}`],
          ["Sign test", pValue !== null && pValue < 0.001 ? "p < 0.001" : `p = ${formatFixed(pValue, 3)}`],
          verdict.rounds > 1 ? ["Rounds", verdict.rounds] : null,
        ]}
      />
    </Panel>
  );
}

function MarginChart({ lead, interval, margin }: { lead: number; interval: [number, number] | null; margin: number }) {
  const buildOptions = useCallback(
    (plot: Plot, width: number) => {
      const [low, high] = interval ?? [lead, lead];
      const [minValue, maxValue] = [Math.min(low, 0), Math.max(high, margin)];
      const padding = Math.max(maxValue - minValue, 1) * (width < 500 ? 0.7 : 0.2);
      const domain = [minValue - padding, maxValue + padding];
      return {
        marginTop: 18,
        marginBottom: 40,
        marginLeft: 8,
        marginRight: 8,
        x: {
          domain,
          label: "The challenger's lead, in points",
          labelAnchor: "center" as const,
          labelArrow: false,
          ticks: width / 90,
          tickFormat: (tick: number) => formatSigned(tick, Number.isInteger(tick) ? 0 : 1),
          tickSize: 0,
          tickPadding: 6,
        },
        y: { domain: [0, 1], axis: null },
        marks: [
          plot.rect([0], { x1: domain[0], x2: margin, y1: 0, y2: 1, fill: "var(--king-tint)" }),
          plot.rect([0], { x1: margin, x2: domain[1], y1: 0, y2: 1, fill: "var(--challenger-tint)" }),
          plot.ruleX([0], { y1: 0, y2: 0.7, stroke: "var(--border-strong)" }),
          plot.ruleX([margin], { stroke: "var(--text)", strokeDasharray: "3 3" }),
          plot.text(["← king stays"], { x: margin, y: 0.87, dx: -6, textAnchor: "end", fill: "var(--king-text)" }),
          plot.text(["crown moves →"], {
            x: margin,
            y: 0.87,
            dx: 6,
            textAnchor: "start",
            fill: "var(--challenger-text)",
          }),
          plot.text([`margin ${formatSigned(margin)}`], { x: margin, y: 1, dy: -9, fill: "var(--text)" }),
          plot.ruleY([0.25], {
            x1: low,
            x2: high,
            stroke: "var(--challenger)",
            strokeWidth: 4,
            strokeLinecap: "round",
          }),
          plot.dot([lead], {
            x: lead,
            y: 0.25,
            r: 7,
            fill: "var(--challenger)",
            stroke: "var(--surface)",
            strokeWidth: 2,
          }),
          plot.text([formatSigned(lead, 2)], {
            x: lead,
            y: 0.25,
            dy: -18,
            fill: "var(--challenger-text)",
            fontWeight: 650,
            fontSize: 14,
          }),
        ],
      };
    },
    [lead, interval, margin],
  );
  return (
    <Chart
      label={`A lead of ${formatSigned(lead)} points against a margin of ${margin}`}
      height={132}
      buildOptions={buildOptions}
    />
  );
}
