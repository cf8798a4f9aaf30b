// Block numbers, registrations and seeds are valid on one chain only, which its genesis hash identifies.
import { InputError } from "../../base/faults.ts";
import { type Chain, ChainOutage } from "../../chain/chain.ts";
import { hasSubmissionLeft } from "../../ladder/entry.ts";
import type { Terms } from "../../ladder/terms.ts";
import { CompetitionState, type RewardConfig } from "./competition-state.ts";
import type { Database } from "./database.ts";

/** Fatal: on another chain, commitments would be skipped and the champions' registrations would be strangers'. */
export class ChainMismatchError extends InputError {
  override name = "ChainMismatchError";

  constructor(difference: string) {
    super(
      `this arena belongs to another chain (${difference}); correct \`network\`, or create a new arena for this chain`,
    );
  }
}

/** Throws if a competition has entries from another chain. Writes nothing. */
export async function assertSameChain(database: Database, rewardConfigs: RewardConfig[], chain: Chain): Promise<void> {
  const genesisHash = await chain.getGenesisHash();
  for (const { competition } of rewardConfigs)
    await assertEntriesOnChain(new CompetitionState(database, competition), chain, genesisHash);
}

/** Stores the chain's genesis hash and any missing registrations. A competition without entries may change chain. */
export async function adoptChain(state: CompetitionState, chain: Chain, terms: Terms): Promise<void> {
  const genesisHash = await chain.getGenesisHash();
  await assertEntriesOnChain(state, chain, genesisHash);
  await backfillRegistrations(state, chain, terms);
  if (state.row.genesisHash === genesisHash) return;
  if (hasEntries(state)) return state.update({ genesisHash });
  const head = await chain.getHead();
  state.update({ genesisHash, rulesBlock: head.number, intakeBlock: -1 });
}

function hasEntries(state: CompetitionState): boolean {
  return state.entries.listLatest(1).length > 0;
}

async function assertEntriesOnChain(state: CompetitionState, chain: Chain, genesisHash: string): Promise<void> {
  const storedHash = state.row.genesisHash;
  if (storedHash === genesisHash || !hasEntries(state)) return;
  if (storedHash !== null)
    throw new ChainMismatchError(`its genesis hash is ${storedHash}, but this chain's is ${genesisHash}`);
  // Schema version 1 stored no genesis hash, so the first event's seed identifies the chain.
  const seed = state.getLastSeq() > 0 ? state.getEvent(1).seed : null;
  if (!seed) return;
  const blockHash = await chain.getBlockHash(seed.block);
  if (blockHash === undefined)
    throw new ChainOutage(
      `the chain has not finalized block ${seed.block}, which seeded this arena's first event; check \`network\``,
    );
  if (blockHash !== seed.hash)
    throw new ChainMismatchError(`its block ${seed.block} is ${seed.hash}, but this chain's is ${blockHash}`);
}

/** Entries from schema version 1, and those adopted from published records, may have no registration. */
async function backfillRegistrations({ entries }: CompetitionState, chain: Chain, terms: Terms): Promise<void> {
  for (const { id, hotkey, block, eventSeq } of entries.listWithoutRegistration()) {
    const registration = await chain.getCommitmentRegistration({ hotkey, block });
    if (registration === undefined) continue;
    // An entry that was accepted when a swap still granted a submission keeps it, and stays identified by its hotkey:
    // with a registration, its event would fail `verify`'s count.
    const earlierEntries = entries.listByEntrant({ hotkey, registration }).filter((entry) => entry.id < id);
    const isExtraSubmission =
      earlierEntries.some((entry) => entry.hotkey !== hotkey) && !hasSubmissionLeft(terms, earlierEntries);
    if (eventSeq !== null || !isExtraSubmission) entries.update(id, { registration });
  }
}
