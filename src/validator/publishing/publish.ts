import { getHubUrl } from "../../arena/config.ts";
import { HarnessFault } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { ChainOutage } from "../../chain/chain.ts";
import type { CompetitionContext } from "../context.ts";
import { adoptChain, assertSameChain } from "../state/chain-identity.ts";
import { getChampions } from "../state/competition-state.ts";

/** Publishes the manifest, and stores `rulesBlock`: duels under these rules are seeded from later blocks. */
export async function publishRules({ state, store, chain, config, rulebook }: CompetitionContext): Promise<void> {
  await adoptChain(state, chain, rulebook).catch((error) => {
    // A validator may start during an outage: intake repeats the check before it reads a commitment.
    if (!(error instanceof ChainOutage)) throw error;
  });
  // Databases store this digest, so adding an input would move every arena's `rulesBlock`.
  const rulesDigest = computeSha256(JSON.stringify([rulebook, config.netuid]));
  if (state.row.rulesDigest !== rulesDigest) state.update({ rulesDigest, rulesBlock: (await chain.getHead()).number });
  // A node's URL may contain an API key, and the manifest is public.
  const network = URL.canParse(config.network) ? new URL(config.network).origin : config.network;
  const { rulesBlock, genesisHash } = state.row;
  await store.publishManifest({
    rules: rulebook,
    rules_block: rulesBlock,
    chain: { network, netuid: config.netuid ?? null, ...(genesisHash && { genesis_hash: genesisHash }) },
    hub: getHubUrl(config),
  });
}

/**
 * Synchronises the store with the database; idempotent and safe to interrupt. Publishing the champions needs the chain,
 * so a `ChainOutage` skips them, unless `requireChampions` is set: they must be current before the next event.
 */
export async function publishState(context: CompetitionContext, { requireChampions = false } = {}): Promise<void> {
  const { state, store, blobs } = context;
  for (let seq = store.getHead().seq + 1; seq <= state.getLastSeq(); seq++) {
    await store.publishEvent(seq, state.getEvent(seq), async (digest) => {
      if (await blobs.verify(digest)) return blobs.path(digest);
      throw new HarnessFault(
        `the files of ${state.competition} event ${seq} are missing; restore the records from a backup`,
      );
    });
  }
  await publishEntries(context);
  await publishChampions(context).catch((error) => {
    if (requireChampions || !(error instanceof ChainOutage)) throw error;
  });
}

/** Publishes the entries and the queue. May run during a duel, to show new commitments. */
export async function publishEntries({ state, store }: CompetitionContext): Promise<void> {
  // A published entry must not reference an unpublished event.
  const changedEntries = state.entries
    .listUnpublished()
    .filter(({ eventSeq }) => (eventSeq ?? 0) <= store.getHead().seq);
  if (changedEntries.length > 0) {
    await store.publishEntries(
      changedEntries.map(({ registration, provisional, ...entry }) => ({
        ...entry,
        ...(registration && { registration }),
        ...(provisional && { provisional }),
        event_id: entry.eventId,
        updated_at: entry.updatedAt,
        report: state.entries.getReport(entry.id),
      })),
    );
    // An entry that changed during the write remains unpublished.
    const publishedEntries = changedEntries.filter(
      (entry) => JSON.stringify(entry) === JSON.stringify(state.entries.get(entry.id)),
    );
    state.entries.markPublished(publishedEntries.map((entry) => entry.id));
  }
  await store.publishQueue({ entries: state.entries.listQueue(), paused: state.row.paused });
}

async function publishChampions({ state, store, chain, rulebook }: CompetitionContext): Promise<void> {
  await assertSameChain(state.database, [rulebook], chain);
  const champions = getChampions(state.database, rulebook, await chain.getMetagraph());
  await store.publishChampions({
    lane_share: rulebook.share,
    split: rulebook.split,
    champions: champions.map((champion) => ({
      ...champion,
      event_id: champion.eventId!,
      crowned_at: champion.crownedAt!,
      ...(champion.paidHotkey !== champion.hotkey && { paid_hotkey: champion.paidHotkey }),
    })),
  });
}
