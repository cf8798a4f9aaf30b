import { expect, test } from "vitest";
import { ChainOutage } from "../../src/chain/chain.ts";
import { runValidator } from "../../src/validator/run.ts";
import { getRewardConfigs } from "../../src/validator/state/competition-state.ts";
import { updateWeightsHealth, WeightSetter } from "../../src/validator/weights/setter.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createToyArena } from "../support/toy-arena.ts";

async function createArenaWithSetter() {
  const arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  await arena.drain();
  const { database, signer, config } = await arena.open();
  const weightsEvents = [];
  const setter = new WeightSetter({
    chain: arena.chain,
    signer,
    database,
    rewardConfigs: getRewardConfigs(config),
    intervalBlocks: 360,
    onEvent: (event) => weightsEvents.push(event),
  });
  const getUid = async (hotkey) => (await arena.chain.getMetagraph()).uids.get(await arena.getAddress(hotkey));
  const getChainWeights = async () => Object.fromEntries((await arena.chain.getWeights(signer.address)).weights);
  return Object.assign(arena, { weightsEvents, getUid, getChainWeights, poll: () => setter.poll() });
}

test("weights are set at start-up and then every 360 blocks, with the rest burned to the owner", async () => {
  await using arena = await createArenaWithSetter();
  for (const blockCount of [0, 359, 1, 359, 1]) {
    arena.chain.advance(blockCount);
    await arena.poll();
  }
  expect(arena.weightsEvents.map(({ block }) => block - arena.weightsEvents[0].block)).toEqual([0, 360, 720]);
  expect(await arena.getChainWeights()).toEqual({ 0: 65535, [await arena.getUid("ann")]: 28086 });
});

test("a champion's share is burned when its UID is reassigned", async () => {
  await using arena = await createArenaWithSetter();
  await arena.poll();
  arena.chain.recycle(await arena.getAddress("ann"), { hotkey: "newcomer" });
  await arena.poll();
  expect(await arena.getChainWeights()).toEqual({ 0: 65535 });
});

test("after two crownings in one rate-limit window, the latest weights are set when it ends", async () => {
  await using arena = await createArenaWithSetter();
  await arena.poll();
  arena.chain.configure({ rateLimitBlocks: 100 });
  for (const [hotkey, skill] of [
    ["bob", 0.5],
    ["cat", 0.75],
  ]) {
    await arena.submit(hotkey, { skill });
    await arena.drain();
    await arena.poll();
  }
  expect(arena.weightsEvents.map(({ type }) => type)).toEqual(["set", "rate-limited"]);
  arena.chain.advance(100);
  await arena.poll();
  expect(await arena.getChainWeights()).toEqual({
    0: 65535,
    [await arena.getUid("cat")]: 12483,
    [await arena.getUid("bob")]: 9362,
    [await arena.getUid("ann")]: 6241,
  });
});

test("a UID reassigned between commit and reveal is logged, and the next weights are correct", async () => {
  await using arena = await createArenaWithSetter();
  arena.chain.configure({ commitReveal: true, tempoBlocks: 50 });
  const [hotkey, uid] = [await arena.getAddress("ann"), await arena.getUid("ann")];
  await arena.poll();
  arena.chain.recycle(hotkey, { hotkey: "newcomer" });
  for (const _ of [1, 2]) {
    arena.chain.advance(120);
    await arena.poll();
  }
  expect(arena.weightsEvents).toContainEqual(expect.objectContaining({ type: "uid-changed-hands", hotkey, uid }));
  expect(arena.weightsEvents.at(-1).type).toBe("revealed");
  expect(await arena.getChainWeights()).toEqual({ 0: 65535 });
});

test.each([
  ["recycle", ["pending-reveal", "uid-changed-hands", "revealed", "pending-reveal"]],
  ["swapHotkey", ["pending-reveal", "revealed"]],
])("%s just after the reveal is not a failed reveal", async (operation, expectedTypes) => {
  await using arena = await createArenaWithSetter();
  arena.chain.configure({ commitReveal: true, tempoBlocks: 50 });
  await arena.poll();
  arena.chain.advance(70);
  arena.chain[operation](await arena.getAddress("ann"), { hotkey: "successor" });
  await arena.poll();
  expect(arena.weightsEvents.map(({ type }) => type)).toEqual(expectedTypes);
});

test("with 250 ms blocks, a reveal has 30 s before it is reported as failed", async () => {
  await using arena = await createArenaWithSetter();
  const { number } = await arena.chain.getHead();
  Object.assign(arena.chain, {
    kind: "public",
    getBlockTime: async (blockNumber) => new Date(250 * blockNumber),
    setWeights: async () => ({ outcome: "pending-reveal", block: number, revealBlock: number }),
  });
  const failureCounts = [];
  for (const blockCount of [0, 119, 1]) {
    arena.chain.advance(blockCount);
    await arena.poll();
    failureCounts.push(arena.weightsEvents.filter(({ type }) => type === "reveal-failed").length);
  }
  expect(failureCounts).toEqual([0, 0, 1]);
});

test("a silently failed reveal is detected, and the weights are resubmitted", async () => {
  await using arena = await createArenaWithSetter();
  const { setWeights } = arena.chain;
  const { number } = await arena.chain.getHead();
  arena.chain.setWeights = async () => ({ outcome: "pending-reveal", block: number, revealBlock: number + 20 });
  await arena.poll();
  arena.chain.setWeights = setWeights;
  arena.chain.advance(40);
  await arena.poll();
  expect(arena.weightsEvents.map(({ type }) => type)).toEqual(["pending-reveal", "reveal-failed", "set"]);
});

test("a failed reveal is reported as a health error until weights are confirmed on the chain", () => {
  const health = {};
  const errors = ["reveal-failed", "pending-reveal", "rate-limited", "revealed"].map((type) => {
    updateWeightsHealth(health, { type, block: 7 });
    return health.error;
  });
  expect(errors).toEqual([...Array(3).fill("the weights submitted in block 7 were not revealed"), undefined]);
});

test("a call that times out is retried at the next poll", async () => {
  await using arena = await createArenaWithSetter();
  const { setWeights } = arena.chain;
  arena.chain.setWeights = () => Promise.reject(new ChainOutage("no answer"));
  await expect(arena.poll()).rejects.toThrow("no answer");
  arena.chain.setWeights = setWeights;
  await arena.poll();
  expect(arena.weightsEvents.map(({ type }) => type)).toEqual(["set"]);
});

test("weights are set every 360 blocks while a duel blocks the main thread, and /metrics and /health respond", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { validator: { poll_seconds: 0.02, metrics_port: 0 } });
  await arena.submit("ann", { skill: 0.5 });
  const validator = await arena.open();
  let url;
  validator.log = {
    warn() {},
    info: (fields) => {
      url ??= fields.url;
    },
  };
  const updateBlocks = [];
  const responses = {};
  arena.beforeJob = async (job) => {
    if (job.kind !== "play" || updateBlocks.length) return;
    responses.metrics = await (await fetch(`${url}/metrics`)).text();
    responses.health = await (await fetch(`${url}/health`)).json();
    for (const _ of [1, 2]) {
      arena.chain.advance(360);
      const { number } = await arena.chain.getHead();
      // The local chain answers without yielding to the event loop, so only another thread can end this wait.
      while ((await arena.chain.getWeights(validator.signer.address)).lastUpdateBlock < number) {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      }
      updateBlocks.push(number);
    }
  };
  await runValidator(validator, { once: true, weights: true, onFatalError: (error) => arena.stop.abort(error) });
  expect(updateBlocks[1] - updateBlocks[0]).toBe(360);
  expect((await arena.chain.getWeights(validator.signer.address)).weights.size).toBe(2);
  expect(responses.metrics).toContain('tiltyard_entries{competition="toy",status="queued"} 1');
  expect(responses.health).toEqual({ healthy: true, problems: [] });
});
