import { Link } from "wouter";
import { AsyncContent } from "../components/fallbacks.tsx";
import { useAllChampions, useEvents } from "../data.ts";
import { getDisplayConfig } from "../display-config.ts";
import { links } from "../links.ts";
import { SharesPanel } from "./champions.tsx";
import { KingCard, RECENT_EVENT_COUNT } from "./king-card.tsx";
import { LiveSummary } from "./live.tsx";
import { ScoreChart } from "./score-chart.tsx";

export function OverviewPage({ competitions }: { competitions: string[] }) {
  const champions = useAllChampions(competitions);
  if (competitions.length === 0) {
    return (
      <div className="empty-page">
        <title>Tiltyard</title>
        <h1>Nothing is published yet</h1>
        <p>This page fills in by itself as soon as a validator opens a competition.</p>
      </div>
    );
  }
  return (
    <>
      <header className="heading">
        <title>Tiltyard</title>
        <h1>Who holds the crown</h1>
        <p>Each entry duels the king on units that nobody could know in advance, and all the evidence is published.</p>
      </header>
      <div className="two-column">
        {competitions.map((competition) => (
          <CompetitionCard key={competition} competition={competition} />
        ))}
      </div>
      <AsyncContent query={champions}>
        {(allChampions) => (
          <SharesPanel
            isMultiCompetition
            fileName="champions"
            champions={allChampions}
            totalShare={1}
            note="How all weight is shared. What no champion earns is burned."
          />
        )}
      </AsyncContent>
    </>
  );
}

function CompetitionCard({ competition }: { competition: string }) {
  const { title, description } = getDisplayConfig(competition);
  const events = useEvents(competition, RECENT_EVENT_COUNT).data;
  return (
    <section className="panel card" aria-label={title}>
      <header>
        <div>
          <h2>
            <Link href={links.competition(competition)}>{title} →</Link>
          </h2>
          <p className="note">{description}</p>
        </div>
      </header>
      <KingCard competition={competition} />
      {events && events.length > 0 && <ScoreChart competition={competition} events={events} height={160} />}
      <LiveSummary competition={competition} />
    </section>
  );
}
