import { expect, onTestFinished, test, vi } from "vitest";
import { ChainOutage } from "../../src/chain/chain.ts";
import { openChain } from "../../src/chain/open.ts";
import { createEd25519Signer } from "../../src/chain/signature.ts";
import { createSubtensorFixture } from "./adapters.ts";
import { NETUID, writeHotkey } from "./node.ts";

const OWNER_SHARES = new Map([[0, 1]]);

/** Starts `call`, waits until `isReady()`, then fires the connection's timeout immediately. */
async function forceTimeout(call, isReady) {
  const timers = vi.spyOn(globalThis, "setTimeout");
  const result = call().catch((error) => error);
  await vi.waitUntil(isReady, { timeout: 100_000, interval: 20 });
  const [fireTimeout] = timers.mock.calls.findLast(([, delayMs]) => delayMs >= 120_000);
  timers.mockRestore();
  fireTimeout();
  return result;
}

test("sends the calls that Subtensor defines, signed with either scheme", async (context) => {
  const { chain, node, registerSigner } = await createSubtensorFixture(context);
  const ed25519Hotkey = createEd25519Signer(new Uint8Array(32).fill(7));
  node.register(ed25519Hotkey.address);
  const alice = await registerSigner("alice");
  await chain.commit(alice, "hello");
  await chain.commit(ed25519Hotkey, "x".repeat(129));
  await chain.setWeights(
    alice,
    new Map([
      [2, 0.3],
      [0, 0.7],
      [1, 0],
    ]),
  );
  const createArguments = (type, value) => ({ netuid: NETUID, info: [{ type, value }] });
  expect(node.calls).toEqual([
    { sender: alice.address, name: "set_commitment", args: createArguments("Raw5", "0x68656c6c6f") },
    {
      sender: ed25519Hotkey.address,
      name: "set_commitment",
      args: createArguments("BigRaw", new Uint8Array(129).fill(120)),
    },
    {
      sender: alice.address,
      name: "set_mechanism_weights",
      args: { netuid: NETUID, mecid: 0, dests: [0, 2], weights: [65_535, 28_086], version_key: 5n },
    },
  ]);
});

test("decodes every text field type, skips other types, and caches the result per head", async (context) => {
  const { chain, node } = await createSubtensorFixture(context);
  const fields = [
    [{ type: "Raw1", value: 97 }],
    [{ type: "BigRaw", value: new Uint8Array([98]) }],
    [{ type: "Raw2", value: "0xfffe" }],
    [{ type: "Raw0" }],
    [{ type: "Sha256", value: `0x${"61".repeat(32)}` }],
    [{ type: "TimelockEncrypted", value: { encrypted: new Uint8Array([99]), reveal_round: 1n } }],
    [],
  ];
  for (const [block, info] of fields.entries())
    node.put("Commitments.CommitmentOf", [NETUID, writeHotkey(node, `miner${block}`)], { deposit: 0n, block, info });
  node.put("Commitments.CommitmentOf", [NETUID + 1, writeHotkey(node, "other")], {
    deposit: 0n,
    block: 1,
    info: fields[0],
  });
  node.advance();
  expect((await chain.listCommitments()).commitments.map(({ text }) => text)).toEqual(["a", "b"]);
  node.methods.length = 0;
  await chain.listCommitments();
  expect(node.methods).toEqual(["chain_getFinalizedHead", "chain_getHeader"]);
});

test("maps the all-zero owner account to undefined, and throws for an unknown netuid", async (context) => {
  const { chain, node } = await createSubtensorFixture(context);
  node.set("SubnetOwnerHotkey", undefined);
  node.advance();
  expect((await chain.getMetagraph()).owner).toBeUndefined();
  await using unknownSubnet = await openChain({ network: node.url, netuid: 99, directory: "" });
  await expect(unknownSubnet.listCommitments()).rejects.toThrow("this chain has no subnet 99");
});

test("rejects timelocked weights that the chain would drop silently, and reports transaction pool errors", async (context) => {
  const { chain, node, registerSigner, configure } = await createSubtensorFixture(context);
  const validator = await registerSigner("validator");
  node.set("ValidatorPermit", [false, false]);
  configure({ commitReveal: true });
  await chain.getHead();
  await expect(chain.setWeights(validator, OWNER_SHARES)).rejects.toMatchObject({ code: "NeuronNoValidatorPermit" });
  node.faults.invalid = { type: "Custom", value: 255 };
  await expect(chain.commit(validator, "text")).rejects.toMatchObject({ name: "ChainRejection", code: "Custom 255" });
  expect(node.calls).toEqual([]);
});

test("an unresponsive node causes ChainOutage rather than a stale result, and the next call reconnects", async (context) => {
  const { chain, node } = await createSubtensorFixture(context);
  const { head } = await chain.listCommitments();
  node.faults.isUnresponsive = true;
  expect(await forceTimeout(chain.listCommitments, () => true)).toBeInstanceOf(ChainOutage);
  node.faults.isUnresponsive = false;
  node.advance(2);
  expect((await chain.getHead()).number).toBe(head.number + 2);
});

test("reconnects after the connection drops", async (context) => {
  const { chain, node, registerSigner } = await createSubtensorFixture(context);
  const alice = await registerSigner("alice");
  await chain.getMetagraph();
  node.disconnect();
  node.advance(3);
  const commitment = await chain.commit(alice, "after");
  expect((await chain.listCommitments()).commitments).toEqual([commitment]);
});

test("a stopped node is reported before the timeout", async (context) => {
  const { chain, node } = await createSubtensorFixture(context);
  node.stop();
  await expect(chain.getHead()).rejects.toThrow("cannot be reached");
});

test("an outage message contains the host but not the URL's API key", async (context) => {
  const { node } = await createSubtensorFixture(context);
  node.faults.isUnresponsive = true;
  await using chain = await openChain({
    network: `${node.url}/?apikey=secret`,
    netuid: NETUID,
    directory: "",
    timeoutMs: 50,
  });
  await expect(chain.getHead()).rejects.toThrow(/^the chain at 127\.0\.0\.1:\d+ timed out after 0\.05 s$/);
});

test("a call whose response is lost is found in storage and not resubmitted", async (context) => {
  const { chain, node, registerSigner } = await createSubtensorFixture(context);
  const validator = await registerSigner("validator");
  node.faults.dropReply = true;
  const setResult = await forceTimeout(
    () => chain.setWeights(validator, OWNER_SHARES),
    () => node.calls.length === 1,
  );
  expect(setResult).toEqual({ outcome: "set", block: node.getBestBlockNumber() });
  const commitment = await forceTimeout(
    () => chain.commit(validator, "text"),
    () => node.calls.length === 2,
  );
  expect(commitment).toEqual({ hotkey: validator.address, block: node.getBestBlockNumber(), text: "text" });
  expect(node.calls).toHaveLength(2);
});

test("a pruned node returns a time that is never later than the block's, and the present registration", async (context) => {
  const { chain, node, registerSigner, swapHotkey } = await createSubtensorFixture(context);
  const [alice, bob] = [await registerSigner("alice"), await registerSigner("bob")];
  const { registrationsByHotkey } = await chain.getMetagraph();
  vi.useFakeTimers({ toFake: ["Date"], now: new Date("2030-01-01T00:00:17Z") });
  onTestFinished(() => vi.useRealTimers());
  const [aliceCommitment, bobCommitment] = [await chain.commit(alice, "a"), await chain.commit(bob, "b")];
  vi.setSystemTime(new Date("2030-01-01T05:00:00Z"));
  await swapHotkey(bob.address, "successor");
  node.faults.firstStateBlock = node.getBestBlockNumber();
  expect(await chain.getBlockTime(aliceCommitment.block)).toEqual(new Date("2030-01-01T00:00:12Z"));
  expect(await chain.getCommitmentRegistration(aliceCommitment)).toBe(registrationsByHotkey.get(alice.address));
  expect(await chain.getCommitmentRegistration(bobCommitment)).toBeUndefined();
  node.faults.firstHeaderBlock = node.getBestBlockNumber();
  await expect(chain.getBlockTime(aliceCommitment.block)).rejects.toMatchObject({
    name: "ChainOutage",
    message: expect.stringContaining("use an archive node"),
  });
});

test("computes the drand round from the runtime's slot duration", async (context) => {
  function patchMetadata(bytes) {
    bytes.writeUInt16LE(250, bytes.indexOf("20e02e000000000000", bytes.indexOf("SlotDuration"), "hex") + 1);
    return bytes;
  }
  const { chain, node, registerSigner, configure } = await createSubtensorFixture(context, { patchMetadata });
  const validator = await registerSigner("validator");
  configure({ commitReveal: true });
  const remainingMs = 250 * (360 + 3 - node.getBestBlockNumber());
  vi.setSystemTime((1_692_803_367 + 3 * 1000) * 1000 - remainingMs);
  await chain.setWeights(validator, OWNER_SHARES);
  expect(node.calls[0].args.reveal_round).toBe(1000n);
});

test("names the transaction pool's codes, and reports its rate limit as an outcome", async (context) => {
  const { chain, node, registerSigner } = await createSubtensorFixture(context);
  const validator = await registerSigner("validator");
  const setWeightsWithCode = (value) => {
    node.faults.invalid = { type: "Custom", value };
    // The client caches the validity of an extrinsic per block.
    node.advance();
    return chain.setWeights(validator, OWNER_SHARES);
  };
  await expect(setWeightsWithCode(1)).rejects.toThrow("insufficient stake to set weights (NotEnoughStakeToSetWeights)");
  await expect(setWeightsWithCode(15)).rejects.toThrow("check this machine's clock");
  await expect(setWeightsWithCode(19)).rejects.toThrow("has no UID");
  expect(await setWeightsWithCode(6)).toEqual({ outcome: "rate-limited", retryBlock: node.getBestBlockNumber() + 1 });
});

test("weights included after an epoch boundary are revealed one epoch later", async (context) => {
  const { chain, node, registerSigner, configure } = await createSubtensorFixture(context);
  const validator = await registerSigner("validator");
  configure({ commitReveal: true, tempoBlocks: 10 });
  node.faults.beforeInclusion = () => node.advance(10 - node.getBestBlockNumber());
  expect(await chain.setWeights(validator, OWNER_SHARES)).toEqual({
    outcome: "pending-reveal",
    block: 11,
    revealBlock: 20,
  });
});

test("a runtime that lacks a call or storage item is not an outage", async (context) => {
  const patchMetadata = (bytes) =>
    Buffer.from(
      bytes.toString("latin1").replace(/set_mechanism_weights|BlockAtRegistration/g, (name) => `${name.slice(0, -1)}X`),
      "latin1",
    );
  const { chain, registerSigner } = await createSubtensorFixture(context, { patchMetadata });
  const validator = await registerSigner("validator");
  const expected = { name: "IncompatibleRuntimeError", message: expect.stringContaining("upgrade Tiltyard") };
  await expect(chain.setWeights(validator, OWNER_SHARES)).rejects.toMatchObject(expected);
  await expect(chain.getMetagraph()).rejects.toMatchObject(expected);
});
