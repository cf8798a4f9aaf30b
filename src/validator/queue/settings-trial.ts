import { randomBytes } from "node:crypto";
import { InputError } from "../../base/faults.ts";
import type { OnProgress } from "../../base/progress.ts";
import { getVoidReason, playDuel } from "../../duel/duel.ts";
import { createMemoryJournal } from "../../duel/journal.ts";
import type { Row } from "../../ladder/pool/rows.ts";
import { getPoolSettings, listPoolDocuments, toPublicRulebook } from "../../ladder/pool/settings.ts";
import type { Side } from "../../ladder/units.ts";
import { formatCanonicalJson } from "../../records/json.ts";
import type { CompetitionContext } from "../context.ts";
import { readEventRows } from "../pool/usage.ts";
import type { Entry } from "../state/entries.ts";
import { fetchAndCheckEntry, findCurrentArtifact, storeArtifact } from "./admission.ts";

/** The king fails the trial if its fraction of failed units exceeds this multiple of the fraction when it was crowned. */
const MAX_FAILURE_RATIO = 2;

/**
 * If the settings or `sandbox.runtime` have changed, admits the king again where necessary and plays it alone for
 * one unpublished round. Throws an `InputError`, and stores nothing, if it fails.
 */
export async function tryKingUnderSettings(context: CompetitionContext, publishedSettings: unknown): Promise<void> {
  const { state, rulebook, clock, signal, log } = context;
  const king = state.getKing();
  const change = findChange(context, publishedSettings);
  if (!king || !change) return;
  log.info({ entry: king.id }, "the settings changed; trying the king under them");
  const createError = (reason: string) =>
    new InputError(
      `the king, ${king.repo}, fails under the new [${rulebook.competition}] settings (${reason}); they were not published. Restore the previous settings, or vacate it with \`tiltyard validator reject ${king.id} --competition ${rulebook.competition}\``,
    );
  const onProgress: OnProgress = (progress) =>
    context.onProgress({ ...progress, stage: `${rulebook.competition} ${king.repo}: trial, ${progress.stage}` });
  const playTrial = async (artifact: string) => {
    const failure = await findPlayFailure({ ...context, onProgress }, king, artifact, change);
    if (failure !== undefined) throw createError(failure);
  };

  const artifact = await findCurrentArtifact(context, king);
  if (artifact) return playTrial(artifact);
  for (;;) {
    const result = await fetchAndCheckEntry(context, king, {
      onFetchProgress: onProgress,
      onCheckProgress: onProgress,
    });
    switch (result.kind) {
      case "wait":
        await clock.sleep(result.waitMs, signal);
        continue;
      // `checkKing` vacates it under any settings.
      case "missing":
        return;
      case "fault":
        throw result.error;
      case "refused":
        throw createError(result.reason);
      case "duplicate":
        throw createError(`duplicate of entry ${result.original.id}`);
      case "admitted":
        await playTrial(result.artifact);
        return storeArtifact(context, king, result);
    }
  }
}

type Change = "pool" | "other";

function findChange({ config, state, rulebook }: CompetitionContext, publishedSettings: unknown): Change | undefined {
  const { runtime } = state.row;
  if (runtime !== null && runtime !== (config.sandbox.runtime ?? "")) return "other";
  const { settings } = toPublicRulebook(rulebook);
  if (formatCanonicalJson(publishedSettings) === formatCanonicalJson(settings)) return undefined;
  const formatWithoutPool = (value: unknown) =>
    formatCanonicalJson({ ...(value as object), pool: null, pool_id: null });
  if (!getPoolSettings(settings) || formatWithoutPool(publishedSettings) !== formatWithoutPool(settings))
    return "other";
  // 0.1.0 published plain digests, so salting the same documents changes their ids and nothing else.
  const formatDigests = (value: unknown) =>
    listPoolDocuments(value)
      .map(({ sha256 }) => sha256)
      .sort()
      .join();
  return formatDigests(publishedSettings) === formatDigests(rulebook.settings) ? undefined : "pool";
}

async function findPlayFailure(context: CompetitionContext, king: Entry, artifact: string, change: Change) {
  const result = await playDuel({
    ...context,
    journal: createMemoryJournal(),
    artifacts: { king: artifact },
    seed: { duelId: randomBytes(32).toString("hex"), entropy: null },
  });
  if (result.forfeits.king !== null) return result.forfeits.king;
  if (result.status === "void") return getVoidReason(result);
  // A king must not be able to block the rotation of a pool by failing single documents.
  if (change === "pool") return undefined;
  // A lower timeout or budget can fail single units without a forfeit.
  const crowning = context.state.getEvent(king.eventSeq!);
  const previousErrors = listUnitErrors(
    await readEventRows(context.config.dir, crowning),
    crowning.challenger ? "challenger" : "king",
  );
  const errors = listUnitErrors(result.units, "king");
  if (errors.length * crowning.units.length <= MAX_FAILURE_RATIO * previousErrors.length * result.units.length) return;
  return `${errors.length} of ${result.units.length} units failed, against ${previousErrors.length} of ${crowning.units.length} when it was crowned; first error: ${errors[0]}`;
}

function listUnitErrors(units: Row[], side: Side): unknown[] {
  return units.flatMap((unit) => unit[`${side}_error`] ?? []);
}
