import { type Config, getValidatorWallet } from "../../arena/config.ts";
import { HarnessFault } from "../../base/faults.ts";
import type { Chain } from "../../chain/chain.ts";
import { computeSharesByUid, type Weights } from "../../ladder/rewards.ts";
import { assertSameChain } from "../state/chain-identity.ts";
import { computeCurrentWeights, getRewardConfigs, openState } from "../state/competition-state.ts";

/** Sets the weights once, outside the validator's loop. `outcome` describes the result for the operator. */
export async function setWeightsNow(
  config: Config,
  chain: Chain,
  { dryRun }: { dryRun: boolean },
): Promise<Weights & { outcome: string }> {
  const rewardConfigs = getRewardConfigs(config);
  using database = await openState(config, "read");
  await assertSameChain(database, rewardConfigs, chain);
  const signer = dryRun ? undefined : await chain.loadSigner(getValidatorWallet(config));
  const metagraph = await chain.getMetagraph();
  const weights = computeCurrentWeights(database, rewardConfigs, metagraph);
  if (!signer) return { ...weights, outcome: "Not set: this was a dry run." };
  const result = await chain.setWeights(signer, computeSharesByUid(weights, metagraph));
  if (result.outcome === "rate-limited")
    throw new HarnessFault(`setting weights is rate-limited by the chain; retry at block ${result.retryBlock}`);
  return {
    ...weights,
    outcome:
      result.outcome === "set" ? `Set in block ${result.block}.` : `Timelocked until block ${result.revealBlock}.`,
  };
}
