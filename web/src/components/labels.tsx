// Inline labels for an entry, an entrant, a status or a timestamp.
import { type ReactNode, useEffect, useState } from "react";
import { Link } from "wouter";
import type { EntryStatus } from "../../../src/ladder/entry.ts";
import type { Ref } from "../../../src/ladder/ids.ts";
import { formatDateTime, formatDuration, getElapsedSeconds, truncateAddress } from "../format.ts";
import { links } from "../links.ts";
import { Identicon } from "./icons.tsx";

export function EntryName({ entry, href }: { entry: Ref; href?: string | undefined }) {
  const name = <bdi title={`${entry.repo}@${entry.revision}`}>{entry.repo}</bdi>;
  return (
    <span className="entry-name">
      <Identicon entryKey={entry.key} />
      {href ? <Link href={href}>{name}</Link> : name}
    </span>
  );
}

export function HotkeyLink({ address }: { address: string }) {
  return (
    <Link className="mono nowrap" href={links.entrant(address)} title={address}>
      {truncateAddress(address)}
    </Link>
  );
}

export type Tone = "king" | "challenger" | "ok" | "error" | "warning" | "neutral";

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export const STATUS_DISPLAY: Record<EntryStatus, { tone: Tone; description: string }> = {
  queued: { tone: "challenger", description: "It is waiting for its turn, or playing now." },
  crowned: { tone: "king", description: "It took the crown." },
  duelled: { tone: "neutral", description: "It met the king, who kept the crown." },
  void: { tone: "warning", description: "Too many units were void, so its duel has no record." },
  missing: { tone: "error", description: "The Hub did not show this revision." },
  refused: { tone: "error", description: "It was not admitted." },
  duplicate: { tone: "error", description: "It is the same as an earlier entry." },
  vacated: { tone: "warning", description: "It was king until the Hub stopped showing it." },
  "set-aside": { tone: "warning", description: "The validator kept failing on it. The submission is not spent." },
  held: {
    tone: "warning",
    description:
      "It waits for the operator to approve or reject it, and does not block the queue. The submission is not spent.",
  },
};

export function StatusBadge({ status }: { status: EntryStatus }) {
  return <Badge tone={STATUS_DISPLAY[status].tone}>{status}</Badge>;
}

export function useNow(intervalMs: number): number {
  const [nowMs, setNowMs] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNowMs(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return nowMs;
}

export function RelativeTime({ time }: { time: string }) {
  const seconds = getElapsedSeconds(time, useNow(20_000));
  return (
    <time className="nowrap" dateTime={time} title={formatDateTime(time)}>
      {seconds < 60 ? "just now" : `${formatDuration(seconds).split(" ", 2).join(" ")} ago`}
    </time>
  );
}
