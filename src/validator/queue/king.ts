import { blameOf, getErrorMessage } from "../../base/faults.ts";
import { findFaultyDigest } from "../../blobs/integrity.ts";
import { createVacateEvent } from "../../duel/event.ts";
import { HubOutage } from "../../hub/hub.ts";
import { formatTimestamp } from "../../records/schemas.ts";
import { type CompetitionContext, type RetryDelay, StateOutage } from "../context.ts";
import { publishState } from "../publishing/publish.ts";
import { CorruptDatabaseError } from "../state/database.ts";
import type { Entry } from "../state/entries.ts";
import { type AdmissionProgress, type ArtifactResult, ensureArtifact } from "./admission.ts";
import { checkAvailability, formatNotFoundMessage } from "./hub-availability.ts";

/** Vacates the king if its revision is missing from the Hub. Returns a delay during the grace period. */
export async function checkKing(context: CompetitionContext): Promise<RetryDelay | undefined> {
  const king = context.state.getKing();
  if (!king) return undefined;
  const availability = await checkAvailability(context, king);
  if (availability.kind === "available") return undefined;
  if (availability.kind === "wait") return availability;
  await vacateKing(context, king, formatNotFoundMessage(king));
  return undefined;
}

/**
 * `refused` means only that the king is missing from the Hub. Any other failure to rebuild its artifact pauses the
 * queue: the king was admitted once, and neither it nor the challenger caused the rebuild.
 */
export async function ensureKingArtifact(
  context: CompetitionContext,
  king: Entry,
  progress: AdmissionProgress,
): Promise<ArtifactResult> {
  const formatMessage = (reason: string) =>
    `the artifact of the king, ${king.repo}, could not be rebuilt (${reason}); it keeps the crown, and the rebuild is retried until the operator runs \`tiltyard validator reject ${king.id}\``;
  const result = await ensureArtifact(context, king, progress).catch((cause) => {
    const isHandled = cause instanceof HubOutage || cause instanceof CorruptDatabaseError || findFaultyDigest(cause);
    if (isHandled || context.signal.aborted) throw cause;
    const reason = blameOf(cause) === "bug" ? "see the validator's log" : getErrorMessage(cause);
    throw new StateOutage(formatMessage(reason), { cause });
  });
  if (result.kind === "refused" && !result.isMissing) throw new StateOutage(formatMessage(result.reason));
  return result;
}

/** Also closes the open duel. Its challenger stays queued. */
export async function vacateKing(context: CompetitionContext, king: Entry, reason: string): Promise<void> {
  const { state, rulebook, clock, log } = context;
  const counter = state.row.counter + 1;
  state.database.transaction(() => {
    state.closeDuel();
    state.addEvent(createVacateEvent(rulebook, counter, king, reason, formatTimestamp(new Date(clock.nowMs()))));
    state.entries.applyEvent(king.id, { type: "vacated" }, { reason });
    state.update({ counter, king: null });
  });
  log.warn({ entry: king.id, reason }, "king vacated");
  await publishState(context, { requireChampions: true });
}
