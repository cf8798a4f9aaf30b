import { Link } from "wouter";
import type { EventSummary } from "../../../src/records/schemas.ts";
import { isCrowning } from "../../../src/records/summary.ts";
import { AsyncContent } from "../components/fallbacks.tsx";
import { CrownIcon, Identicon } from "../components/icons.tsx";
import { HotkeyLink, useNow } from "../components/labels.tsx";
import { DescriptionList } from "../components/layout.tsx";
import { ProvisionalNotice } from "../components/provisional.tsx";
import { useChampions, useEvents, useHead } from "../data.ts";
import { formatMetric, getDisplayConfig } from "../display-config.ts";
import { formatDuration, formatFixed, formatPercent, getElapsedSeconds, toPoints } from "../format.ts";
import { links } from "../links.ts";
import { useProvisionalReasons } from "./provisional-reasons.ts";

/** The number of events fetched on first load. */
export const RECENT_EVENT_COUNT = 500;

/** The score of the side that is king after `event`. */
export const getKingScoreAfterEvent = (event: EventSummary) =>
  event.dethroned ? event.challenger_score : event.king_score;

/** The score of the entry that `event` evaluated. */
export const getEntryScore = (event: EventSummary) => (event.challenger ? event.challenger_score : event.king_score);

export function KingCard({ competition }: { competition: string }) {
  const head = useHead(competition);
  const champions = useChampions(competition).data?.champions;
  const events = useEvents(competition, RECENT_EVENT_COUNT).data;
  const nowMs = useNow(1000);
  const king = head.data?.king;
  const getProvisionalReason = useProvisionalReasons(king ? [{ competition, key: king.key }] : []);
  if (!king) {
    return (
      <AsyncContent query={head}>
        {() => (
          <section className="king-card vacant" aria-label="The king">
            <p className="overline">
              <CrownIcon /> King
            </p>
            <h2>There is no king</h2>
            <p className="note">The next entry to be admitted takes the crown, at any score.</p>
          </section>
        )}
      </AsyncContent>
    );
  }

  const kingChampion = champions?.find((champion) => champion.key === king.key);
  const currentEvents = events?.at(-1)?.seq === head.data?.seq ? events : undefined;
  const crowningIndex = currentEvents?.findLastIndex(isCrowning) ?? -1;
  const crowning = currentEvents?.[crowningIndex];
  const reignStart = crowning?.finished_at ?? kingChampion?.crowned_at;
  const eventId = crowning?.event_id ?? kingChampion?.event_id;
  const score = currentEvents?.length ? getKingScoreAfterEvent(currentEvents.at(-1)!) : null;
  const name = <bdi>{king.repo}</bdi>;
  return (
    <section className="king-card" aria-label="The king">
      <div className="entry-summary">
        <Identicon entryKey={king.key} size={64} />
        <div>
          <p className="overline">
            <CrownIcon /> King
          </p>
          <h2>{eventId ? <Link href={links.event(competition, eventId)}>{name}</Link> : name}</h2>
          <p className="note">
            <span className="mono">{king.revision.slice(0, 7)}</span>
            {kingChampion && (
              <>
                {" "}
                by <HotkeyLink address={kingChampion.hotkey} />
              </>
            )}
          </p>
        </div>
        <p className="score" title={`${formatFixed(toPoints(score), 1)} points in its latest event`}>
          <b>{formatMetric(competition, score)}</b> <span>{getDisplayConfig(competition).metric.name}</span>
        </p>
      </div>
      <ProvisionalNotice reason={getProvisionalReason(competition, king.key)} />
      <DescriptionList
        className="stats"
        rows={[
          ["Reign", reignStart ? formatDuration(getElapsedSeconds(reignStart, nowMs)) : "–"],
          ["Defences", currentEvents ? `${currentEvents.length - 1 - crowningIndex}${crowning ? "" : "+"}` : "–"],
          ["Share of weight", kingChampion ? formatPercent(kingChampion.burned ? 0 : kingChampion.share) : "–"],
          kingChampion?.paid_hotkey ? ["Paid to", <HotkeyLink key="paid" address={kingChampion.paid_hotkey} />] : null,
        ]}
      />
    </section>
  );
}
