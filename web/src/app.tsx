import { useEffect, useRef } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { AsyncContent, ErrorBoundary, NotFound } from "./components/fallbacks.tsx";
import { ThemeSwitch } from "./components/theme.tsx";
import { useCompetitions } from "./data.ts";
import { getDisplayConfig } from "./display-config.ts";
import { EventPage } from "./duel/event-page.tsx";
import { EntrantPage } from "./entry/entrant-page.tsx";
import { EntriesPage } from "./entry/entries-page.tsx";
import { EntryPage } from "./entry/entry-page.tsx";
import icon from "./icon.svg";
import { OverviewPage } from "./ladder/overview-page.tsx";
import { CompetitionPage, HistoryPage, LivePage } from "./ladder/pages.tsx";
import { RulesPage } from "./ladder/rules-page.tsx";
import { links } from "./links.ts";

export function App() {
  const competitions = useCompetitions();
  const [location] = useLocation();
  const [, section = "", ...segments] = location.split("/");
  // Excludes the unit segment, so that opening a unit dialog preserves the duel page's scroll position.
  const viewKey = [section, ...segments.slice(0, 2)].join("/");
  const mainRef = useRef<HTMLElement>(null);
  const previousViewKey = useRef(viewKey);
  useEffect(() => {
    if (previousViewKey.current === viewKey) return;
    previousViewKey.current = viewKey;
    window.scrollTo(0, 0);
    mainRef.current?.focus({ preventScroll: true });
  }, [viewKey]);

  return (
    <>
      <button type="button" className="skip-link" onClick={() => mainRef.current?.focus()}>
        Skip to content
      </button>
      <header className="site-header">
        <div className="container">
          <Link href="/" className="brand">
            <img src={icon} alt="" width="24" height="24" />
            <span>Tiltyard</span>
          </Link>
          <nav className="site-nav" aria-label="Competitions">
            {competitions.data?.map((name) => (
              <Link key={name} href={links.competition(name)} aria-current={name === section || undefined}>
                {getDisplayConfig(name).title}
              </Link>
            ))}
            <Link href="/entrant" aria-current={section === "entrant" || undefined}>
              Entrants
            </Link>
          </nav>
          <ThemeSwitch />
        </div>
      </header>
      {competitions.error && competitions.data && (
        <p className="offline" role="status">
          The records cannot be reached, so this page may be out of date. Trying again…
        </p>
      )}
      <main className="container" ref={mainRef} tabIndex={-1}>
        <ErrorBoundary key={viewKey}>
          <AsyncContent query={competitions}>
            {(names) =>
              names.includes(section) ? (
                <CompetitionRoutes competition={section} />
              ) : (
                <ArenaRoutes competitions={names} />
              )
            }
          </AsyncContent>
        </ErrorBoundary>
      </main>
      <footer className="container">
        This page reads only published files. Check them yourself:{" "}
        <code>tiltyard verify {new URL(".", document.baseURI).href}</code>
      </footer>
    </>
  );
}

function ArenaRoutes({ competitions }: { competitions: string[] }) {
  return (
    <Switch>
      <Route path="/">
        <OverviewPage competitions={competitions} />
      </Route>
      <Route path="/entrant/:hotkey?">
        {({ hotkey }) => <EntrantPage competitions={competitions} hotkey={hotkey} />}
      </Route>
      <Route>
        <NotFound resource="page" />
      </Route>
    </Switch>
  );
}

function CompetitionRoutes({ competition }: { competition: string }) {
  const parsePositiveInteger = (text: string | undefined) =>
    /^[1-9]\d{0,8}$/.test(text ?? "") ? Number(text) : undefined;
  return (
    <Switch>
      <Route path="/:name">
        <CompetitionPage competition={competition} />
      </Route>
      <Route path="/:name/live">
        <LivePage competition={competition} />
      </Route>
      <Route path="/:name/rules">
        <RulesPage competition={competition} />
      </Route>
      <Route path="/:name/history/:page?">
        {({ page }) => <HistoryPage competition={competition} page={parsePositiveInteger(page) ?? 1} />}
      </Route>
      <Route path="/:name/entries/:page?">
        {({ page }) => <EntriesPage competition={competition} page={parsePositiveInteger(page) ?? 1} />}
      </Route>
      <Route path="/:name/entry/:id">
        {({ id }) => <EntryPage competition={competition} id={parsePositiveInteger(id) ?? 0} />}
      </Route>
      <Route path="/:name/event/:id/:unit?">
        {({ id, unit }) => <EventPage competition={competition} eventId={id} unitNumber={parsePositiveInteger(unit)} />}
      </Route>
      <Route>
        <NotFound resource="page" />
      </Route>
    </Switch>
  );
}
