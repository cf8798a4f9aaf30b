import { getArenaPaths } from "../../arena/config.ts";
import { HarnessFault } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { computeSha256 } from "../../base/hash.ts";
import type { OnProgress } from "../../base/progress.ts";
import { sumBy } from "../../base/sum.ts";
import { admitDirectory } from "../../duel/admit.ts";
import { toRefusal } from "../../duel/jobs.ts";
import type { NotFound } from "../../hub/hub.ts";
import { type Admitted, isRefusal, type Refusal, type Report } from "../../ladder/competition.ts";
import type { EntryEvent } from "../../ladder/lifecycle.ts";
import { SIDES } from "../../ladder/units.ts";
import type { CompetitionContext } from "../context.ts";
import type { Entry, EntryChange } from "../state/entries.ts";
import { canHold, holdEntry } from "./hold.ts";
import { formatNotFoundMessage, queryHubWithGracePeriod, type Unavailable } from "./hub-availability.ts";

export type AdmissionResult =
  | ({ kind: "admitted" } & Admitted)
  | { kind: "refused"; reason: string; report?: Report | undefined }
  | { kind: "duplicate"; original: Entry }
  /** A harness fault that occurred after the files were downloaded. */
  | { kind: "fault"; error: unknown }
  | Unavailable;

export type ArtifactResult =
  | { kind: "ready"; artifact: string }
  | { kind: "refused"; reason: string; isMissing?: true }
  | Extract<AdmissionResult, { kind: "wait" }>;

export interface AdmissionProgress {
  onFetchProgress: OnProgress;
  onCheckProgress: OnProgress;
}

/** The entry's artifact, if it was built under the current settings and all its blobs match their digests. */
export async function findCurrentArtifact(context: CompetitionContext, entry: Entry): Promise<string | undefined> {
  const { artifact } = entry;
  const isCurrent = artifact !== null && hasCurrentBasis(context, entry) && (await context.blobs.verifyTree(artifact));
  return isCurrent ? artifact : undefined;
}

export function hasCurrentBasis(context: CompetitionContext, { basis }: Entry): boolean {
  return basis === computeBasisDigest(context);
}

/** Changes no entry's status, so it may run for several entries concurrently. */
export function fetchAndCheckEntry(
  context: CompetitionContext,
  entry: Entry,
  progress: AdmissionProgress,
): Promise<AdmissionResult> {
  return queryHubWithGracePeriod(context, entry, () =>
    runAdmissionChecks(context, entry, progress).catch((error) => toRefusedResult(toRefusal(error))),
  );
}

/** Runs the checks in order of increasing cost. */
async function runAdmissionChecks(
  context: CompetitionContext,
  entry: Entry,
  { onFetchProgress, onCheckProgress }: AdmissionProgress,
): Promise<AdmissionResult | NotFound> {
  const { hub, competition, rulebook, state, blobs, config, signal } = context;
  const { repo, revision, digest, hotkey } = entry;
  const files = await hub.listPublicFiles(entry, signal);
  if (files === "not-found") return files;
  const refusal = competition.screen(files, rulebook.settings, digest);
  if (refusal) return toRefusedResult(refusal);
  const original = state.entries.findOriginalByDigest(entry);
  if (original) return { kind: "duplicate", original };
  const uploaderHotkey = await hub.getUploaderHotkey(entry, signal);
  if (uploaderHotkey !== undefined && uploaderHotkey !== hotkey)
    return { kind: "refused", reason: `this revision was uploaded for hotkey ${uploaderHotkey}` };

  await using directory = await createTemporaryDirectory(getArenaPaths(config.dir).scratch);
  const download = await hub.download({
    repo,
    revision,
    files,
    directory: directory.path,
    signal,
    onProgress: onFetchProgress,
  });
  if (download === "not-found") return download;
  onCheckProgress({ stage: "checking" });
  try {
    const control = { signal, onProgress: onCheckProgress };
    const admission = await admitDirectory(
      context,
      blobs,
      { directory: directory.path, committedDigest: digest },
      control,
    );
    return isRefusal(admission) ? toRefusedResult(admission) : { ...admission, kind: "admitted" };
  } catch (error) {
    return { kind: "fault", error };
  }
}

/** Stores `result`, or throws its fault. Call it in queue order: of two equal entries, the first is the original. */
export async function storeAdmissionResult(
  context: CompetitionContext,
  entry: Entry,
  result: AdmissionResult,
): Promise<void> {
  const { state, clock, log } = context;
  const { entries } = state;
  const closeOwnDuel = () => {
    if (state.getOpenDuel()?.entrant === entry.id) state.closeDuel();
  };
  const rejectEntry = (event: EntryEvent, change: EntryChange, report?: Report) => {
    closeOwnDuel();
    const status = entries.applyEvent(entry.id, event, { ...change, faultCount: 0 }, report);
    log.info({ entry: entry.id, status, reason: change.reason }, "not admitted");
  };
  const rejectDuplicate = (original: Entry) =>
    rejectEntry(
      {
        type: "duplicate-detected",
        isSameRevision: original.key === entry.key,
        isOriginalDeferredForHotkey:
          ["set-aside", "held"].includes(original.status) && original.hotkey === entry.hotkey,
        wasOvertakenDuringFault: entry.basis !== null && original.id > entry.id,
      },
      { reason: `duplicate of entry ${original.id}, ${original.repo}`, duplicateOf: original.id },
    );

  // `fault` and `admitted` repeat the duplicate check, since entries checked concurrently cannot detect each other.
  switch (result.kind) {
    case "missing":
      return rejectEntry({ type: "not-found" }, { reason: formatNotFoundMessage(entry) });
    case "wait": {
      closeOwnDuel();
      const notBeforeMs = clock.getMonotonicMs() + result.waitMs;
      return entries.update(entry.id, { reason: result.reason, notBeforeMs, faultCount: 0 });
    }
    case "refused":
      // It passed under these settings, and is checked again only because the validator lost its artifact.
      if (entry.fingerprint !== null && hasCurrentBasis(context, entry))
        throw new HarnessFault(`the entry's lost artifact could not be rebuilt: ${result.reason}`);
      return rejectEntry({ type: "admission-refused" }, { reason: result.reason }, result.report);
    case "duplicate":
      return rejectDuplicate(result.original);
    case "fault": {
      const original = entries.findOriginalByDigest(entry);
      if (original) return rejectDuplicate(original);
      // The repository is now public. Setting `basis` reserves its digest, so that a copy is not admitted first.
      if (entry.fingerprint === null) entries.update(entry.id, { basis: computeBasisDigest(context) });
      throw result.error;
    }
    case "admitted": {
      const original =
        entries.findOriginalByDigest(entry) ?? entries.findOriginalByFingerprint(result.fingerprint, entry.id);
      if (original) return rejectDuplicate(original);
      return storeArtifact(context, entry, result, { reason: null, faultCount: 0 });
    }
  }
}

/**
 * Returns a previously admitted entry's artifact, rebuilding it if it is missing, corrupt or outdated. The rebuild may
 * hold an entry that has not played.
 */
export async function ensureArtifact(
  context: CompetitionContext,
  entry: Entry,
  progress: AdmissionProgress,
): Promise<ArtifactResult> {
  const artifact = await findCurrentArtifact(context, entry);
  if (artifact) return { kind: "ready", artifact };
  const result = await fetchAndCheckEntry(context, entry, progress);
  switch (result.kind) {
    case "wait":
    case "refused":
      return result;
    case "missing":
      return { kind: "refused", reason: formatNotFoundMessage(entry), isMissing: true };
    case "duplicate":
      return { kind: "refused", reason: `duplicate of entry ${result.original.id}` };
    case "fault":
      throw result.error;
    case "admitted":
      await storeArtifact(context, entry, result);
      return { kind: "ready", artifact: result.artifact };
  }
}

function toRefusedResult({ refused, report }: Refusal): AdmissionResult {
  return { kind: "refused", reason: refused, report };
}

/**
 * Also holds the entry if its admission requires that. If the artifact differs from the one that played in the open
 * duel, deletes that side's journaled results.
 */
export async function storeArtifact(
  context: CompetitionContext,
  entry: Entry,
  { artifact, fingerprint, report, provisional, hold }: Admitted,
  change: EntryChange = {},
): Promise<void> {
  const { state, blobs } = context;
  const artifactBytes = sumBy(await blobs.list(artifact), (file) => file.size);
  const basis = computeBasisDigest(context);
  const playerIds = [state.row.king, state.getOpenDuel()?.entrant].filter((id) => typeof id === "number");
  // Rebuilding a lost artifact under the same settings must not change the entry's status.
  const isRebuild = entry.fingerprint !== null && entry.basis === basis;
  const side = SIDES[playerIds.indexOf(entry.id)];
  state.database.transaction(() => {
    if (side && artifact !== entry.artifact)
      state.deleteJournalRows((key) => key.startsWith(`${side}/`) || key === `forfeit/${side}`);
    const fields = { artifact, artifactBytes, fingerprint, basis, provisional: provisional ?? null };
    state.entries.update(entry.id, { ...change, ...fields }, report);
    if (hold && !isRebuild && canHold(entry)) holdEntry(context, entry, hold);
  });
}

function computeBasisDigest({ competition, rulebook }: CompetitionContext): string {
  return computeSha256(JSON.stringify(competition.basis?.(rulebook.settings) ?? null));
}
