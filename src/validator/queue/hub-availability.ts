import { getTimingConfig } from "../../arena/config.ts";
import { HubOutage, LocalStorageOutage, type NotFound } from "../../hub/hub.ts";
import { assertLocalHubExists } from "../../hub/local.ts";
import type { CompetitionContext, RetryDelay } from "../context.ts";
import type { Entry } from "../state/entries.ts";

const MAX_RECHECK_DELAY_MS = 60_000;
/** A probe of a remote Hub costs a request per LFS file, and the king is checked at every step. */
const OBJECT_PROBE_INTERVAL_MS = 300_000;

/** Each competition's latest successful probe of LFS objects. */
const objectProbes = new WeakMap<CompetitionContext["state"], { entryId: number; atMs: number }>();

/** The Hub does not show the revision: `wait` during the grace period, and `missing` after it. */
export type Unavailable = { kind: "missing" } | ({ kind: "wait" } & RetryDelay);

/**
 * Runs `query` and tracks how long `entry` has not been found. The grace period elapses only while the Hub answers its
 * health probe. An error is rethrown, and resets the grace period.
 */
export async function queryHubWithGracePeriod<Result extends { kind: string }>(
  context: CompetitionContext,
  entry: Entry,
  query: () => Promise<Result | NotFound>,
): Promise<Result | Unavailable> {
  const { state, clock, config } = context;
  const setNotFoundSince = (notFoundSinceMs: number | null) => {
    if (state.entries.get(entry.id).notFoundSinceMs !== notFoundSinceMs)
      state.entries.update(entry.id, { notFoundSinceMs });
  };
  try {
    const result = await query();
    if (result !== "not-found") {
      setNotFoundSince(null);
      return result;
    }
    await probeHub(context);
  } catch (error) {
    if (config.hub.outage === "drop" && error instanceof HubOutage && !(error instanceof LocalStorageOutage))
      return { kind: "missing" };
    // An outage stops every entrant from publishing, whereas a rate limit affects only this validator.
    if (error instanceof HubOutage && error.reason !== "rate-limit") state.entries.resetGracePeriods();
    else setNotFoundSince(null);
    throw error;
  }
  const sinceMs = state.entries.get(entry.id).notFoundSinceMs ?? clock.getMonotonicMs();
  const { graceMs, pollMs } = getTimingConfig(config);
  const elapsedMs = clock.getMonotonicMs() - sinceMs;
  const remainingMs = graceMs - elapsedMs;
  if (remainingMs <= 0) return { kind: "missing" };
  setNotFoundSince(sinceMs);
  // The delay starts at `pollMs`: entrants publish just after committing, and should keep their queue position.
  const waitMs = Math.min(remainingMs, MAX_RECHECK_DELAY_MS, Math.max(pollMs, elapsedMs));
  return { kind: "wait", waitMs, reason: `waiting for the Hub to show ${entry.repo}` };
}

/** Throws a `HubOutage` unless the Hub's `not-found` can be trusted. */
export async function probeHub({ hub, config, signal }: CompetitionContext): Promise<void> {
  // A commitment follows an upload, so a hub without uploads was moved, even if nothing recorded that it existed.
  if (hub.kind === "local") assertLocalHubExists(config.dir);
  await hub.probe(signal);
}

/** Checks the revision's listing and its LFS objects, since a deleted object stays listed. */
export function checkAvailability(
  context: CompetitionContext,
  entry: Entry,
): Promise<{ kind: "available" } | Unavailable> {
  const { hub, state, clock, signal } = context;
  return queryHubWithGracePeriod(context, entry, async () => {
    const files = await hub.listPublicFiles(entry, signal);
    if (files === "not-found") return files;
    const lastProbe = objectProbes.get(state);
    const isProbeRecent =
      lastProbe?.entryId === entry.id && clock.getMonotonicMs() - lastProbe.atMs < OBJECT_PROBE_INTERVAL_MS;
    // During a grace period, only a new probe shows that the entry is available again.
    if (hub.kind === "local" || !isProbeRecent || state.entries.get(entry.id).notFoundSinceMs !== null) {
      if ((await hub.probeObjects({ ...entry, files }, signal)) === "not-found") return "not-found";
      objectProbes.set(state, { entryId: entry.id, atMs: clock.getMonotonicMs() });
    }
    return { kind: "available" as const };
  });
}

export function formatNotFoundMessage({ repo, revision }: Entry): string {
  return `the Hub does not show ${repo} at ${revision}`;
}
