import { Link } from "wouter";
import type { Side } from "../../../src/ladder/units.ts";
import { getEventPath } from "../../../src/records/layout.ts";
import type { LadderEvent } from "../../../src/records/schemas.ts";
import { AsyncContent, NotFound, Notice } from "../components/fallbacks.tsx";
import { CrownIcon, Identicon } from "../components/icons.tsx";
import { HotkeyLink } from "../components/labels.tsx";
import { DescriptionList, DetailHeading, Panel } from "../components/layout.tsx";
import { ProvisionalNotice } from "../components/provisional.tsx";
import { getFileUrl, useEvent, useHotkeyEntries } from "../data.ts";
import { formatMetric, getDisplayConfig } from "../display-config.ts";
import { formatDateTime, formatDuration, formatFixed, formatLabel, getElapsedSeconds, toPoints } from "../format.ts";
import { links } from "../links.ts";
import { isSealedEvent, SealedPanel } from "./sealed.tsx";
import { TasksPanel } from "./tasks.tsx";
import { UnitDialog } from "./unit-dialog.tsx";
import { UnitsPanel } from "./units.tsx";
import { VerdictPanel } from "./verdict.tsx";

export interface EventProps {
  competition: string;
  event: LadderEvent;
}

export function EventPage({
  competition,
  eventId,
  unitNumber,
}: {
  competition: string;
  eventId: string;
  unitNumber: number | undefined;
}) {
  return (
    <AsyncContent query={useEvent(competition, eventId)}>
      {(event) => {
        if (!event) return <NotFound resource="event" />;
        const props = { competition, event };
        const visibleUnits = isSealedEvent(event) ? [] : event.units;
        return (
          <>
            <DetailHeading competition={competition} list="history" title={formatHeadline(event)}>
              {formatDateTime(event.finished_at)}
              {event.kind !== "vacate" &&
                `, after ${formatDuration(getElapsedSeconds(event.started_at, event.finished_at))}`}
            </DetailHeading>
            <div className="two-column">
              <SideCard {...props} side="king" />
              <SideCard {...props} side="challenger" />
            </div>
            {event.notes.map((note) => (
              <Notice key={note} tone="warning">
                <bdi>{note}</bdi>
              </Notice>
            ))}
            {event.kind === "duel" && <VerdictPanel {...props} />}
            {isSealedEvent(event) && <SealedPanel {...props} />}
            {visibleUnits.length > 0 && (
              <div className="two-column">
                <TasksPanel {...props} />
                <UnitsPanel {...props} />
              </div>
            )}
            <RecordPanel {...props} />
            {unitNumber && visibleUnits[unitNumber - 1] && <UnitDialog {...props} unitNumber={unitNumber} />}
          </>
        );
      }}
    </AsyncContent>
  );
}

function formatHeadline({ kind, dethroned, king, challenger }: LadderEvent): string {
  if (kind === "genesis") return `${king.repo} becomes king at genesis`;
  if (kind === "vacate") return `${king.repo} is removed as king`;
  return dethroned ? `${challenger?.repo} takes the crown` : `${king.repo} keeps the crown`;
}

function SideCard({ competition, event, side }: EventProps & { side: Side }) {
  const eventSide = event[side];
  const entries = useHotkeyEntries([competition], eventSide?.hotkey ?? null).data;
  if (!eventSide) return null;
  const entry = entries?.find(({ key, block }) => key === eventSide.key && block === eventSide.commit_block);
  const score = event.scores[side]?.average;
  const isCrowned = event.kind !== "vacate" && (side === "challenger") === event.dethroned;
  const name = <bdi>{eventSide.repo}</bdi>;
  return (
    <section className={`side ${side}`} aria-label={formatLabel(side)}>
      <div className="entry-summary">
        <Identicon entryKey={eventSide.key} size={52} />
        <div>
          <p className="overline">
            {event.kind === "genesis" ? "Entry" : formatLabel(side)}
            {isCrowned && (
              <span className="crown-badge">
                <CrownIcon /> {side === "king" && event.kind === "duel" ? "stays" : "crowned"}
              </span>
            )}
          </p>
          <h2>{entry ? <Link href={links.entry(competition, entry.id)}>{name}</Link> : name}</h2>
          <p className="note">
            <span className="mono">{eventSide.revision.slice(0, 7)}</span>
            {eventSide.hotkey && (
              <>
                {" "}
                by <HotkeyLink address={eventSide.hotkey} />
              </>
            )}
          </p>
        </div>
        {score !== undefined && (
          <p className="score" title={`${formatFixed(toPoints(score), 1)} points`}>
            <b>{formatMetric(competition, score)}</b> <span>{getDisplayConfig(competition).metric.name}</span>
          </p>
        )}
      </div>
      {score !== undefined && <ProvisionalNotice reason={eventSide.provisional} />}
      {eventSide.forfeit && (
        <Notice tone="error">
          Forfeited every unit: <bdi>{eventSide.forfeit}</bdi>
        </Notice>
      )}
    </section>
  );
}

function RecordPanel({ competition, event }: EventProps) {
  const renderCode = (text: string) => <code>{text}</code>;
  return (
    <Panel
      title="The record"
      actions={
        <a className="button" href={getFileUrl(competition, getEventPath(event.event_id))}>
          JSON
        </a>
      }
    >
      <DescriptionList
        rows={[
          ["Event", renderCode(event.event_id)],
          event.seed && [`Seed: block ${event.seed.block}`, renderCode(event.seed.hash)],
          ["King's digest", renderCode(event.king.weights_sha256)],
          event.challenger && ["Challenger's digest", renderCode(event.challenger.weights_sha256)],
          ...Object.entries(event.benchmark).map(([name, value]): [string, React.ReactNode] => [
            `Benchmark ${name.replaceAll("_", " ")}`,
            renderCode(value),
          ]),
        ]}
      />
    </Panel>
  );
}
