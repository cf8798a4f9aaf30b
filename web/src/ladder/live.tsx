import { Link } from "wouter";
import { SIDES } from "../../../src/ladder/units.ts";
import type { ProgressRecord } from "../../../src/records/schemas.ts";
import { AsyncContent, Notice } from "../components/fallbacks.tsx";
import { EntryName, RelativeTime, useNow } from "../components/labels.tsx";
import { Panel } from "../components/layout.tsx";
import { useProgressRecord, useQueue } from "../data.ts";
import { getDisplayConfig } from "../display-config.ts";
import { formatCount, formatDuration, formatLabel, formatPercent, getElapsedSeconds } from "../format.ts";
import { links } from "../links.ts";
import { computePhaseFraction, estimateRemainingSeconds } from "./progress.ts";

const PHASES: ProgressRecord["phase"][] = ["fetching", "checking", "materializing", "evaluating", "publishing"];
/** An active validator updates `running.json` far more often than this. */
const STALE_THRESHOLD_SECONDS = 300;

type ActiveProgressRecord = ProgressRecord & { phase: Exclude<ProgressRecord["phase"], "done" | "failed"> };

const isActive = (running: ProgressRecord | null | undefined): running is ActiveProgressRecord =>
  Boolean(running && PHASES.includes(running.phase));

export function LivePanel({ competition }: { competition: string }) {
  const running = useProgressRecord(competition);
  const title = isActive(running.data) ? (
    <>
      <i className="activity-indicator" /> Now running
    </>
  ) : (
    "Nothing is running"
  );
  return (
    <Panel title={title} className="live">
      <AsyncContent query={running}>
        {(record) =>
          isActive(record) ? (
            <ActiveRun competition={competition} running={record} />
          ) : (
            <IdleStatus competition={competition} lastRun={record} />
          )
        }
      </AsyncContent>
    </Panel>
  );
}

/** A one-line status for the overview page. */
export function LiveSummary({ competition }: { competition: string }) {
  const running = useProgressRecord(competition).data;
  const queue = useQueue(competition).data;
  const queueText = `${formatCount(queue?.entries.length ?? 0, "entry", "entries")} in the queue`;
  if (!isActive(running))
    return (
      <p className="live-summary note">
        {queue?.paused ? "Paused" : "Nothing is running"} · {queueText}
      </p>
    );
  const fraction = computePhaseFraction(running);
  return (
    <p className="live-summary">
      <i className="activity-indicator" />
      <Link href={links.live(competition)}>
        {formatLabel(running.phase)} <bdi>{(running.challenger ?? running.king)?.repo}</bdi>
      </Link>
      <span className="note">
        {[fraction !== undefined && formatPercent(Math.floor(100 * fraction) / 100), queueText]
          .filter(Boolean)
          .join(" · ")}
      </span>
    </p>
  );
}

function ActiveRun({ competition, running }: { competition: string; running: ProgressRecord }) {
  const nowMs = useNow(1000);
  const { phase, progress, king, challenger } = running;
  const phaseIndex = PHASES.indexOf(phase);
  const remainingSeconds = estimateRemainingSeconds(running, nowMs);
  const secondsSinceUpdate = getElapsedSeconds(running.updated_at, nowMs);
  const unitCountText = formatCount(progress.units, getDisplayConfig(competition).unitNoun);
  return (
    <>
      <p className="matchup">
        {challenger && <EntryName entry={challenger} />}
        {challenger && king && <span className="note">challenges</span>}
        {king && <EntryName entry={king} />}
        {!(challenger && king) && <span className="note">plays unopposed (genesis)</span>}
      </p>
      <ol className="phases" aria-label="Phases">
        {PHASES.map((name, index) => (
          <li
            key={name}
            className={index < phaseIndex ? "completed" : ""}
            aria-current={index === phaseIndex ? "step" : undefined}
          >
            {formatLabel(name)}
          </li>
        ))}
      </ol>
      <div className="progress-bars">
        {/* A duel on a private pool publishes no counts. */}
        {phase === "evaluating" && (progress.units > 0 || running.step) ? (
          (running.kind === "duel" ? SIDES : (["king"] as const)).map((side) => {
            // Documents are scored in a single job, so only `step` advances.
            const step = side === running.side && running.step;
            return (
              <ProgressBar
                key={side}
                name={running.kind === "duel" ? formatLabel(side) : "Entry"}
                tone={side}
                fraction={step ? computePhaseFraction(running) : progress[side] / progress.units}
                text={step ? undefined : `${progress[side]} of ${unitCountText}`}
              />
            );
          })
        ) : (
          <ProgressBar name={formatLabel(phase)} tone="challenger" fraction={computePhaseFraction(running)} />
        )}
      </div>
      <p className="timing note">
        <bdi className="message">{running.message ?? running.current}</bdi>
        <span className="nowrap">
          {formatDuration(getElapsedSeconds(running.started_at, nowMs))} so far
          {remainingSeconds !== undefined && (
            <>
              {" "}
              · <b>about {formatDuration(remainingSeconds)} left</b> in this {running.step ? "step" : "phase"}
            </>
          )}
        </span>
      </p>
      {secondsSinceUpdate > STALE_THRESHOLD_SECONDS && (
        <Notice tone="warning">The validator has reported nothing for {formatDuration(secondsSinceUpdate)}.</Notice>
      )}
    </>
  );
}

function ProgressBar({
  name,
  tone,
  fraction,
  text,
}: {
  name: string;
  tone: string;
  fraction: number | undefined;
  text?: string;
}) {
  const isDeterminate = fraction !== undefined && Number.isFinite(fraction);
  return (
    <label className={`progress-bar ${tone}`}>
      <span>{name}</span>
      <progress value={isDeterminate ? fraction : undefined} />
      <span className="note">{text ?? (isDeterminate && `${Math.floor(100 * fraction)}%`)}</span>
    </label>
  );
}

function IdleStatus({ competition, lastRun }: { competition: string; lastRun: ProgressRecord | null }) {
  const pauseReason = useQueue(competition).data?.paused;
  const entry = lastRun?.challenger ?? lastRun?.king;
  const isPublished = lastRun?.outcome === "crowned" || lastRun?.outcome === "duelled";
  const href = isPublished && lastRun.event_id ? links.event(competition, lastRun.event_id) : undefined;
  return (
    <>
      <p className="note">{pauseReason ? "The queue is paused." : "The next entry in the queue starts by itself."}</p>
      {lastRun && entry && (
        <div className="last-run">
          <p className="overline">
            Last to run, <RelativeTime time={lastRun.updated_at} />
          </p>
          <EntryName entry={entry} href={href} />
          <p className="note">
            <bdi>{[lastRun.outcome && formatLabel(lastRun.outcome), lastRun.message].filter(Boolean).join(": ")}</bdi>
          </p>
        </div>
      )}
    </>
  );
}
