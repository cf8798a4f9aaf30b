import { HostStall, isStallError, STALL_MESSAGE } from "../../base/clock/run-clock.ts";
import { blameOf, HarnessFault } from "../../base/faults.ts";
import { findFaultyDigest } from "../../blobs/integrity.ts";
import { type DuelResult, getVoidReason, playDuel } from "../../duel/duel.ts";
import { computeDuelIds, createDuelEvent, type DuelSpec } from "../../duel/event.ts";
import { recordForfeit, UnitRunner } from "../../duel/runner.ts";
import { sealEvent } from "../../duel/seal.ts";
import type { ChallengeOutcome } from "../../ladder/lifecycle.ts";
import { getPoolKey } from "../../ladder/pool/settings.ts";
import { formatTimestamp, type LadderEvent } from "../../records/schemas.ts";
import { WorkOutage } from "../../work/work.ts";
import type { CompetitionContext, RetryDelay } from "../context.ts";
import type { ProgressReporter } from "../publishing/progress-report.ts";
import type { OpenDuel } from "../state/competition-state.ts";
import { CorruptDatabaseError } from "../state/database.ts";
import type { Entry } from "../state/entries.ts";
import { checkAvailability, formatNotFoundMessage } from "./hub-availability.ts";
import { ensureKingArtifact } from "./king.ts";

/** Plays an admitted entry against the king, or alone at genesis, and stores the outcome. A restart resumes it. */
export async function runChallenge(
  currentContext: CompetitionContext,
  entry: Entry & { artifact: string },
  reporter: ProgressReporter,
): Promise<RetryDelay | undefined> {
  const { state, clock } = currentContext;
  const duel = state.getOpenDuel() ?? (await seedDuel(currentContext, entry));
  const context = { ...currentContext, rulebook: duel.rulebook };
  const king = state.getKing() ?? null;
  const spec: DuelSpec = { ...duel, entry, king };
  const ids = computeDuelIds(spec);
  reporter.setEventId(ids.eventId);

  let kingArtifact = king?.artifact ?? "";
  if (king && state.openJournal().get("forfeit/king") === undefined) {
    const artifactResult = await ensureKingArtifact(context, king, reporter.admissionProgress);
    if (artifactResult.kind === "wait") return artifactResult;
    if (artifactResult.kind === "ready") kingArtifact = artifactResult.artifact;
    else recordForfeit(state.openJournal(), "king", artifactResult.reason);
  }
  // Opened after the rebuild, which may delete results and their work time.
  const journal = state.openJournal();
  const runnerOptions = { ...context, journal, onProgress: reporter.onDuelProgress };
  const hasKingForfeited = () => new UnitRunner(runnerOptions).getForfeitReason("king") !== null;
  const artifacts = king ? { king: kingArtifact, challenger: entry.artifact } : { king: entry.artifact };
  const isPoolPrivate = getPoolKey(duel.rulebook.settings) !== undefined;
  if (isPoolPrivate) reporter.withholdProgress();
  const playOrResumeDuel = () =>
    playDuel({ ...runnerOptions, artifacts, seed: { duelId: ids.duelId, entropy: duel.seed } }).catch((error) => {
      throw isPoolPrivate && !context.signal.aborted ? redactHarnessFault(error) : error;
    });

  let result = await playOrResumeDuel();
  if (king && result.status !== "void" && !hasKingForfeited()) {
    const availability = await checkAvailability(context, king);
    if (availability.kind === "wait") return availability;
    if (availability.kind === "missing") {
      recordForfeit(journal, "king", formatNotFoundMessage(king));
      result = await playOrResumeDuel();
    }
  }

  const unpublishedOutcome = getUnpublishedOutcome(result);
  if (unpublishedOutcome) return storeOutcome(context, entry, unpublishedOutcome);
  const units = await new UnitRunner(runnerOptions).illustrate(result.units);
  const benchmark = await context.competition.benchmark(duel.rulebook.settings);
  const finishedAt = formatTimestamp(new Date(clock.nowMs()));
  const event = sealEvent(
    context.competition.rules,
    createDuelEvent(spec, { ...result, units }, benchmark, finishedAt),
  );
  // Once the outcome is stored the journal is deleted, and a corrupt trace or clip can no longer be rebuilt.
  await context.store.publishEvidence(event, (digest) => context.blobs.path(digest));
  return storeOutcome(
    context,
    entry,
    { outcome: !king || event.dethroned ? "won" : "lost", reason: result.forfeits.challenger },
    event,
  );
}

/** A harness fault's message is published, and may quote a path or size that the entry chose after it read the pool. */
function redactHarnessFault(cause: unknown): unknown {
  const hasFixedMessage =
    cause instanceof WorkOutage || cause instanceof CorruptDatabaseError || findFaultyDigest(cause);
  if (hasFixedMessage || blameOf(cause) === "bug") return cause;
  if (isStallError(cause)) return new HostStall(STALL_MESSAGE, { cause });
  return new HarnessFault("a harness fault while the private pool was scored; see the validator's log", { cause });
}

/**
 * The seed is the hash of the first block after both the commitment and the publication of the rules. It is
 * unpredictable when either is made, and the validator cannot choose the block.
 */
async function seedDuel(
  { state, chain, clock, rulebook, signal, log }: CompetitionContext,
  entry: Entry,
): Promise<OpenDuel> {
  const { counter, rulesBlock } = state.row;
  const precedingBlock = Math.max(entry.block, rulesBlock);
  await chain.waitForHeadAfter(precedingBlock, signal);
  const hash = await chain.getBlockHash(precedingBlock + 1);
  if (!hash) throw new HarnessFault(`the chain returned no hash for finalized block ${precedingBlock + 1}`);
  const startedAt = formatTimestamp(new Date(clock.nowMs()));
  const duel = {
    entrant: entry.id,
    block: counter + 1,
    seed: { block: precedingBlock + 1, hash },
    rulebook,
    rulesBlock,
    startedAt,
  };
  state.update({ counter: duel.block, duel: JSON.stringify(duel) });
  log.info({ entry: entry.id, seed: duel.seed }, "duel seeded");
  return duel;
}

interface ChallengeResult {
  outcome: ChallengeOutcome;
  reason: string | null;
}

function getUnpublishedOutcome(result: DuelResult): ChallengeResult | undefined {
  if (result.kind === "genesis" && result.forfeits.king !== null)
    return { outcome: "genesis-forfeit", reason: result.forfeits.king };
  return result.status === "void" ? { outcome: "void", reason: getVoidReason(result) } : undefined;
}

/** Stores the event, the entry's status and the new king in one transaction. */
function storeOutcome(
  { state, log }: CompetitionContext,
  entry: Entry,
  { outcome, reason }: ChallengeResult,
  event?: LadderEvent,
): undefined {
  const status = state.database.transaction(() => {
    const isCrowned = outcome === "won";
    const eventFields = event && {
      eventSeq: state.addEvent(event),
      eventId: event.event_id,
      crownedAt: isCrowned ? event.finished_at : null,
    };
    const newStatus = state.entries.applyEvent(
      entry.id,
      { type: "challenge-finished", outcome },
      { reason, ...eventFields },
    );
    if (isCrowned) state.update({ king: entry.id });
    state.closeDuel();
    return newStatus;
  });
  log.info({ entry: entry.id, status, reason, event: event?.event_id, verdict: event?.verdict }, "challenge decided");
}
