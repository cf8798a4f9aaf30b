import { type KeyboardEvent, useState } from "react";
import { Link } from "wouter";
import type { UnitRecord } from "../../../src/ladder/units.ts";
import type { Cell } from "../../../src/records/csv.ts";
import { Panel } from "../components/layout.tsx";
import { CsvButton } from "../components/table.tsx";
import { getDisplayConfig } from "../display-config.ts";
import { formatLabel, formatValue } from "../format.ts";
import { links } from "../links.ts";
import type { EventProps } from "./event-page.tsx";

/** Each marker has a glyph, so that it does not depend on colour alone. */
const UNIT_MARKERS = {
  challenger: { glyph: "C", text: "Challenger better" },
  king: { glyph: "K", text: "King better" },
  both: { glyph: "✓", text: "Both succeeded" },
  success: { glyph: "✓", text: "Succeeded" },
  neither: { glyph: "×", text: "Both failed" },
  failure: { glyph: "×", text: "Failed" },
  tie: { glyph: "=", text: "Tied" },
  scored: { glyph: "•", text: "Scored" },
  void: { glyph: "–", text: "Void" },
};

export function getUnitMarker(unit: UnitRecord, isDuel: boolean) {
  const classifyTie = (): keyof typeof UNIT_MARKERS => {
    if (unit.king_success === true) return isDuel ? "both" : "success";
    if (unit.king_success === false || unit.king_error) return isDuel ? "neither" : "failure";
    return isDuel ? "tie" : "scored";
  };
  const name = unit.void ? "void" : unit.outcome === "tie" ? classifyTie() : unit.outcome;
  return { name, ...UNIT_MARKERS[name] };
}

export function UnitsPanel({ competition, event }: EventProps) {
  const { unitNoun } = getDisplayConfig(competition);
  const [focusedUnitNumber, setFocusedUnitNumber] = useState(1);
  const cells = event.units.map((unit, unitIndex) => ({
    unit,
    number: unitIndex + 1,
    marker: getUnitMarker(unit, event.kind === "duel"),
  }));
  const tasks = [...new Set(event.units.map((unit) => unit.task))];
  const fields = [...new Set(["unit_id", "task", "outcome", ...event.units.flatMap(Object.keys)])];
  const toCsvCell = (value: unknown) =>
    typeof value === "object" && value !== null ? formatValue(value) : (value as Cell);
  const title = `Every ${unitNoun}`;
  return (
    <Panel
      title={title}
      note={event.units.some((unit) => unit.demo_video) ? "Choose one to watch it." : "Choose one for its figures."}
      actions={
        <CsvButton
          title={title}
          fileName={`${competition}-${event.event_id.slice(0, 8)}-units`}
          rows={event.units}
          columns={fields.map((field) => ({ title: field, getValue: (unit: UnitRecord) => toCsvCell(unit[field]) }))}
        />
      }
    >
      <ul className="legend">
        {Object.entries(UNIT_MARKERS).map(([name, { glyph, text }]) => {
          const count = cells.filter((cell) => cell.marker.name === name).length;
          return (
            count > 0 && (
              <li key={name}>
                <i className={`unit ${name}`}>{glyph}</i> {text} <b>{count}</b>
              </li>
            )
          );
        })}
      </ul>
      <ul className="units" onKeyDown={moveFocus}>
        {tasks.map((task) => (
          <li key={task}>
            <bdi className="task">{formatLabel(task)}</bdi>
            <div>
              {cells
                .filter(({ unit }) => unit.task === task)
                .map(({ unit, number, marker }) => (
                  <Link
                    key={number}
                    className={`unit ${marker.name}`}
                    href={links.unit(competition, event.event_id, number)}
                    aria-label={`${unit.unit_id}: ${marker.text}`}
                    title={`${unit.unit_id}: ${marker.text}`}
                    tabIndex={number === focusedUnitNumber ? 0 : -1}
                    onFocus={() => setFocusedUnitNumber(number)}
                  >
                    {marker.glyph}
                  </Link>
                ))}
            </div>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

/** Roving tabindex: the grid is one tab stop, and arrow keys move the focus within it. */
function moveFocus(event: KeyboardEvent<HTMLElement>) {
  const rows = [...event.currentTarget.children].map((row) => [...row.querySelectorAll("a")]);
  const allCells = rows.flat();
  const focusedCell = event.target as HTMLAnchorElement;
  const rowIndex = rows.findIndex((cells) => cells.includes(focusedCell));
  const columnIndex = rows[rowIndex]?.indexOf(focusedCell) ?? 0;
  const findVerticalNeighbor = (rowOffset: number) =>
    rows[rowIndex + rowOffset]?.[columnIndex] ?? rows[rowIndex + rowOffset]?.at(-1);
  const targetsByKey: Record<string, HTMLElement | undefined> = {
    ArrowLeft: allCells[allCells.indexOf(focusedCell) - 1],
    ArrowRight: allCells[allCells.indexOf(focusedCell) + 1],
    ArrowUp: findVerticalNeighbor(-1),
    ArrowDown: findVerticalNeighbor(1),
    Home: allCells[0],
    End: allCells.at(-1),
  };
  if (!(event.key in targetsByKey) || event.altKey || event.metaKey) return;
  event.preventDefault();
  targetsByKey[event.key]?.focus();
}
