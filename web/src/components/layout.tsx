import { type ReactNode, useId } from "react";
import { Link, useLocation } from "wouter";
import { getDisplayConfig } from "../display-config.ts";
import { links } from "../links.ts";

interface PanelProps {
  title: ReactNode;
  note?: ReactNode;
  actions?: ReactNode;
  className?: string;
  children: ReactNode;
}

export function Panel({ title, note, actions, className = "", children }: PanelProps) {
  const headingId = useId();
  return (
    <section className={`panel ${className}`} aria-labelledby={headingId}>
      <header>
        <div>
          <h2 id={headingId}>{title}</h2>
          {note && <p className="note">{note}</p>}
        </div>
        {actions && <div className="actions">{actions}</div>}
      </header>
      {children}
    </section>
  );
}

/** Renders `[term, value]` rows, skipping null rows. */
export function DescriptionList({
  rows,
  className = "description-list",
}: {
  rows: ([string, ReactNode] | null)[];
  className?: string;
}) {
  return (
    <dl className={className}>
      {rows.map(
        (row) =>
          row && (
            <div key={row[0]}>
              <dt>{row[0]}</dt>
              <dd>{row[1]}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** The heading and tabs that a competition's lists share. */
export function CompetitionHeading({ competition, view }: { competition: string; view?: string }) {
  const { title, description } = getDisplayConfig(competition);
  const currentPath = useLocation()[0].split("/").slice(0, 3).join("/");
  const tabs = {
    Ladder: links.competition,
    Live: links.live,
    History: links.history,
    Entries: links.entries,
    Rules: links.rules,
  };
  return (
    <header className="heading">
      <title>{[view, title, "Tiltyard"].filter(Boolean).join(" · ")}</title>
      <h1>{title}</h1>
      <p>{description}</p>
      <nav className="tabs" aria-label={title}>
        {Object.entries(tabs).map(([name, getHref]) => (
          <Link
            key={name}
            href={getHref(competition)}
            aria-current={getHref(competition) === currentPath ? "page" : undefined}
          >
            {name}
          </Link>
        ))}
      </nav>
    </header>
  );
}

interface DetailHeadingProps {
  competition: string;
  list: "history" | "entries";
  title: string;
  children?: ReactNode;
}

/** The heading of an event or entry page, with breadcrumbs to its `list`. */
export function DetailHeading({ competition, list, title, children }: DetailHeadingProps) {
  const section = getDisplayConfig(competition).title;
  return (
    <header className="heading">
      <title>{`${title} · ${section} · Tiltyard`}</title>
      <nav className="breadcrumbs" aria-label="Breadcrumbs">
        <Link href={links.competition(competition)}>{section}</Link> /{" "}
        <Link href={links[list](competition)}>{list === "history" ? "History" : "Entries"}</Link>
      </nav>
      <h1>
        <bdi>{title}</bdi>
      </h1>
      {children && <p>{children}</p>}
    </header>
  );
}

/** Page 1 is the newest. */
export function Pagination({
  page,
  pageCount,
  getHref,
}: {
  page: number;
  pageCount: number;
  getHref(page: number): string;
}) {
  if (pageCount <= 1) return null;
  const renderPageLink = (name: string, targetPage: number) =>
    targetPage !== page && targetPage >= 1 && targetPage <= pageCount ? (
      <Link href={getHref(targetPage)}>{name}</Link>
    ) : (
      <span>{name}</span>
    );
  return (
    <nav className="pagination" aria-label="Pages">
      {renderPageLink("Newest", 1)}
      {renderPageLink("Newer", page - 1)}
      <b>
        {page} of {pageCount}
      </b>
      {renderPageLink("Older", page + 1)}
      {renderPageLink("Oldest", pageCount)}
    </nav>
  );
}
