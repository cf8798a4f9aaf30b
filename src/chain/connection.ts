import { addAbortListener } from "node:events";
import { createWsClient, type StatusChange, WsEvent } from "polkadot-api/ws";
import { getErrorMessage, HarnessFault } from "../base/faults.ts";
import { type Block, ChainOutage, IncompatibleRuntimeError } from "./chain.ts";

export type Client = ReturnType<typeof createWsClient>;

/** One subnet's storage at one block. */
export interface StorageView {
  block: Block;
  /** `keys` are the storage keys after `netuid`. */
  getSubnetValue<Value>(item: `${string}.${string}`, ...keys: unknown[]): Promise<Value>;
  /** Reads an item that is not keyed by `netuid`. */
  getGlobalValue<Value>(item: `${string}.${string}`): Promise<Value>;
  /** Lists an item whose storage keys are `netuid` and one `Key`. */
  listEntries<Key, Value>(item: `${string}.${string}`): Promise<[Key, Value][]>;
  /** The target block time: 12 s on mainnet, and 250 ms on the default localnet. */
  getSlotDurationMs(): Promise<number>;
}

/** polkadot-api's untyped storage API. `never` is assignable to the caller's `Value` type. */
interface Storage {
  getKey(...keys: unknown[]): Promise<string>;
  getValue(...keys: unknown[]): Promise<never>;
  getEntries(...keys: unknown[]): Promise<{ keyArgs: [number, never]; value: never }[]>;
}

export interface Connection {
  /** A timeout, or any error other than a `HarnessFault`, becomes a `ChainOutage`; the next call reconnects. */
  runWithTimeout<Result>(
    operation: (client: Client) => Promise<Result>,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<Result>;
  close(): void;
}

interface Session {
  client: Client;
  abortController: AbortController;
}

/** polkadot-api throws these as plain errors. */
const INCOMPATIBILITY_PATTERN = /^Runtime entry \S+ not found|^Incompatible runtime entry/;

export function createChainConnection(url: string): Connection {
  // Messages contain only the host, since the rest of `url` may contain an API key.
  const { host } = new URL(url);
  let session: Session | undefined;
  let isClosed = false;

  function endSession(reason: string): void {
    session?.abortController.abort(new ChainOutage(`the chain at ${host} ${reason}`));
    session?.client.destroy();
    session = undefined;
  }

  /** The client reconnects automatically after a disconnect, but an error before the first connection fails at once. */
  function startSession(): Session {
    let hasConnected = false;
    const abortController = new AbortController();
    function onStatusChanged({ type }: StatusChange): void {
      hasConnected ||= type === WsEvent.CONNECTED;
      if (type === WsEvent.ERROR && !hasConnected)
        setImmediate(() => abortController.signal.aborted || endSession("cannot be reached"));
    }
    return { client: createWsClient(url, { onStatusChanged }), abortController };
  }

  return {
    async runWithTimeout(operation, timeoutMs, signal) {
      signal?.throwIfAborted();
      if (isClosed) throw new ChainOutage(`the connection to ${host} is closed`);
      session ??= startSession();
      const { client, abortController } = session;
      const abortSignal = signal ? AbortSignal.any([signal, abortController.signal]) : abortController.signal;
      const aborted = Promise.withResolvers<never>();
      using _abortListener = addAbortListener(abortSignal, () => aborted.reject(abortSignal.reason));
      const timer = setTimeout(() => endSession(`timed out after ${timeoutMs / 1000} s`), timeoutMs);
      try {
        return await Promise.race([aborted.promise, operation(client)]);
      } catch (error) {
        if (error instanceof HarnessFault) throw error;
        if (INCOMPATIBILITY_PATTERN.test(getErrorMessage(error)))
          throw new IncompatibleRuntimeError(
            `the chain at ${host} has a runtime that this release does not support (${getErrorMessage(error)}); upgrade Tiltyard, or check that the node runs a current Subtensor`,
          );
        if (!abortSignal.aborted) endSession(`failed: ${getErrorMessage(error).replaceAll(url, host)}`);
        throw abortSignal.reason;
      } finally {
        clearTimeout(timer);
      }
    },
    close() {
      isClosed = true;
      endSession("was disconnected while a call was pending");
    },
  };
}

/** Queries the node, because the client would return its cached head throughout an outage. */
export async function fetchFinalizedHead(client: Client): Promise<Block> {
  const hash = await client._request<string>("chain_getFinalizedHead", []);
  const header = await client._request<{ number: string }>("chain_getHeader", [hash]);
  const clientHead = Promise.withResolvers<Block>();
  const subscription = client.finalizedBlock$.subscribe({
    next: ({ number, hash }) => number >= Number(header.number) && clientHead.resolve({ number, hash }),
    error: clientHead.reject,
  });
  return clientHead.promise.finally(() => subscription.unsubscribe());
}

export function getStorage(client: Client, item: `${string}.${string}`): Storage {
  const [pallet, name] = item.split(".");
  return client.getUnsafeApi().query[pallet!]![name!] as unknown as Storage;
}

export function createStorageView(client: Client, netuid: number, block: Block): StorageView {
  const queryOptions = { at: block.hash };
  return {
    block,
    getSubnetValue: (item, ...keys) => getStorage(client, item).getValue(netuid, ...keys, queryOptions),
    getGlobalValue: (item) => getStorage(client, item).getValue(queryOptions),
    getSlotDurationMs: async () => Number(await client.getUnsafeApi().constants.Aura!.SlotDuration!()),
    async listEntries(item) {
      const entries = await getStorage(client, item).getEntries(netuid, queryOptions);
      return entries.map(({ keyArgs, value }) => [keyArgs[1], value]);
    },
  };
}
