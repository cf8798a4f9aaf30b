import { SIDES, type Side } from "../../../src/ladder/units.ts";
import { type Column, TablePanel } from "../components/table.tsx";
import { formatMetric, getDisplayConfig, toMetricValue } from "../display-config.ts";
import { formatLabel, formatSigned } from "../format.ts";
import type { EventProps } from "./event-page.tsx";

export function TasksPanel({ competition, event, heading = "By" }: EventProps & { heading?: string }) {
  const { taskNoun, metric } = getDisplayConfig(competition);
  const tasks = [...new Set(event.units.map((unit) => unit.task))];
  const sides = SIDES.filter((side) => event[side]);
  const getScore = (task: string, side: Side) => event.scores[side]?.[task] ?? null;
  const scores = tasks.flatMap((task) => sides.map((side) => getScore(task, side))).filter((value) => value !== null);
  const areRates = scores.every((value) => value >= 0 && value <= 1);
  const [minScore, maxScore] = areRates ? [0, 1] : [Math.min(...scores), Math.max(...scores)];
  const toOffsetPercent = (value: number) => (100 * (value - minScore)) / (maxScore - minScore || 1);
  const computeLead = (task: string) => {
    const [king, challenger] = SIDES.map((side) => getScore(task, side));
    return typeof king === "number" && typeof challenger === "number" ? 100 * (challenger - king) : null;
  };

  const renderDumbbellPlot = (task: string) => {
    const marks = sides.flatMap((side) =>
      getScore(task, side) === null ? [] : [{ side, offsetPercent: toOffsetPercent(getScore(task, side)!) }],
    );
    const offsets = marks.map((mark) => mark.offsetPercent);
    return (
      <span className="dumbbell" aria-hidden="true">
        {marks.length === 2 && (
          <b style={{ left: `${Math.min(...offsets)}%`, right: `${100 - Math.max(...offsets)}%` }} />
        )}
        {marks.map(({ side, offsetPercent }) => (
          <i key={side} className={side} style={{ left: `${offsetPercent}%` }} />
        ))}
      </span>
    );
  };
  const columns: Column<string>[] = [
    {
      title: formatLabel(taskNoun),
      getValue: (task) => task,
      renderCell: (task) => <bdi className="task">{formatLabel(task)}</bdi>,
    },
    { title: "Better →", renderCell: renderDumbbellPlot, visibility: "desktop-only" },
    ...sides.map((side) => ({
      title: event.challenger ? formatLabel(side) : "Entry",
      isNumeric: true,
      getValue: (task: string) => toMetricValue(competition, getScore(task, side)),
      renderCell: (task: string) => formatMetric(competition, getScore(task, side)),
    })),
  ];
  if (event.challenger) {
    const getLeadClassName = (points: number | null) =>
      !points ? "note" : points > 0 ? "positive-lead" : "negative-lead";
    columns.push({
      title: "Lead",
      isNumeric: true,
      getValue: computeLead,
      renderCell: (task) => (
        <span className={getLeadClassName(computeLead(task))}>{formatSigned(computeLead(task))}</span>
      ),
    });
  }
  return (
    <TablePanel
      title={`${heading} ${taskNoun}`}
      note={`In ${metric.name}${event.challenger ? ", with the challenger's lead in points" : ""}.`}
      fileName={`${competition}-${event.event_id.slice(0, 8)}-${taskNoun}s`}
      columns={columns}
      rows={tasks}
    />
  );
}
