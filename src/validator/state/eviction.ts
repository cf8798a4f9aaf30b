import type { Config } from "../../arena/config.ts";
import type { CompetitionContext } from "../context.ts";
import { isRetired, PoolRegistry } from "../pool/registry.ts";
import type { Entry } from "./entries.ts";

type RetentionLimits = Pick<Config["validator"], "keep_entries" | "keep_gib">;

/**
 * Deletes unreferenced blobs. Always retains those of kings, queued entries, open duels and pinned settings; then the
 * newest other artifacts, up to `keep_entries` and `keep_gib`. Call it between steps, when no job is writing.
 */
export async function evictArtifacts(contexts: CompetitionContext[], limits: RetentionLimits): Promise<void> {
  const blobs = contexts[0]?.blobs;
  // Nothing below references the clips and traces of an event that is not yet published.
  if (!blobs || contexts.some(({ state, store }) => store.getHead().seq < state.getLastSeq())) return;
  const pendingJobDigests = await contexts[0]!.workers.deleteFinishedJobs?.();
  if (pendingJobDigests === "busy") return;
  const retainedDigests = new Set(pendingJobDigests);
  const retainedTrees: string[] = [];
  const optionalEntries = selectRetainedEntries(
    contexts.map(({ state }) => state.entries.listWithArtifact().filter((entry) => !isRequired(entry, state.row.king))),
    limits,
  );

  for (const [index, { state, competition, rulebook, config }] of contexts.entries()) {
    // `rotate-pool --publish-text` reads them.
    for (const pool of await new PoolRegistry(config.dir, state.competition).listPools())
      if (!isRetired(pool)) for (const { sha256 } of pool.documents) retainedDigests.add(sha256);
    for (const { settings } of [rulebook, state.getOpenDuel()?.rulebook ?? rulebook]) {
      const pinned = competition.pinned?.(settings);
      for (const digest of pinned?.blobs ?? []) retainedDigests.add(digest);
      retainedTrees.push(...(pinned?.trees ?? []));
    }
    for (const { value } of state.listJournalRows())
      for (const digest of value.match(/[0-9a-f]{64}/g) ?? []) retainedDigests.add(digest);

    const { king } = state.row;
    const evictedEntries = state.entries.listWithArtifact().filter((entry) => {
      const isRetained = isRequired(entry, king) || optionalEntries[index]!.has(entry.id);
      if (isRetained) retainedTrees.push(entry.artifact!);
      return !isRetained;
    });
    if (evictedEntries.length === 0) continue;
    state.database.transaction(() => {
      for (const { id } of evictedEntries) state.entries.update(id, { artifact: null, artifactBytes: null });
    });
  }
  retainedTrees.push(...listKingArtifacts(contexts));
  for (const tree of retainedTrees) {
    // A tree without its listing is rebuilt on its next use.
    if (!(await blobs.verify(tree))) continue;
    retainedDigests.add(tree);
    for (const file of await blobs.list(tree)) retainedDigests.add(file.sha256);
  }
  await blobs.deleteAllExcept(retainedDigests);
}

function isRequired(entry: Entry, kingId: number | null): boolean {
  return entry.id === kingId || entry.status === "queued";
}

/**
 * Returns the ids to retain from each competition's `candidates`, which are newest first. The competition that uses the
 * smallest fraction of the limits chooses next, so one gets more than an equal share only if the others leave it.
 */
export function selectRetainedEntries(
  candidates: Pick<Entry, "id" | "artifactBytes">[][],
  limits: RetentionLimits,
): Set<number>[] {
  const maxBytes = limits.keep_gib * 2 ** 30;
  const shares = candidates.map((entries) => ({ pending: entries.toReversed(), ids: new Set<number>(), bytes: 0 }));
  const computeUsage = ({ ids, bytes }: (typeof shares)[number]) =>
    Math.max(ids.size / limits.keep_entries, bytes / Math.max(1, maxBytes));
  for (let entryCount = 0, totalBytes = 0; entryCount < limits.keep_entries;) {
    const [share] = shares.filter(({ pending }) => pending.length).sort((a, b) => computeUsage(a) - computeUsage(b));
    if (!share) break;
    const { id, artifactBytes } = share.pending.pop()!;
    if (totalBytes + artifactBytes! > maxBytes) continue;
    share.ids.add(id);
    share.bytes += artifactBytes!;
    totalBytes += artifactBytes!;
    entryCount++;
  }
  return shares.map(({ ids }) => ids);
}

/** Includes closed competitions, which need their king if they are reopened. */
function listKingArtifacts([context]: CompetitionContext[]): string[] {
  const sql = "SELECT artifact FROM entries JOIN lanes USING (competition) WHERE id = king AND artifact IS NOT NULL";
  return context!.state.database.all<{ artifact: string }>(sql).map((row) => row.artifact);
}
