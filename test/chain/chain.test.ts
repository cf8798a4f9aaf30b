import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { InputError } from "../../src/base/faults.ts";
import { findCurrentHotkey } from "../../src/chain/rules.ts";
import { verifySignature } from "../../src/chain/signature.ts";
import { isSameWeights, toChainWeights } from "../../src/chain/weights.ts";
import { createLocalChainFixture, createSubtensorFixture } from "./adapters.ts";

const toUidMap = (entries) => new Map(Object.entries(entries).map(([uid, share]) => [Number(uid), share]));

describe.for([
  ["the local chain", createLocalChainFixture],
  ["Subtensor", createSubtensorFixture],
])("%s", ([, createFixture]) => {
  test("returns hashes for finalized blocks only", async (context) => {
    const { chain, advance, holdFinality } = await createFixture(context);
    const first = await chain.getHead();
    advance(3);
    const head = await chain.getHead();
    expect(head).toEqual({ number: first.number + 3, hash: expect.stringMatching(/^0x[0-9a-f]{64}$/) });
    expect(head.hash).not.toBe(first.hash);
    expect(await chain.getBlockHash(first.number)).toBe(first.hash);
    expect(Math.abs(Date.now() - (await chain.getBlockTime(head.number)))).toBeLessThan(180_000);
    holdFinality(true);
    advance(1);
    expect(await chain.getHead()).toEqual(head);
    expect(await chain.getBlockHash(head.number + 1)).toBeUndefined();
  });

  test("waits for a later block while finality is held, and can be aborted", async (context) => {
    const { chain, advance, holdFinality } = await createFixture(context);
    const { number } = await chain.getHead();
    holdFinality(true);
    advance(1);
    const abortController = new AbortController();
    const abortedWait = chain.waitForHeadAfter(number, abortController.signal).catch((error) => error);
    const pendingWait = chain.waitForHeadAfter(number);
    expect(await Promise.race([pendingWait, sleep(200, "waiting")])).toBe("waiting");
    abortController.abort(new Error("aborted by the test"));
    expect(await abortedWait).toBe(abortController.signal.reason);
    holdFinality(false);
    expect((await pendingWait).number).toBe(number + 1);
  });

  test("stores one commitment per hotkey, sorted by block", async (context) => {
    const { chain, registerSigner } = await createFixture(context);
    const [alice, bob] = [await registerSigner("alice"), await registerSigner("bob")];
    expect((await chain.listCommitments()).commitments).toEqual([]);
    await chain.commit(alice, "first");
    const second = await chain.commit(bob, "é🐕".repeat(60));
    const third = await chain.commit(alice, "x".repeat(128));
    expect(third).toEqual({ hotkey: alice.address, block: second.block + 1, text: "x".repeat(128) });
    expect(await chain.listCommitments()).toEqual({ head: await chain.getHead(), commitments: [second, third] });
    expect(await chain.getCommitment(bob.address)).toEqual(second);
    await expect(chain.commit(bob, "x".repeat(513))).rejects.toThrow(InputError);
  });

  test("lists a commitment only after it is finalized", async (context) => {
    const { chain, registerSigner, holdFinality } = await createFixture(context);
    const alice = await registerSigner("alice");
    const first = await chain.commit(alice, "first");
    holdFinality(true);
    const second = chain.commit(alice, "second");
    await sleep(300);
    expect((await chain.listCommitments()).commitments).toEqual([first]);
    holdFinality(false);
    expect([await second]).toEqual((await chain.listCommitments()).commitments);
  });

  test("tracks reassigned UIDs, and rejects a hotkey without one", async (context) => {
    const { chain, registerSigner, deregister, recycle } = await createFixture(context);
    const [owner, alice, bob] = [
      await registerSigner("owner"),
      await registerSigner("alice"),
      await registerSigner("bob"),
    ];
    const createMetagraph = (...hotkeys) => ({
      owner: owner.address,
      uids: new Map(hotkeys.map((hotkey, uid) => [hotkey, uid])),
    });
    expect(await chain.getMetagraph()).toMatchObject(createMetagraph(owner.address, alice.address, bob.address));
    const carol = recycle(alice.address, "carol");
    deregister(bob.address);
    expect(await chain.getMetagraph()).toMatchObject(createMetagraph(owner.address, carol));
    expect(await chain.getWeights(bob.address)).toBeUndefined();
    await expect(chain.commit(bob, "text")).rejects.toMatchObject({ code: "AccountNotAllowedCommit" });
    await expect(chain.setWeights(bob, toUidMap({ 0: 1 }))).rejects.toThrow(/has no UID/);
    await expect(chain.setWeights(owner, toUidMap({ 9: 1 }))).rejects.toMatchObject({
      code: "UidVecContainInvalidOne",
    });
  });

  test("is identified by the hash of block 0", async (context) => {
    const { chain, advance } = await createFixture(context);
    const genesisHash = await chain.getGenesisHash();
    advance(2);
    expect(genesisHash).toMatch(/^0x[0-9a-f]{64}$/);
    expect([await chain.getGenesisHash(), await chain.getBlockHash(0)]).toEqual([genesisHash, genesisHash]);
  });

  test("returns a block's own timestamp after the chain has stalled for an hour", async (context) => {
    const { chain, advance } = await createFixture(context);
    const blockTime = new Date("2030-01-01T00:00:05.123Z");
    vi.useFakeTimers({ toFake: ["Date"], now: blockTime });
    onTestFinished(() => vi.useRealTimers());
    advance(1);
    const { number } = await chain.getHead();
    vi.setSystemTime(new Date("2030-01-01T01:00:00Z"));
    advance(2);
    expect(await chain.getBlockTime(number)).toEqual(blockTime);
  });

  test("a hotkey swap preserves the registration, and a reassigned UID gets a new one", async (context) => {
    const { chain, registerSigner, swapHotkey, recycle } = await createFixture(context);
    const alice = await registerSigner("alice");
    const firstCommitment = await chain.commit(alice, "first");
    const registration = (await chain.getMetagraph()).registrationsByHotkey.get(alice.address);
    const champion = { hotkey: alice.address, registration };
    expect(registration).toMatch(/^1@\d+$/);

    const successor = await swapHotkey(alice.address, "successor");
    const secondCommitment = await chain.commit(successor, "second");
    const metagraph = await chain.getMetagraph();
    expect([metagraph.uids.get(alice.address), metagraph.uids.get(successor.address)]).toEqual([undefined, 1]);
    expect(findCurrentHotkey(metagraph, champion)).toBe(successor.address);
    expect(findCurrentHotkey(metagraph, { hotkey: successor.address, registration: null })).toBe(successor.address);
    expect((await chain.listCommitments()).commitments).toEqual([firstCommitment, secondCommitment]);
    expect(await chain.getCommitmentRegistration(firstCommitment)).toBe(registration);
    expect(await chain.getCommitmentRegistration(secondCommitment)).toBe(registration);
    await expect(chain.commit(alice, "third")).rejects.toMatchObject({ code: "AccountNotAllowedCommit" });

    const newcomer = recycle(successor.address, "newcomer");
    const recycledMetagraph = await chain.getMetagraph();
    expect(recycledMetagraph.registrationsByHotkey.get(newcomer)).toMatch(/^1@\d+$/);
    expect(findCurrentHotkey(recycledMetagraph, champion)).toBeUndefined();
    expect(await chain.getCommitmentRegistration(secondCommitment)).toBe(registration);
  });

  test("swapping the owner's hotkey moves the ownership", async (context) => {
    const { chain, swapHotkey } = await createFixture(context);
    const successor = await swapHotkey((await chain.getMetagraph()).owner, "successor");
    expect((await chain.getMetagraph()).owner).toBe(successor.address);
  });

  test("omits a reassigned UID from stored weights, which still match the submitted ones", async (context) => {
    const { chain, registerSigner, recycle } = await createFixture(context);
    const [alice, validator] = [await registerSigner("alice"), await registerSigner("validator")];
    const shares = toUidMap({ 0: 0.7, 1: 0.3 });
    await chain.setWeights(validator, shares);
    recycle(alice.address, "newcomer");
    const { weights } = await chain.getWeights(validator.address);
    expect(weights).toEqual(toUidMap({ 0: 65_535 }));
    expect([[1], []].map((uids) => isSameWeights(weights, toChainWeights(shares), uids))).toEqual([true, false]);
  });

  test("sets plaintext weights, and updates them only after the rate limit expires", async (context) => {
    const { chain, registerSigner, advance, configure } = await createFixture(context);
    const validator = await registerSigner("validator");
    const setResult = await chain.setWeights(validator, toUidMap({ 0: 0.7, 1: 0.3 }));
    const initialState = { lastUpdateBlock: setResult.block, weights: toUidMap({ 0: 65_535, 1: 28_086 }) };
    expect(setResult.outcome).toBe("set");
    expect(await chain.getWeights(validator.address)).toEqual(initialState);

    configure({ rateLimitBlocks: 10 });
    advance(setResult.block + 9 - (await chain.getHead()).number);
    const rateLimitedResult = await chain.setWeights(validator, toUidMap({ 0: 1 }));
    expect(rateLimitedResult).toEqual({ outcome: "rate-limited", retryBlock: setResult.block + 10 });
    expect(await chain.getWeights(validator.address)).toEqual(initialState);
    advance(1);
    expect((await chain.setWeights(validator, toUidMap({ 0: 1 }))).outcome).toBe("set");
    expect((await chain.getWeights(validator.address)).weights).toEqual(toUidMap({ 0: 65_535 }));
  });

  test("timelocks weights, which appear at the reveal block", async (context) => {
    const { chain, registerSigner, advance, configure } = await createFixture(context);
    const validator = await registerSigner("validator");
    configure({ commitReveal: true, tempoBlocks: 20 });
    const pendingResult = await chain.setWeights(validator, toUidMap({ 0: 0.7, 1: 0.3 }));
    expect(pendingResult).toMatchObject({ outcome: "pending-reveal", revealBlock: 20 });
    advance(19 - pendingResult.block);
    expect(await chain.getWeights(validator.address)).toEqual({
      lastUpdateBlock: pendingResult.block,
      weights: new Map(),
    });
    advance(1);
    expect((await chain.getWeights(validator.address)).weights).toEqual(toUidMap({ 0: 65_535, 1: 28_086 }));
  });

  test("returns signers whose signatures are valid and deterministic", async (context) => {
    const { registerSigner } = await createFixture(context);
    const [alice, bob] = [await registerSigner("alice"), await registerSigner("bob")];
    const message = Buffer.from("a record");
    expect(alice.sign(message)).toEqual(alice.sign(message));
    expect(verifySignature(alice.address, message, alice.sign(message))).toBe(true);
    expect(verifySignature(alice.address, message, bob.sign(message))).toBe(false);
    expect(verifySignature(alice.address, Buffer.from("another"), alice.sign(message))).toBe(false);
  });
});
