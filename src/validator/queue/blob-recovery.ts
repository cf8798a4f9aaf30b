// Rebuilds the missing or corrupt blobs that settings and journals name. `ensureArtifact` rebuilds artifacts.

import { getErrorMessage } from "../../base/faults.ts";
import { SHA256_HEX } from "../../base/hash.ts";
import type { BlobStore } from "../../blobs/store.ts";
import { type CompetitionContext, StateOutage } from "../context.ts";
import { PoolRegistry } from "../pool/registry.ts";
import { findRevealedPool } from "../pool/retired.ts";

/** Stores the blobs that the settings name again, from the operator's files, if any is missing or corrupt. */
export async function restorePinnedBlobs(context: CompetitionContext): Promise<void> {
  const { config, rulebook, blobs, chain, state, log } = context;
  if (!(await verifyPinnedBlobs(context, rulebook.settings))) {
    const { plugin, table } = config.competitions.find(({ plugin }) => plugin.rules.name === rulebook.competition)!;
    log.warn("blobs that the settings name are missing or corrupt; reading their source files again");
    await plugin
      .settings(table, { dir: config.dir, blobs, publicChain: chain.kind === "public" })
      .catch((error) => log.error({ reason: getErrorMessage(error) }, "the source files cannot be read"));
    if (!(await verifyPinnedBlobs(context, rulebook.settings)))
      throw new StateOutage(
        `stored data of [${rulebook.competition}] is missing or corrupt, and its source files have changed; restore them, or restart the validator to publish new rules`,
      );
  }
  // Data that only earlier rules name has no source file, so that duel restarts under the current rules.
  const duelSettings = state.getOpenDuel()?.rulebook.settings;
  if (duelSettings === undefined) return;
  // So does a duel on a pool that has since been retired, as after a restore from an earlier backup.
  const isRevealed = await findRevealedPool(new PoolRegistry(config.dir, rulebook.competition), duelSettings);
  if (isRevealed || !(await verifyPinnedBlobs(context, duelSettings))) state.closeDuel();
}

async function verifyPinnedBlobs({ competition, blobs }: CompetitionContext, settings: unknown): Promise<boolean> {
  const pinned = competition.pinned?.(settings);
  for (const digest of pinned?.blobs ?? []) if (!(await blobs.verify(digest))) return false;
  for (const tree of pinned?.trees ?? []) if (!(await blobs.verifyTree(tree))) return false;
  return true;
}

/**
 * Deletes the journaled results whose blobs are missing or corrupt, so that their jobs run again. Not every digest in a
 * result names a blob: the fields checked are traces, clips and those that reference `faultyDigest` in any result.
 */
export async function discardDamagedResults({ state, blobs }: CompetitionContext, faultyDigest: string): Promise<void> {
  const rows = state.listJournalRows();
  const references = rows.flatMap(({ key, value }) =>
    Object.entries(key.startsWith("clip/") ? { video: JSON.parse(value) } : JSON.parse(value)).flatMap(
      ([field, digest]) => (typeof digest === "string" && SHA256_HEX.test(digest) ? { key, field, digest } : []),
    ),
  );
  const [blobFields, treeFields] = [new Set<string>(), new Set<string>()];
  for (const { field, digest } of references) {
    if (digest === faultyDigest || /(trace|video)$/.test(field)) blobFields.add(field);
    else if (await isListedInTree(blobs, digest, faultyDigest)) treeFields.add(field);
  }
  const damagedKeys = new Set<string>();
  for (const { key, field, digest } of references) {
    if (blobFields.has(field) && !(await blobs.verify(digest))) damagedKeys.add(key);
    if (treeFields.has(field) && !(await blobs.verifyTree(digest))) damagedKeys.add(key);
  }
  // A unit may be prepared differently the second time, which invalidates both sides' outcomes.
  state.deleteJournalRows((key) => damagedKeys.has(key) || damagedKeys.has(key.replace(/^\w+/, "ready")));
}

/** False if `tree` is not a readable listing. */
function isListedInTree(blobs: BlobStore, tree: string, digest: string): Promise<boolean> {
  return blobs
    .list(tree)
    .then((files) => files.some((file) => file.sha256 === digest))
    .catch(() => false);
}
