import type { Chain, ChainWeights, Metagraph, RegistrationId, Signer } from "../../chain/chain.ts";
import { isSameWeights, toChainWeights } from "../../chain/weights.ts";
import { computeSharesByUid, type Weights } from "../../ladder/rewards.ts";
import { assertSameChain } from "../state/chain-identity.ts";
import { computeCurrentWeights, type RewardConfig } from "../state/competition-state.ts";
import type { Database } from "../state/database.ts";

export interface WeightsOptions {
  chain: Chain;
  signer: Signer;
  database: Database;
  rewardConfigs: RewardConfig[];
  intervalBlocks: number;
  onEvent(event: WeightsEvent): void;
}

export type WeightsEvent =
  | ({ type: "set" | "pending-reveal"; block: number } & Weights)
  | { type: "rate-limited"; retryBlock: number }
  | { type: "revealed"; block: number }
  | { type: "reveal-failed"; block: number }
  | { type: "uid-changed-hands"; uid: number; hotkey: string; block: number }
  | { type: "error"; message: string }
  | { type: "recovered" };

export interface WeightsHealth {
  setAtMs?: number;
  /** Cleared only when weights are confirmed on the chain, since a resubmission may also fail to be revealed. */
  revealError?: string | undefined;
  error?: string | undefined;
}

export function updateWeightsHealth(health: WeightsHealth, event: WeightsEvent): void {
  if (event.type === "set" || event.type === "pending-reveal") health.setAtMs = Date.now();
  if (event.type === "reveal-failed")
    health.revealError = `the weights submitted in block ${event.block} were not revealed`;
  if (event.type === "set" || event.type === "revealed") health.revealError = undefined;
  health.error = event.type === "error" ? event.message : health.revealError;
}

interface SubmittedWeights {
  block: number;
  weights: ChainWeights;
  /** The neurons that `weights` referred to at the time of submission. */
  recipients: { hotkey: string; uid: number; registration: RegistrationId }[];
  revealBlock?: number | undefined;
}

/** Sets weights at start-up, then every `intervalBlocks`, and earlier if they change and the rate limit allows. */
export class WeightSetter {
  private readonly options: WeightsOptions;
  private lastSubmission: SubmittedWeights | undefined;
  private unconfirmedSubmissions: SubmittedWeights[] = [];
  private notBeforeBlock = 0;

  constructor(options: WeightsOptions) {
    this.options = options;
  }

  /** Throws if the chain does not respond, and is then safe to call again. */
  async poll(): Promise<void> {
    const { chain, signer, database, rewardConfigs, intervalBlocks, onEvent } = this.options;
    await assertSameChain(database, rewardConfigs, chain);
    const [head, metagraph] = await Promise.all([chain.getHead(), chain.getMetagraph()]);
    await this.confirmReveals(head.number, metagraph);

    const hotkeyWeights = computeCurrentWeights(database, rewardConfigs, metagraph);
    const shares = computeSharesByUid(hotkeyWeights, metagraph);
    const weights = toChainWeights(shares);
    const isDue =
      !this.lastSubmission ||
      head.number >= this.lastSubmission.block + intervalBlocks ||
      !isSameWeights(weights, this.lastSubmission.weights);
    if (!isDue || head.number < this.notBeforeBlock) return;

    const result = await chain.setWeights(signer, shares);
    if (result.outcome === "rate-limited") {
      this.notBeforeBlock = result.retryBlock;
      return onEvent({ type: "rate-limited", retryBlock: result.retryBlock });
    }
    const recipients = [...metagraph.uids]
      .filter(([, uid]) => weights.has(uid))
      .map(([hotkey, uid]) => ({ hotkey, uid, registration: metagraph.registrationsByHotkey.get(hotkey)! }));
    this.lastSubmission = {
      block: result.block,
      weights,
      recipients,
      revealBlock: result.outcome === "pending-reveal" ? result.revealBlock : undefined,
    };
    if (result.outcome === "pending-reveal") this.unconfirmedSubmissions.push(this.lastSubmission);
    onEvent({ type: result.outcome, block: result.block, ...hotkeyWeights });
  }

  /** The chain reports no error for a failed reveal, so the weights are read back. */
  private async confirmReveals(headBlock: number, metagraph: Metagraph): Promise<void> {
    const { chain, signer, onEvent } = this.options;
    // The chain stores only the most recently revealed weights.
    const dueSubmission = this.unconfirmedSubmissions.findLast(
      (submission) => submission.revealBlock! + REVEAL_DELAY_BLOCKS <= headBlock,
    );
    if (!dueSubmission) return;
    const chainWeights = (await chain.getWeights(signer.address))?.weights ?? new Map();
    // A hotkey swap keeps the registration, so it is not a reassignment.
    const listReassigned = ({ recipients }: SubmittedWeights) =>
      recipients.filter(({ registration }) => !metagraph.hotkeysByRegistration.has(registration));
    const candidates = this.unconfirmedSubmissions.slice(this.unconfirmedSubmissions.indexOf(dueSubmission));
    const isRevealed = candidates.some((submission) => {
      const ignoredUids = listReassigned(submission).map(({ uid }) => uid);
      return isSameWeights(chainWeights, submission.weights, ignoredUids);
    });
    if (!isRevealed && (await mayStillReveal(chain, dueSubmission.revealBlock!, headBlock))) return;
    this.unconfirmedSubmissions = candidates.slice(1);
    for (const { hotkey, uid } of listReassigned(dueSubmission))
      onEvent({ type: "uid-changed-hands", uid, hotkey, block: dueSubmission.block });
    onEvent({ type: isRevealed ? "revealed" : "reveal-failed", block: dueSubmission.block });
    if (!isRevealed && dueSubmission === this.lastSubmission) this.lastSubmission = undefined;
  }
}

/** The chain decrypts with a beacon round that is due a few blocks into the epoch. */
const REVEAL_DELAY_BLOCKS = 10;
/** Ten drand rounds. On a chain with 250 ms blocks, `REVEAL_DELAY_BLOCKS` is shorter than one round. */
const REVEAL_DELAY_MS = 30_000;

async function mayStillReveal(chain: Chain, revealBlock: number, headBlock: number): Promise<boolean> {
  if (chain.kind === "local") return false;
  const [revealTime, headTime] = await Promise.all([chain.getBlockTime(revealBlock), chain.getBlockTime(headBlock)]);
  return headTime.getTime() - revealTime.getTime() < REVEAL_DELAY_MS;
}
