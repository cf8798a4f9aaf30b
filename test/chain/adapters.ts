import { onTestFinished, vi } from "vitest";
import { openLocalChain } from "../../src/chain/local.ts";
import { openChain } from "../../src/chain/open.ts";
import { createTestDirectory } from "../support/index.ts";
import { NETUID, startNode, writeHotkey } from "./node.ts";

const disposeAfterTest = (chain) => {
  onTestFinished(() => chain[Symbol.asyncDispose]());
  return chain;
};

export async function createLocalChainFixture() {
  const chain = disposeAfterTest(openLocalChain({ directory: createTestDirectory() }));
  const registerSigner = (hotkey) => chain.loadSigner({ hotkey });
  return {
    ...chain,
    chain,
    registerSigner,
    recycle: (hotkey, name) => chain.recycle(hotkey, { hotkey: name }).address,
    swapHotkey: (hotkey, name) => chain.swapHotkey(hotkey, { hotkey: name }),
  };
}

/** Implements `LocalChain`'s controls on a mock Subtensor node. */
export async function createSubtensorFixture(context, { timeoutMs = 120_000, patchMetadata } = {}) {
  const node = await startNode(context, { patchMetadata });
  const chain = disposeAfterTest(await openChain({ network: node.url, netuid: NETUID, directory: "", timeoutMs }));
  const owner = writeHotkey(node, "owner");
  const withNewBlock =
    (mutateState) =>
    (...args) => {
      const result = mutateState(...args);
      node.advance();
      return result;
    };
  node.register(owner);
  withNewBlock(node.set)("SubnetOwnerHotkey", owner);
  return {
    chain,
    node,
    advance: node.advance,
    holdFinality: node.holdFinality,
    deregister: withNewBlock(node.deregister),
    registerSigner: withNewBlock((hotkey) => {
      const address = writeHotkey(node, hotkey);
      if (address !== owner) node.register(address);
      return chain.loadSigner({ path: node.walletsDirectory, hotkey });
    }),
    recycle: withNewBlock((hotkey, name) => {
      const successor = writeHotkey(node, name);
      node.register(successor, node.deregister(hotkey));
      return successor;
    }),
    swapHotkey: withNewBlock((hotkey, name) => {
      node.swapHotkey(hotkey, writeHotkey(node, name));
      return chain.loadSigner({ path: node.walletsDirectory, hotkey: name });
    }),
    configure: withNewBlock(({ rateLimitBlocks = 0, commitReveal = false, tempoBlocks = 360 }) => {
      node.set("WeightsSetRateLimit", BigInt(rateLimitBlocks));
      node.set("CommitRevealWeightsEnabled", commitReveal);
      node.set("Tempo", tempoBlocks);
      if (!commitReveal) return;
      // Sets the clock so that a correct client selects drand round 1000, which the mock node can decrypt.
      const blocksAhead = tempoBlocks + 3 - (node.getBestBlockNumber() + 1);
      vi.useFakeTimers({ toFake: ["Date"], now: (1_692_803_367 + 3 * 1000 - 12 * blocksAhead) * 1000 });
      onTestFinished(() => vi.useRealTimers());
    }),
  };
}
