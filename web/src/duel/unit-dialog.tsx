import { useEffect, useRef } from "react";
import { useLocation } from "wouter";
import { getSideOutcome, SIDES, type Side, type UnitRecord } from "../../../src/ladder/units.ts";
import { getClipPath, listUnitFiles } from "../../../src/records/layout.ts";
import { Notice } from "../components/fallbacks.tsx";
import { Badge } from "../components/labels.tsx";
import { DescriptionList } from "../components/layout.tsx";
import { Table } from "../components/table.tsx";
import { getFileUrl } from "../data.ts";
import { getDisplayConfig } from "../display-config.ts";
import { formatFixed, formatLabel, formatValue } from "../format.ts";
import { links } from "../links.ts";
import { type Clip, ClipPlayer } from "./clip-player.tsx";
import type { EventProps } from "./event-page.tsx";
import { getUnitMarker } from "./units.tsx";

const EXCLUDED_FIELD_PATTERN = /^(king_|challenger_|void|unit_id$|task$|outcome$|round$)|(video|trace)$/;

export function UnitDialog({ competition, event, unitNumber }: EventProps & { unitNumber: number }) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const [, navigate] = useLocation();
  useEffect(() => dialogRef.current?.showModal(), []);
  const unit = addBitsPerByte(event.units[unitNumber - 1]!);
  const sides = SIDES.filter((side) => event[side]);
  const getRoleLabel = (side: Side) => (event.challenger ? formatLabel(side) : "Entry");
  const navigateByOffset = (offset: number) => {
    const nextUnitNumber = ((unitNumber - 1 + offset + event.units.length) % event.units.length) + 1;
    navigate(links.unit(competition, event.event_id, nextUnitNumber), { replace: true });
  };
  const getClipUrl = (digest: unknown) =>
    typeof digest === "string" ? getFileUrl(competition, getClipPath(digest)) : undefined;
  const clips: Clip[] = [
    { role: "demo", title: "Demonstration", caption: "The expert, in another scene", url: getClipUrl(unit.demo_video) },
    ...sides.map((side) => ({
      role: side,
      title: (
        <>
          {getRoleLabel(side)} <SuccessBadge unit={unit} side={side} />
        </>
      ),
      caption: event[side]!.repo,
      url: getClipUrl(unit[`${side}_video`]),
    })),
  ];
  const outcomeFields = Object.keys(getSideOutcome(unit, "king")).filter(
    (field) => !EXCLUDED_FIELD_PATTERN.test(field) && sides.some((side) => unit[`${side}_${field}`] !== null),
  );
  const traces = listUnitFiles(unit).filter(({ field }) => field.endsWith("trace"));
  return (
    <dialog
      ref={dialogRef}
      aria-label={unit.unit_id}
      closedby="any"
      onClose={() => navigate(links.event(competition, event.event_id), { replace: true })}
      onKeyDown={({ key, target, altKey }) => {
        if (altKey || target instanceof HTMLInputElement) return;
        if (key === "ArrowLeft" || key === "ArrowRight") navigateByOffset(key === "ArrowLeft" ? -1 : 1);
      }}
    >
      <header>
        <div>
          <h2>
            <bdi>{unit.unit_id}</bdi>
          </h2>
          <p className="note">
            {formatLabel(getDisplayConfig(competition).unitNoun)} {unitNumber} of {event.units.length} ·{" "}
            {getUnitMarker(unit, event.kind === "duel").text}
          </p>
        </div>
        <div className="actions">
          <button type="button" onClick={() => navigateByOffset(-1)} aria-label="Previous">
            ←
          </button>
          <button type="button" onClick={() => navigateByOffset(1)} aria-label="Next">
            →
          </button>
          <button type="button" onClick={() => dialogRef.current?.close()}>
            Close
          </button>
        </div>
      </header>
      {unit.void && (
        <Notice tone="warning">
          Void for both sides: <bdi>{unit.void_reason}</bdi>
        </Notice>
      )}
      {clips.some((clip) => clip.url) && <ClipPlayer key={unitNumber} clips={clips} />}
      <div className="two-column">
        {outcomeFields.length > 0 && (
          <Table
            title="Outcomes"
            rows={outcomeFields}
            columns={[
              { title: "Outcome", getValue: formatLabel },
              ...sides.map((side) => ({
                title: getRoleLabel(side),
                renderCell: (field: string) => <bdi>{formatValue(unit[`${side}_${field}`])}</bdi>,
              })),
            ]}
          />
        )}
        <DescriptionList
          rows={[
            ...Object.keys(unit)
              .filter((field) => !EXCLUDED_FIELD_PATTERN.test(field))
              .map((field): [string, string] => [formatLabel(field), formatValue(unit[field])]),
            traces.length > 0
              ? [
                  "Action traces",
                  traces.map(({ field, path }) => (
                    <a key={field} className="file-link" href={getFileUrl(competition, path)} download>
                      {field.replace("_trace", "")}
                    </a>
                  )),
                ]
              : null,
          ]}
        />
      </div>
    </dialog>
  );
}

/** Adds each side's bits per byte, since a document's total bits depend on its size. */
function addBitsPerByte(unit: UnitRecord): UnitRecord {
  if (typeof unit.king_bits !== "number") return unit;
  const formatBitsPerByte = (bits: unknown) =>
    typeof bits === "number" ? formatFixed(bits / Number(unit.bytes), 3) : null;
  return {
    king_bits_per_byte: formatBitsPerByte(unit.king_bits),
    challenger_bits_per_byte: formatBitsPerByte(unit.challenger_bits),
    ...unit,
  };
}

function SuccessBadge({ unit, side }: { unit: UnitRecord; side: Side }) {
  const success = unit[`${side}_success`];
  return (
    typeof success === "boolean" && <Badge tone={success ? "ok" : "error"}>{success ? "success" : "failure"}</Badge>
  );
}
