import { EntrantFault, getErrorMessage, HarnessFault, InputError } from "../base/faults.ts";
import type { OnProgress } from "../base/progress.ts";
import type { Signer, Wallet } from "../chain/chain.ts";
import type { Hub } from "../hub/hub.ts";
import { checkRepo } from "../hub/validation.ts";
import { type Commitment, checkCommittable, formatCommitment } from "../ladder/commitment.ts";
import type { Competition } from "../ladder/competition.ts";
import { copyAndCheckEntry } from "./checked-entry.ts";
import { type ArenaView, checkMayCommit, fetchHotkeyHistory, findExistingCommitment } from "./hotkey-history.ts";
import { assignOwner, UNASSIGNED_OWNER } from "./revision-owner.ts";

/** One competition of one arena. */
export interface Destination extends ArenaView {
  hub: Hub;
  competition: Competition;
}

interface ProgressOptions {
  signal?: AbortSignal | undefined;
  onProgress?: OnProgress | undefined;
}

interface CommitOptions extends ProgressOptions {
  wallet: Wallet;
  /** Leaves the repository private. The entry becomes `missing` unless it is published within the grace period. */
  keepPrivate?: boolean | undefined;
  /** Called before committing on a public chain. If it is undefined or returns false, nothing is committed. */
  confirm?: ((question: string) => Promise<boolean>) | undefined;
}

export interface Submission extends Commitment {
  hotkey: string;
  /** The on-chain commitment text. */
  commitment: string;
  block: number;
  published: boolean;
  /** True if the commitment was already on chain, so no transaction was sent. */
  resumed: boolean;
}

/** Checks, uploads privately, commits and publishes. Idempotent: a repeated call resumes at the unfinished step. */
export async function submitEntry(
  request: Destination & CommitOptions & { dir: string; repo: string },
): Promise<Submission & { excludedPaths: string[] }> {
  const { chain, hub, repo, signal, onProgress } = request;
  await using entry = await checkSubmission(request);
  const { directory, paths, digest, excludedPaths } = entry;
  const signer = await chain.loadSigner(request.wallet);
  const history = await fetchHotkeyHistory(request, signer.address);
  const existingCommitment = findExistingCommitment(request, history, { repo, digest });
  if (existingCommitment) {
    const { status, reason } = existingCommitment.entry ?? {};
    if (status === "refused" || status === "duplicate" || status === "missing")
      throw new EntrantFault(
        `this entry was committed in block ${existingCommitment.block}, and is ${status}: ${reason}`,
      );
    return {
      ...(await commitAndPublish(request, signer, existingCommitment, existingCommitment.block)),
      excludedPaths,
    };
  }

  await checkMayCommit(request, history, digest);
  const isResubmission = history.entries.some((entry) => entry.repo === repo && entry.digest === digest);
  if (!isResubmission) await requirePrivateRepo(request, repo);
  await confirmSubmission(request, signer, repo);
  const revision = await hub.upload({
    repo,
    directory,
    paths,
    uploaderHotkey: signer.address,
    signal,
    onProgress,
  });
  return { ...(await commitAndPublish(request, signer, { repo, revision, digest })), excludedPaths };
}

/** Checks and uploads privately. Without `wallet`, `commitment` is null: `commitEntry` must first assign an owner. */
export async function uploadEntry(
  request: Destination & ProgressOptions & { dir: string; repo: string; wallet?: Wallet | undefined },
): Promise<Commitment & { commitment: string | null; published: boolean; excludedPaths: string[] }> {
  const { chain, hub, rulebook, repo, wallet, signal, onProgress } = request;
  await using entry = await checkSubmission(request);
  const { directory, paths, digest, excludedPaths } = entry;
  const uploaderHotkey = wallet ? (await chain.loadSigner(wallet)).address : UNASSIGNED_OWNER;
  await requirePrivateRepo(request, repo);
  const revision = await hub.upload({ repo, directory, paths, uploaderHotkey, signal, onProgress });
  const revisionRef = { competition: rulebook.competition, repo, revision, digest };
  const published = (await hub.getVisibility(repo)) === "public";
  return { ...revisionRef, commitment: wallet ? formatCommitment(revisionRef) : null, published, excludedPaths };
}

type RevisionRef = Omit<Commitment, "competition">;

/**
 * Commits an uploaded revision, then publishes it. A revision that names no hotkey is first replaced by one that does.
 * `force` skips the checks; a local chain checks only the revision's owner.
 */
export async function commitEntry(
  request: Destination & CommitOptions & RevisionRef & { force?: boolean },
): Promise<Submission> {
  const { chain, hub, rulebook, repo, force, signal, onProgress } = request;
  const revisionRef = { repo, revision: request.revision.toLowerCase(), digest: request.digest.toLowerCase() };
  formatCommitment({ competition: rulebook.competition, ...revisionRef });
  const signer = await chain.loadSigner(request.wallet);
  const history = await fetchHotkeyHistory(request, signer.address);
  const owner = await hub.getUploaderHotkey(revisionRef, signal);
  const hasOwner = owner !== undefined && owner !== UNASSIGNED_OWNER;
  // An earlier call may have committed the replacement revision.
  const requested = hasOwner ? revisionRef : { repo, digest: revisionRef.digest };
  const existingCommitment = findExistingCommitment(request, history, requested);
  if (existingCommitment) return commitAndPublish(request, signer, existingCommitment, existingCommitment.block);
  if (!force && hasOwner && owner !== signer.address)
    throw new EntrantFault(`this revision was uploaded for hotkey ${owner}; upload it again with your --wallet.hotkey`);
  if (!force && chain.kind === "public") {
    await checkMayCommit(request, history, revisionRef.digest);
    await checkRevision(request, revisionRef);
  }
  await confirmSubmission(request, signer, repo);
  if (hasOwner) return commitAndPublish(request, signer, revisionRef);
  const revision = await assignOwner(hub, revisionRef, signer.address, { signal, onProgress });
  if (!revision && owner === UNASSIGNED_OWNER)
    throw new InputError(`${repo} was modified by another tool; upload to a new repository with --wallet.hotkey`);
  return commitAndPublish(request, signer, { ...revisionRef, revision: revision ?? revisionRef.revision });
}

function checkSubmission(request: Destination & ProgressOptions & { dir: string; repo: string }) {
  const { competition, rulebook, dir: directory, repo, signal, onProgress } = request;
  checkCommittable(rulebook.competition, repo);
  checkRepo(repo);
  onProgress?.({ stage: "checking" });
  return copyAndCheckEntry(directory, competition, rulebook.settings, signal);
}

async function requirePrivateRepo({ chain, hub }: Destination, repo: string): Promise<void> {
  if ((await hub.getVisibility(repo)) === "public" && chain.kind === "public")
    throw new InputError(
      `${repo} is public, so others could copy the entry and commit it first; pass a new repository`,
    );
}

async function checkRevision(
  { hub, competition, rulebook, signal }: Destination & ProgressOptions,
  revisionRef: RevisionRef,
) {
  const files = await hub.listFilesAsOwner(revisionRef, signal);
  if (files === "not-found")
    throw new EntrantFault(`revision ${revisionRef.revision} of ${revisionRef.repo} was not found on the Hub`);
  const refusal = competition.screen(files, rulebook.settings, revisionRef.digest);
  if (refusal) throw new EntrantFault(refusal.refused);
}

async function confirmSubmission(
  { chain, rulebook, confirm }: Destination & CommitOptions,
  signer: Signer,
  repo: string,
) {
  if (chain.kind === "local") return;
  const question = `Spend a submission of hotkey ${signer.address} on ${repo}, for ${rulebook.competition}? This cannot be undone.`;
  if (!(await confirm?.(question))) throw new InputError("nothing was committed; confirm at the prompt, or pass --yes");
}

/** Commits, unless `existingBlock` is set, and publishes the repository. */
async function commitAndPublish(
  request: Destination & CommitOptions,
  signer: Signer,
  revisionRef: RevisionRef,
  existingBlock?: number,
) {
  const { chain, hub, rulebook, keepPrivate, signal, onProgress } = request;
  const { repo, revision, digest } = revisionRef;
  const entry = { competition: rulebook.competition, repo, revision, digest };
  const commitment = formatCommitment(entry);
  async function publishRevision(): Promise<boolean> {
    if ((await hub.listPublicFiles(entry)) !== "not-found") return true;
    if (keepPrivate || (await hub.listFilesAsOwner(entry)) === "not-found") return false;
    onProgress?.({ stage: "publishing" });
    await hub.publish(repo);
    return true;
  }

  // Publishes first: a local arena has no grace period, and could mark the entry `missing` right after the commit.
  if (hub.kind === "local") await publishRevision();
  signal?.throwIfAborted();
  onProgress?.({ stage: "committing" });
  const block = existingBlock ?? (await chain.commit(signer, commitment)).block;
  const published = await publishRevision().catch((error) => {
    if (!(error instanceof HarnessFault)) throw error;
    throw new HarnessFault(
      `committed in block ${block}, but ${repo} may still be private: ${getErrorMessage(error)}. ` +
        "Run this command again, or make the repository public yourself, before the arena marks the entry missing",
    );
  });
  return { ...entry, hotkey: signer.address, commitment, block, published, resumed: existingBlock !== undefined };
}
