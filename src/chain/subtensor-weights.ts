import { Bytes, Struct, u16, u64, Vector } from "@polkadot-api/substrate-bindings";
import { decodeAddress } from "./address.ts";
import type { ChainWeights, WeightsState } from "./chain.ts";
import type { StorageView } from "./connection.ts";
import { computeNextWeightsBlock, createRejection } from "./rules.ts";

/** The Bittensor SDK's margin after the reveal block, so that weights cannot be decrypted before their epoch. */
const REVEAL_MARGIN_BLOCKS = 3;

const TimelockedWeights = Struct({ hotkey: Bytes(), uids: Vector(u16), values: Vector(u16), versionKey: u64 });

export interface RuntimeCall {
  pallet: string;
  name: string;
  args: Record<string, unknown>;
}

export async function readWeights(view: StorageView, hotkey: string): Promise<WeightsState | undefined> {
  const uid = await view.getSubnetValue<number | undefined>("SubtensorModule.Uids", hotkey);
  if (uid === undefined) return undefined;
  const [lastUpdateBlocks, pairs] = await Promise.all([
    view.getSubnetValue<bigint[]>("SubtensorModule.LastUpdate"),
    view.getSubnetValue<[number, number][]>("SubtensorModule.Weights", uid),
  ]);
  // The chain zeroes a reassigned UID's weight in place.
  const weights = new Map(pairs.filter(([, weight]) => weight > 0));
  return { lastUpdateBlock: Number(lastUpdateBlocks[uid] ?? 0), weights };
}

export interface EpochSchedule {
  lastEpochBlock: number;
  /** The block of an epoch that the subnet owner triggered early, or 0. */
  pendingEpochAt: number;
  tempo: number;
  revealPeriodEpochs: number;
}

/** The first block of the epoch that reveals weights included in `inclusionBlock`, given `epochs` at `headNumber`. */
export function computeRevealBlock(headNumber: number, epochs: EpochSchedule, inclusionBlock = headNumber + 1): number {
  const { lastEpochBlock, pendingEpochAt, tempo, revealPeriodEpochs } = epochs;
  const nextEpochBlock = Math.max(headNumber + 1, Math.min(lastEpochBlock + tempo, pendingEpochAt || Infinity));
  // An epoch runs before its block's extrinsics, so a call in that block belongs to the new epoch.
  const elapsedEpochCount =
    inclusionBlock < nextEpochBlock ? 0 : 1 + Math.floor((inclusionBlock - nextEpochBlock) / (tempo || 1));
  return nextEpochBlock + tempo * (elapsedEpochCount + revealPeriodEpochs - 1);
}

/**
 * Returns the call that sets `weights` in the block after `view`, or `retryBlock` if rate-limited. Repeats the chain's
 * checks, because the chain accepts timelocked weights unvalidated and drops invalid ones silently at the reveal.
 */
export async function planWeights(
  view: StorageView,
  { netuid, hotkey, weights }: { netuid: number; hotkey: string; weights: ChainWeights },
): Promise<{ retryBlock: number } | { call: RuntimeCall; epochs?: EpochSchedule }> {
  const readNumber = async (name: string) => Number(await view.getSubnetValue(`SubtensorModule.${name}`));
  const [uid, lastUpdateBlocks, permits, owner, rateLimitBlocks, minWeightCount, versionKey, commitReveal] =
    await Promise.all([
      view.getSubnetValue<number | undefined>("SubtensorModule.Uids", hotkey),
      view.getSubnetValue<bigint[]>("SubtensorModule.LastUpdate"),
      view.getSubnetValue<boolean[]>("SubtensorModule.ValidatorPermit"),
      view.getSubnetValue<string>("SubtensorModule.SubnetOwnerHotkey"),
      readNumber("WeightsSetRateLimit"),
      readNumber("MinAllowedWeights"),
      view.getSubnetValue<bigint>("SubtensorModule.WeightsVersionKey"),
      view.getSubnetValue<boolean>("SubtensorModule.CommitRevealWeightsEnabled"),
    ]);
  if (uid === undefined) throw createRejection("HotKeyNotRegisteredInSubNet", hotkey);
  const retryBlock = computeNextWeightsBlock(Number(lastUpdateBlocks[uid] ?? 0), rateLimitBlocks);
  if (view.block.number < retryBlock) return { retryBlock };

  const [uids, values] = [[...weights.keys()], [...weights.values()]];
  if (uids.some((targetUid) => targetUid >= lastUpdateBlocks.length))
    throw createRejection("UidVecContainInvalidOne", hotkey);
  const isSelfWeight = weights.size === 1 && weights.has(uid);
  if (!isSelfWeight && !permits[uid] && hotkey !== owner) throw createRejection("NeuronNoValidatorPermit", hotkey);
  if (!isSelfWeight && weights.size < Math.min(minWeightCount, lastUpdateBlocks.length))
    throw createRejection("WeightVecLengthIsLow", hotkey);

  const createCall = (name: string, args: object) => ({
    pallet: "SubtensorModule",
    name,
    args: { netuid, mecid: 0, ...args },
  });
  if (!commitReveal)
    return { call: createCall("set_mechanism_weights", { dests: uids, weights: values, version_key: versionKey }) };

  const [{ computeDrandRound, encryptTimelock }, version, lastEpochBlock, pendingEpochAt, tempo, revealPeriodEpochs] =
    await Promise.all([
      import("./timelock.ts"),
      view.getGlobalValue<number>("SubtensorModule.CommitRevealWeightsVersion"),
      readNumber("LastEpochBlock"),
      readNumber("PendingEpochAt"),
      readNumber("Tempo"),
      readNumber("RevealPeriodEpochs"),
    ]);
  const epochs = { lastEpochBlock, pendingEpochAt, tempo, revealPeriodEpochs };
  const remainingBlockCount = computeRevealBlock(view.block.number, epochs) + REVEAL_MARGIN_BLOCKS - view.block.number;
  const round = computeDrandRound((Date.now() + remainingBlockCount * (await view.getSlotDurationMs())) / 1000);
  const commit = encryptTimelock(
    TimelockedWeights.enc({ hotkey: decodeAddress(hotkey)!, uids, values, versionKey }),
    round,
  );
  const args = { commit, reveal_round: BigInt(round), commit_reveal_version: version };
  return { call: createCall("commit_timelocked_mechanism_weights", args), epochs };
}
