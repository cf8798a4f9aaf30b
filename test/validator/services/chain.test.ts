import { expect, test } from "vitest";
import { ChainOutage, IncompatibleRuntimeError } from "../../../src/chain/chain.ts";
import { openLocalChain } from "../../../src/chain/local.ts";
import { runLoop, runValidator } from "../../../src/validator/run.ts";
import { readSeasonStatus } from "../../../src/validator/season-status.ts";
import { setWeightsNow } from "../../../src/validator/weights/set-once.ts";
import { verify } from "../../../src/verify/verify.ts";
import { createSubtensorFixture } from "../../chain/adapters.ts";
import { NETUID } from "../../chain/node.ts";
import { createFastTestDirectory } from "../../support/fast-directory.ts";
import { createTestDirectory } from "../../support/index.ts";
import { toyPlugin } from "../../support/toy.ts";
import { createToyArena } from "../../support/toy-arena.ts";

/** Serves another chain under the same `network`, as a restarted localnet does. */
async function replaceChain(arena) {
  const otherChain = openLocalChain({ directory: createFastTestDirectory(), seed: "other" });
  await arena.chain[Symbol.asyncDispose]();
  Object.assign(arena.chain, otherChain);
}

async function createArenaWithKing() {
  const arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  await arena.drain();
  return arena;
}

test.each([true, false])("rules_block does not survive a change of chain (restart: %s)", async (shouldRestart) => {
  await using arena = createToyArena(createFastTestDirectory());
  arena.chain.advance(500);
  await arena.drain();
  expect(arena.readPublished("manifest.json").rules_block).toBe(501);
  await replaceChain(arena);
  if (shouldRestart) await arena.restart();
  await arena.submit("ann", { skill: 0.25 });
  await arena.drain();
  expect(arena.readPublished("manifest.json")).toMatchObject({
    rules_block: 2,
    chain: { genesis_hash: await arena.chain.getGenesisHash() },
  });
  expect(arena.readEvents()[0].seed.block).toBe(3);
});

test.each([
  ["its genesis hash", true],
  ["its block 3", false],
])("an arena with entries refuses another chain, identified by %s", async (evidence, isHashStored) => {
  await using arena = await createArenaWithKing();
  const { config, signer } = await arena.open();
  const champions = arena.readPublished("champions.json");
  if (!isHashStored) arena.state.update({ genesisHash: null });
  await replaceChain(arena);
  // A wallet on a public chain does not depend on the chain.
  arena.chain.loadSigner = async () => signer;
  arena.chain.advance(10);
  const message = `this arena belongs to another chain (${evidence}`;
  await expect(arena.step()).rejects.toThrow(message);
  await expect(setWeightsNow(config, arena.chain, { dryRun: false })).rejects.toThrow(message);
  await expect(readSeasonStatus(config, arena.chain)).rejects.toThrow(message);
  await arena.restart();
  await expect(arena.open()).rejects.toThrow(message);
  expect(arena.readPublished("champions.json")).toEqual(champions);
});

test("a validator that starts during an outage identifies the chain once it responds", async () => {
  await using arena = await createArenaWithKing();
  arena.state.update({ genesisHash: null });
  await arena.restart();
  const { getGenesisHash } = arena.chain;
  arena.chain.getGenesisHash = () => Promise.reject(new ChainOutage("no response"));
  expect(await arena.step()).toMatchObject({ reason: "no response" });
  arena.chain.getGenesisHash = getGenesisHash;
  await arena.drain();
  expect(arena.readPublished("manifest.json").chain.genesis_hash).toBe(await getGenesisHash());
});

test("verify reports another chain as a wrong --chain, not as a false record", async () => {
  await using arena = await createArenaWithKing();
  const directory = createFastTestDirectory();
  await using _otherChain = openLocalChain({ directory });
  await expect(verify({ store: arena.store, getCompetition: () => toyPlugin, chain: directory })).rejects.toThrow(
    "--chain is not this store's chain",
  );
});

test("an incompatible runtime stops the loop, and no entry is charged", async () => {
  await using arena = await createArenaWithKing();
  await arena.submit("bob", { skill: 1 });
  const error = new IncompatibleRuntimeError("upgrade Tiltyard");
  arena.chain.getBlockHash = () => Promise.reject(error);
  await expect(runLoop(await arena.open(), { once: false })).rejects.toBe(error);
  expect(arena.state.entries.get(2)).toMatchObject({ status: "queued", faultCount: 0 });
});

test("an incompatible runtime in the weights thread stops the validator", async (context) => {
  const patchMetadata = (bytes) =>
    Buffer.from(bytes.toString("latin1").replaceAll("BlockAtRegistration", "BlockAtRegistratioX"), "latin1");
  const { node } = await createSubtensorFixture(context, { patchMetadata });
  await using arena = createToyArena(createFastTestDirectory());
  const validator = await arena.open();
  const path = createTestDirectory({ "test/hotkeys/validator": `0x${"01".repeat(32)}` });
  // Only the weights thread opens the chain that the config names.
  const wallet = { path, name: "test", hotkey: "validator" };
  const config = { ...validator.config, network: node.url, netuid: NETUID, wallet };
  const onFatalError = (error) => arena.stop.abort(error);
  await expect(runValidator({ ...validator, config }, { once: true, weights: true, onFatalError })).rejects.toThrow();
  expect(arena.stop.signal.reason).toBeInstanceOf(IncompatibleRuntimeError);
});
