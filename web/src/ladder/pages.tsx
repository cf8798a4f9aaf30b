import { Link } from "wouter";
import { AsyncContent } from "../components/fallbacks.tsx";
import { CompetitionHeading, Pagination } from "../components/layout.tsx";
import { useEvents, useHead } from "../data.ts";
import { formatCount } from "../format.ts";
import { links } from "../links.ts";
import { ChampionsPanel } from "./champions.tsx";
import { EventsPanel } from "./events.tsx";
import { KingCard } from "./king-card.tsx";
import { LivePanel } from "./live.tsx";
import { QueuePanel } from "./queue.tsx";
import { ScorePanel } from "./score-chart.tsx";

const LATEST_EVENT_COUNT = 8;
const EVENTS_PER_PAGE = 50;

export function CompetitionPage({ competition }: { competition: string }) {
  const eventCount = useHead(competition).data?.seq ?? 0;
  const historyLink = eventCount > LATEST_EVENT_COUNT && (
    <p className="more-link">
      <Link href={links.history(competition)}>All {formatCount(eventCount, "event")}</Link>
    </p>
  );
  return (
    <>
      <CompetitionHeading competition={competition} />
      <div className="two-column">
        <KingCard competition={competition} />
        <LivePanel competition={competition} />
      </div>
      <ScorePanel competition={competition} />
      <div className="two-column">
        <ChampionsPanel competition={competition} />
        <QueuePanel competition={competition} limit={5} />
      </div>
      <AsyncContent query={useEvents(competition, LATEST_EVENT_COUNT)}>
        {(events) => (
          <EventsPanel competition={competition} title="Latest events" events={events} footer={historyLink} />
        )}
      </AsyncContent>
    </>
  );
}

export function LivePage({ competition }: { competition: string }) {
  return (
    <>
      <CompetitionHeading competition={competition} view="Live" />
      <LivePanel competition={competition} />
      <QueuePanel competition={competition} limit={100} />
    </>
  );
}

export function HistoryPage({ competition, page }: { competition: string; page: number }) {
  const pageCount = Math.ceil((useHead(competition).data?.seq ?? 0) / EVENTS_PER_PAGE);
  const pagination = (
    <Pagination page={page} pageCount={pageCount} getHref={(targetPage) => links.history(competition, targetPage)} />
  );
  return (
    <>
      <CompetitionHeading competition={competition} view="History" />
      <AsyncContent query={useEvents(competition, EVENTS_PER_PAGE, (page - 1) * EVENTS_PER_PAGE)}>
        {(events) => <EventsPanel competition={competition} title="Events" events={events} footer={pagination} />}
      </AsyncContent>
    </>
  );
}
