import pMap from "p-map";
import type { ChainCommitment, RegistrationId } from "../../chain/chain.ts";
import { type Commitment, parseCommitment } from "../../ladder/commitment.ts";
import { hasSubmissionLeft } from "../../ladder/entry.ts";
import { refOf } from "../../ladder/ids.ts";
import { type EntryEvent, transitionEntry } from "../../ladder/lifecycle.ts";
import type { Terms } from "../../ladder/terms.ts";
import type { CompetitionContext } from "../context.ts";
import { publishRules } from "../publishing/publish.ts";
import { adoptChain } from "../state/chain-identity.ts";
import type { Entry } from "../state/entries.ts";

type NewCommitment = ChainCommitment & Commitment & { isLate: boolean; registration: RegistrationId | null };

/** The limit per entrant on recorded refusals. Committing is free, so they would otherwise be unbounded. */
const MAX_UNSPENT_ENTRY_COUNT = 100;
const CHAIN_READ_CONCURRENCY = 8;

/** Stores each new commitment, because the chain retains only a hotkey's latest. */
export async function ingestCommitments(context: CompetitionContext): Promise<void> {
  const { chain, state, rulebook } = context;
  await followChain(context);
  const { head, commitments } = await chain.listCommitments();
  const lastIngestedBlock = state.row.intakeBlock;
  const parsedCommitments = commitments.flatMap((chainCommitment) => {
    const commitment = chainCommitment.block > lastIngestedBlock && parseCommitment(chainCommitment.text);
    return commitment && commitment.competition === rulebook.competition ? { ...chainCommitment, ...commitment } : [];
  });
  const newCommitments: NewCommitment[] = await pMap(
    parsedCommitments,
    async (commitment) => ({
      ...commitment,
      // Uses the block's timestamp, so that validator downtime at the deadline makes no entry late.
      isLate:
        rulebook.closes_at !== null && (await chain.getBlockTime(commitment.block)) > new Date(rulebook.closes_at),
      registration: (await chain.getCommitmentRegistration(commitment)) ?? null,
    }),
    { concurrency: CHAIN_READ_CONCURRENCY },
  );
  if (newCommitments.length === 0) return;
  state.database.transaction(() => {
    const { intakeBlock } = state.row;
    for (const commitment of newCommitments) if (commitment.block > intakeBlock) storeCommitment(context, commitment);
    state.update({ intakeBlock: Math.max(intakeBlock, head.number) });
  });
}

/** The node behind a URL can be replaced at any time, and start-up skips this check during an outage. */
async function followChain(context: CompetitionContext): Promise<void> {
  const { chain, state, rulebook } = context;
  if ((await chain.getGenesisHash()) === state.row.genesisHash) return;
  await adoptChain(state, chain, rulebook);
  await publishRules(context);
}

function storeCommitment(context: CompetitionContext, commitment: NewCommitment): void {
  const { state, rulebook, log } = context;
  const { hotkey, block, repo, revision, digest, isLate, registration } = commitment;
  const ref = refOf(repo, revision);
  const entrantEntries = state.entries.listByEntrant(commitment);
  const previous = entrantEntries.findLast(
    (entry) => entry.hotkey === hotkey && entry.key === ref.key && entry.digest === digest,
  );
  const next = transitionEntry(previous, {
    type: "committed",
    isLate,
    // Without a registration it cannot be counted, so committing and then swapping would gain a submission.
    hasSubmissionLeft: registration !== null && hasSubmissionLeft(rulebook, entrantEntries),
  });
  if (!next) return;
  if (previous && !next.isNewEntry) {
    requeueEntry(context, previous);
    return;
  }

  if (next.spent || entrantEntries.filter(({ spent }) => !spent).length < MAX_UNSPENT_ENTRY_COUNT) {
    const reason = next.status === "refused" ? formatRefusalReason(rulebook, commitment, entrantEntries) : null;
    const spent = next.spent ? 1 : 0;
    state.entries.add({ ...ref, hotkey, registration, block, digest, status: next.status, reason, spent });
  }
  log.info({ hotkey, block, repo, revision }, "commitment ingested");
}

function formatRefusalReason(
  { submissions_per_hotkey: limit, closes_at: closesAt }: Terms,
  { hotkey, block, isLate, registration }: NewCommitment,
  entrantEntries: Entry[],
): string {
  if (isLate) return `the competition closed at ${closesAt}`;
  if (registration === null)
    return `this hotkey has no UID, and its registration at block ${block} is unknown; commit again with a registered hotkey`;
  const swappedEntry = entrantEntries.find((entry) => entry.spent && entry.hotkey !== hotkey);
  const swapNote = swappedEntry ? `: its registration submitted entry ${swappedEntry.id} before a hotkey swap` : "";
  return `this hotkey has no submission left (submissions_per_hotkey = ${limit})${swapNote}`;
}

/** Returns a set-aside entry to its queue position, unless its entrant has since spent every submission. */
export function requeueEntry(context: CompetitionContext, entry: Entry, faultCount = 0): void {
  const event = createRequeueEvent(context, entry);
  if (transitionEntry(entry, event))
    context.state.entries.applyEvent(entry.id, event, { reason: null, faultCount, notBeforeMs: 0 });
}

/** Whether any set-aside entry can still be requeued. */
export function hasDeferredEntries(context: CompetitionContext): boolean {
  const deferredEntries = context.state.entries.listByStatus("set-aside");
  return deferredEntries.some((entry) => transitionEntry(entry, createRequeueEvent(context, entry)));
}

function createRequeueEvent({ rulebook, state }: CompetitionContext, entry: Entry): EntryEvent {
  return { type: "requeued", hasSubmissionLeft: hasSubmissionLeft(rulebook, state.entries.listByEntrant(entry)) };
}
