// Reconciles a restored local chain and hub with records that are newer than they are.
import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError } from "../../base/faults.ts";
import { openLocalChain } from "../../chain/local.ts";
import { openLocalState } from "../../chain/local-state.ts";
import { openLocalHub } from "../../hub/local.ts";
import { formatCommitment } from "../../ladder/commitment.ts";
import { type Adoption, isUndecided } from "./adopt.ts";
import { CHAIN_DATABASE, HUB_DIRECTORY, snapshotDatabase } from "./files.ts";

/** Replaces the staged chain by the one in `directory` if that is at least as long. Throws if they have diverged. */
export async function stageLongerChain(stagingDirectory: string, directory: string): Promise<void> {
  const [stagedPath, existingPath] = [join(stagingDirectory, CHAIN_DATABASE), join(directory, CHAIN_DATABASE)];
  if (!existsSync(existingPath)) return;
  if (existsSync(stagedPath)) {
    await using staged = openLocalChain({ directory: stagingDirectory });
    await using existing = openLocalChain({ directory });
    const [stagedHead, existingHead] = [await staged.getHead(), await existing.getHead()];
    const commonHeight = Math.min(stagedHead.number, existingHead.number);
    if ((await staged.getBlockHash(commonHeight)) !== (await existing.getBlockHash(commonHeight)))
      throw new InputError(
        `${existingPath} is not the backup's chain (block ${commonHeight} differs); move its directory away and restore again`,
      );
    if (existingHead.number < stagedHead.number) return;
  }
  await mkdir(dirname(stagedPath), { recursive: true });
  await rm(stagedPath, { force: true });
  await snapshotDatabase(existingPath, stagedPath);
}

/**
 * Appends the blocks that the adopted records reference, with their published seed hashes, commitments and hotkeys,
 * so that no block number is reused and the champions stay registered. Returns the number of blocks appended.
 */
export async function extendLocalChain(directory: string, adoptions: Adoption[], rulesBlock: number): Promise<number> {
  await using chain = openLocalChain({ directory });
  const head = await chain.getHead();
  const seeds = adoptions.flatMap(({ events }) => events.flatMap(({ seed }) => seed ?? []));
  for (const { block, hash } of seeds)
    if (block <= head.number && (await chain.getBlockHash(block)) !== hash)
      throw new InputError(
        `block ${block} of the local chain is not the published seed ${hash}; the chain has diverged`,
      );
  const commitments = adoptions
    .flatMap(({ state, entryIds }) =>
      [...entryIds].map((id) => ({ ...state.entries.get(id), competition: state.competition })),
    )
    .filter(({ block }) => block > head.number)
    .sort((a, b) => a.block - b.block);
  const height = [...seeds, ...commitments].reduce((maxBlock, { block }) => Math.max(maxBlock, block), rulesBlock);
  if (height <= head.number) return 0;

  const headTimeMs = (await chain.getBlockTime(head.number)).getTime();
  chain.advance(height - head.number);
  using chainState = openLocalState(directory, undefined, true);
  const { query } = chainState;
  chainState.write(() => {
    // The true times are not published. This lower bound makes no accepted entry late.
    query("UPDATE blocks SET timeMs = ? WHERE number > ?", headTimeMs, head.number);
    for (const { block, hash } of seeds) query("UPDATE blocks SET hash = ? WHERE number = ?", hash, block);
    for (const commitment of commitments) {
      const { hotkey, block } = commitment;
      // A local registration is `<UID>@<count>`. Any other hotkey with that UID has since been swapped or replaced.
      const uid = commitment.registration ? Number.parseInt(commitment.registration, 10) : null;
      query("UPDATE hotkeys SET uid = NULL WHERE uid = ? AND hotkey != ?", uid, hotkey);
      query(
        "INSERT OR IGNORE INTO hotkeys (hotkey, uid, lastUpdateBlock) VALUES (?, coalesce(?, (SELECT max(uid) + 1 FROM hotkeys)), ?)",
        hotkey,
        uid,
        block,
      );
      query(
        "INSERT INTO commitments (hotkey, block, text) VALUES (?, ?, ?)",
        hotkey,
        block,
        formatCommitment(commitment),
      );
    }
  });
  return height - head.number;
}

/**
 * Finds the adopted kings and pending entries that no local hub in `directories` contains. Throws unless
 * `acceptLostEntries` is set; then refunds the pending ones and returns a warning for each.
 */
export async function resolveLostEntries(directories: string[], adoptions: Adoption[], acceptLostEntries: boolean) {
  const hubs = directories
    .filter((directory) => existsSync(join(directory, HUB_DIRECTORY)))
    .map((directory) => openLocalHub({ directory }));
  const warnings: string[] = [];
  for (const { state, entryIds } of adoptions) {
    for (const entry of [...entryIds].map((id) => state.entries.get(id))) {
      const isKing = entry.id === state.row.king;
      if (!isKing && !isUndecided(entry)) continue;
      const listings = await Promise.all(
        hubs.map((hub) => (isKing ? hub.listPublicFiles(entry) : hub.listFilesAsOwner(entry))),
      );
      if (listings.some((listing) => listing !== "not-found")) continue;
      const outcome = isKing ? "the king will be vacated" : "it is refused, and its submission is refunded";
      warnings.push(`${state.competition} entry ${entry.id} (${entry.repo}) is not on the local hub: ${outcome}`);
      const reason = "its files were lost when the arena was restored; submit it again";
      if (!isKing) state.entries.overwrite(entry.id, { status: "refused", spent: 0, reason });
    }
  }
  if (warnings.length > 0 && !acceptLostEntries)
    throw new InputError(
      `the local hub is older than the records. Copy a newer ${HUB_DIRECTORY} into ${directories.at(-1)}, or pass --accept-lost-entries to accept that:\n${warnings.join("\n")}`,
    );
  return warnings;
}
