import { InvalidTxError } from "polkadot-api";
import { getTxCreator } from "polkadot-api/tx-creator";
import { InputError } from "../base/faults.ts";
import { sleep } from "../base/timers.ts";
import { decodeAddress, encodeAddress } from "./address.ts";
import { type Chain, ChainOutage, type CommitmentSnapshot, type Signer } from "./chain.ts";
import {
  type Client,
  createChainConnection,
  createStorageView,
  fetchFinalizedHead,
  type StorageView,
} from "./connection.ts";
import { compareCommitments, createMetagraph, createRejection, isRateLimitRejection } from "./rules.ts";
import { decodeCommitment, encodeField, type Registration } from "./subtensor-commitments.ts";
import { fetchBlockHash, formatRegistrationId, readBlockTime, readRegistration } from "./subtensor-history.ts";
import { computeRevealBlock, planWeights, type RuntimeCall, readWeights } from "./subtensor-weights.ts";
import { readWallet } from "./wallet.ts";
import { toChainWeights } from "./weights.ts";

/** Storage's default value for an unset account. */
const ZERO_ADDRESS = encodeAddress(new Uint8Array(32));

const POLL_INTERVAL_MS = 1000;

/** Multiplies `timeoutMs` for an extrinsic, which waits about three blocks for inclusion and finality. */
const SUBMIT_TIMEOUT_FACTOR = 4;

export interface SubtensorOptions {
  url: string;
  netuid: number;
  timeoutMs?: number | undefined;
}

/** One subnet of a Bittensor chain. Types and limits come from the node, so a runtime upgrade needs no release. */
export function openSubtensor({ url, netuid, timeoutMs = 30_000 }: SubtensorOptions): Chain {
  const connection = createChainConnection(url);
  let cachedCommitments: CommitmentSnapshot | undefined;

  function readFinalized<Result>(
    operation: (view: StorageView, client: Client) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const runAtHead = async (client: Client) =>
      operation(createStorageView(client, netuid, await fetchFinalizedHead(client)), client);
    return connection.runWithTimeout(runAtHead, timeoutMs, signal);
  }

  /** The best block includes recent extrinsics that are not yet finalized. */
  function readBestBlock<Result>(operation: (view: StorageView) => Promise<Result>): Promise<Result> {
    return readFinalized(async (_, client) =>
      operation(createStorageView(client, netuid, (await client.getBestBlocks())[0]!)),
    );
  }

  /** Throws if the subnet does not exist, since a mistyped `netuid` would otherwise look like an empty subnet. */
  async function listSubnetEntries<Value>(view: StorageView, item: `${string}.${string}`): Promise<[string, Value][]> {
    const entries = await view.listEntries<string, Value>(item);
    if (entries.length > 0 || (await view.getSubnetValue("SubtensorModule.NetworksAdded"))) return entries;
    throw new InputError(`this chain has no subnet ${netuid}`);
  }

  /** Returns the block that includes `call`. If the response is lost, `findInclusionBlock` looks for it in storage. */
  async function sendCall(
    signer: Signer,
    call: RuntimeCall,
    findInclusionBlock: (view: StorageView) => Promise<number | undefined>,
  ) {
    try {
      return await connection.runWithTimeout(
        (client) => submitExtrinsic(client, signer, call),
        timeoutMs * SUBMIT_TIMEOUT_FACTOR,
      );
    } catch (error) {
      const block =
        error instanceof ChainOutage ? await readFinalized(findInclusionBlock).catch(() => undefined) : undefined;
      if (block === undefined) throw error;
      return block;
    }
  }

  const readCommitment = async (view: StorageView, hotkey: string) =>
    decodeCommitment(hotkey, await view.getSubnetValue("Commitments.CommitmentOf", hotkey));

  return {
    kind: "public",
    loadSigner: readWallet,
    getGenesisHash: () => readFinalized((_, client) => fetchBlockHash(client, 0)),
    getHead: () => readFinalized(async (view) => view.block),
    getBlockHash: (blockNumber) =>
      readFinalized(async (view, client) =>
        blockNumber > view.block.number ? undefined : fetchBlockHash(client, blockNumber),
      ),
    getBlockTime: (blockNumber) => readFinalized((view, client) => readBlockTime(client, view, blockNumber)),
    async waitForHeadAfter(blockNumber, signal) {
      for (;;) {
        const head = await readFinalized(async (view) => view.block, signal);
        if (head.number > blockNumber) return head;
        await sleep(POLL_INTERVAL_MS, signal);
      }
    },
    listCommitments: () =>
      readFinalized(async (view) => {
        if (cachedCommitments?.head.hash === view.block.hash) return cachedCommitments;
        const entries = await listSubnetEntries<Registration>(view, "Commitments.CommitmentOf");
        const commitments = entries.flatMap(([hotkey, registration]) => decodeCommitment(hotkey, registration) ?? []);
        cachedCommitments = { head: view.block, commitments: commitments.sort(compareCommitments) };
        return cachedCommitments;
      }),
    getCommitment: (hotkey) => readFinalized((view) => readCommitment(view, hotkey)),
    getCommitmentRegistration: ({ hotkey, block }) =>
      readFinalized((view, client) => readRegistration(client, view, { netuid, hotkey, blockNumber: block })),
    getMetagraph: () =>
      readFinalized(async (view) => {
        const [uids, registrationEntries, owner] = await Promise.all([
          listSubnetEntries<number>(view, "SubtensorModule.Uids"),
          view.listEntries<number, bigint>("SubtensorModule.BlockAtRegistration"),
          view.getSubnetValue<string>("SubtensorModule.SubnetOwnerHotkey"),
        ]);
        const registrationBlocks = new Map(registrationEntries);
        const neurons = uids.map(([hotkey, uid]) => ({
          hotkey,
          uid,
          registration: formatRegistrationId(uid, registrationBlocks.get(uid)),
        }));
        return createMetagraph(neurons, owner === ZERO_ADDRESS ? undefined : owner);
      }),
    async commit(signer, text) {
      const hotkey = signer.address;
      const call = { pallet: "Commitments", name: "set_commitment", args: { netuid, info: [encodeField(text)] } };
      const block = await sendCall(signer, call, async (view) => {
        const commitment = await readCommitment(view, hotkey);
        return commitment?.text === text ? commitment.block : undefined;
      });
      return { hotkey, block, text };
    },
    async setWeights(signer, shares) {
      const weights = toChainWeights(shares);
      const hotkey = signer.address;
      const planAtBestBlock = () =>
        readBestBlock(async (view) => ({
          ...(await planWeights(view, { netuid, hotkey, weights })),
          headNumber: view.block.number,
        }));
      const plan = await planAtBestBlock();
      if ("retryBlock" in plan) return { outcome: "rate-limited", retryBlock: plan.retryBlock };
      try {
        const block = await sendCall(signer, plan.call, async (view) => {
          const lastUpdateBlock = (await readWeights(view, hotkey))?.lastUpdateBlock ?? 0;
          return lastUpdateBlock > plan.headNumber ? lastUpdateBlock : undefined;
        });
        if (!plan.epochs) return { outcome: "set", block };
        return {
          outcome: "pending-reveal",
          block,
          revealBlock: computeRevealBlock(plan.headNumber, plan.epochs, block),
        };
      } catch (error) {
        if (!isRateLimitRejection(error)) throw error;
        // Another call by this hotkey was included after the plan was made.
        const newPlan = await planAtBestBlock();
        return {
          outcome: "rate-limited",
          retryBlock: "retryBlock" in newPlan ? newPlan.retryBlock : newPlan.headNumber + 1,
        };
      }
    },
    getWeights: (hotkey) => readFinalized((view) => readWeights(view, hotkey)),
    [Symbol.asyncDispose]: async () => connection.close(),
  };
}

async function submitExtrinsic(client: Client, signer: Signer, { pallet, name, args }: RuntimeCall): Promise<number> {
  const scheme = signer.scheme === "sr25519" ? "Sr25519" : "Ed25519";
  const creator = getTxCreator(decodeAddress(signer.address)!, scheme, signer.sign);
  try {
    const result = await client.getUnsafeApi().tx[pallet]![name]!(args).createAndSubmit(creator);
    if (result.ok) return result.block.number;
    throw createRejection(getInnermostVariant(result.dispatchError), signer.address);
  } catch (error) {
    const invalidReason = error instanceof InvalidTxError && getInnermostVariant(error.error);
    // A stale nonce means that an earlier attempt was included; `sendCall` then looks for its block.
    throw invalidReason && invalidReason !== "Stale" ? createRejection(invalidReason, signer.address) : error;
  }
}

/** Errors arrive as nested variants, such as Module, Commitments, AccountNotAllowedCommit. */
function getInnermostVariant({ type, value }: { type: string; value?: unknown }): string {
  if (typeof value === "number") return `${type} ${value}`;
  return value instanceof Object && "type" in value ? getInnermostVariant(value as { type: string }) : type;
}
