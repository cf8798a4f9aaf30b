// Reads past blocks. An ordinary node retains every header, but the state of only the latest few hundred blocks.
import { u16, u64 } from "@polkadot-api/substrate-bindings";
import { getErrorMessage } from "../base/faults.ts";
import { ChainOutage, type RegistrationId } from "./chain.ts";
import { type Client, getStorage, type StorageView } from "./connection.ts";

/** A SCALE `PreRuntime` digest item for the engine `aura`, followed by the slot number as a u64. */
const AURA_DIGEST_PREFIX = "0x066175726120";

/** `BlockAtRegistration` defaults to 0. */
export function formatRegistrationId(uid: number, registrationBlock = 0n): RegistrationId {
  return `${uid}@${registrationBlock}`;
}

export async function fetchBlockHash(client: Client, blockNumber: number): Promise<string> {
  const hash = await client._request<string | null>("chain_getBlockHash", [blockNumber]);
  if (hash) return hash;
  throw new ChainOutage(
    `the node does not have block ${blockNumber}; wait until it has synced, or use an archive node`,
  );
}

/** Returns the SCALE-encoded value in hex, or null if it is unset. The client's typed API reads only pinned blocks. */
async function fetchStorage(client: Client, blockHash: string, item: `${string}.${string}`, ...keys: unknown[]) {
  return client._request<string | null>("state_getStorage", [
    await getStorage(client, item).getKey(...keys),
    blockHash,
  ]);
}

function isPrunedStateError(error: unknown): boolean {
  return /state already discarded|unknown ?block/i.test(getErrorMessage(error));
}

export async function readBlockTime(client: Client, head: StorageView, blockNumber: number): Promise<Date> {
  const blockHash = await fetchBlockHash(client, blockNumber);
  try {
    const timestamp = await fetchStorage(client, blockHash, "Timestamp.Now");
    return new Date(timestamp ? Number(u64.dec(timestamp)) : 0);
  } catch (error) {
    if (!isPrunedStateError(error)) throw error;
  }
  // The runtime rejects a block whose timestamp is outside its slot, so the slot's start is a lower bound.
  const header = await client._request<{ digest: { logs: string[] } } | null>("chain_getHeader", [blockHash]);
  const digestItem = header?.digest.logs.find((log) => log.startsWith(AURA_DIGEST_PREFIX));
  if (!digestItem)
    throw new ChainOutage(`the node has neither the state nor the slot of block ${blockNumber}; use an archive node`);
  const slot = Number(u64.dec(`0x${digestItem.slice(AURA_DIGEST_PREFIX.length)}`));
  return new Date(slot * (await head.getSlotDurationMs()));
}

/** The registration of `hotkey` at `blockNumber`, or at `head` if the node has pruned that block. */
export async function readRegistration(
  client: Client,
  head: StorageView,
  { netuid, hotkey, blockNumber }: { netuid: number; hotkey: string; blockNumber: number },
): Promise<RegistrationId | undefined> {
  async function readAtBlock(blockHash: string): Promise<RegistrationId | undefined> {
    const encodedUid = await fetchStorage(client, blockHash, "SubtensorModule.Uids", netuid, hotkey);
    if (!encodedUid) return undefined;
    const uid = u16.dec(encodedUid);
    const encodedBlock = await fetchStorage(client, blockHash, "SubtensorModule.BlockAtRegistration", netuid, uid);
    return formatRegistrationId(uid, encodedBlock ? u64.dec(encodedBlock) : undefined);
  }
  const blockHash = await client._request<string | null>("chain_getBlockHash", [blockNumber]);
  try {
    if (blockHash) return await readAtBlock(blockHash);
  } catch (error) {
    if (!isPrunedStateError(error)) throw error;
  }
  return readAtBlock(head.block.hash);
}
