import type { Config } from "../arena/config.ts";
import { type Chain, ChainOutage } from "../chain/chain.ts";
import type { Weights } from "../ladder/rewards.ts";
import { getPoolUsage, type PoolUsage } from "./pool/usage.ts";
import { assertSameChain } from "./state/chain-identity.ts";
import { computeCurrentWeights, getRewardConfigs, openState } from "./state/competition-state.ts";
import { type CompetitionStatus, getCompetitionStatus } from "./status.ts";

export interface SeasonStatus extends Weights {
  competitions: (CompetitionStatus & { pool: PoolUsage | null })[];
  warnings: string[];
}

/** Reads each competition's status and the current weights. It takes no lock, so a validator may be running. */
export async function readSeasonStatus(config: Config, chain: Chain): Promise<SeasonStatus> {
  const rewardConfigs = getRewardConfigs(config);
  using database = await openState(config, "read");
  const warnings: string[] = [];
  const metagraph = await assertSameChain(database, rewardConfigs, chain)
    .then(() => chain.getMetagraph())
    .catch((error): undefined => {
      if (!(error instanceof ChainOutage)) throw error;
      warnings.push(`${error.message}, so every champion is assumed to be registered`);
    });
  const competitions = await Array.fromAsync(rewardConfigs, async (rewardConfig) => ({
    ...getCompetitionStatus(database, rewardConfig, metagraph),
    pool: await getPoolUsage(config.dir, database, rewardConfig.competition),
  }));
  return { competitions, ...computeCurrentWeights(database, rewardConfigs, metagraph), warnings };
}
