// `verify` must report no false positive for any store that a validator writes.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { HarnessFault } from "../../src/base/faults.ts";
import { verify } from "../../src/verify/verify.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toyPlugin } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const verifyStore = async (store, options) =>
  (await verify({ store, getCompetition: () => toyPlugin, ...options })).stores[0];

test("a season with forfeits, voids, faults, duplicates and rule changes verifies after each step", async () => {
  const toy = { submissions_per_hotkey: 2 };
  await using arena = createToyArena(createFastTestDirectory(), {
    toy,
    hub: { grace_seconds: 0 },
    validator: { max_faults: 1 },
  });
  const stepAndVerify = async () => {
    await arena.step();
    expect(await verifyStore(arena.store, { chain: arena.dir })).toMatchObject({ problem: null, status: "verified" });
  };
  const submitAndVerify = (hotkey, entry, repo) => arena.submit(hotkey, entry, repo).then(stepAndVerify);
  const failOnce = (kind) => {
    arena.beforeJob = async (job) => {
      if (job.kind !== kind) return;
      arena.beforeJob = async () => {};
      throw new HarnessFault("a worker died");
    };
  };

  await submitAndVerify("ann", { forfeits: "at genesis" });
  await submitAndVerify("ann", { skill: 0.2 }, "ann/second");
  await submitAndVerify("bob", { skill: 1, voidsBelow: 0.5 });
  await submitAndVerify("cy", { forfeits: "in a duel" });
  failOnce("play");
  await submitAndVerify("di", { skill: 0.4, voidsBelow: 0.1 });
  await submitAndVerify("eve", { skill: 0.2, comment: "a copy" });
  await arena.restart();
  Object.assign(toy, { rule: "confirm", share: 0.5, split: [2, 1], edition: 2 });
  await stepAndVerify();
  await arena.hub.makePrivate("di/entry");
  await stepAndVerify();
  await submitAndVerify("bob", { skill: 0.5 }, "bob/second");
  await arena.submit("fay", { skill: 0.1 });
  arena.beforeJob = async ({ kind }) => kind === "play" && arena.hub.makePrivate("bob/second");
  await stepAndVerify();
  arena.chain.deregister(await arena.getAddress("fay"));
  await arena.step();
  expect((await verifyStore(arena.store)).problem).toBeNull();

  expect(arena.getStatuses().join()).toBe("refused,crowned,void,duelled,vacated,duplicate,crowned,crowned");
  expect(arena.readEvents().map(({ block }) => block)).toEqual([2, 4, 6, 7, 8, 9]);
  expect(arena.readEvents().at(-1).king.forfeit).toContain("does not show");
});

test("entries are signed again when the validator's hotkey changes before its first event", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { refuse: "no" });
  await arena.drain();
  await arena.restart();
  const otherSigner = await arena.chain.loadSigner({ hotkey: "other" });
  arena.chain.loadSigner = async () => otherSigner;
  await arena.open();
  expect((await verifyStore(arena.store, { signer: otherSigner.address })).problem).toBeNull();
});

test("a host's HTML fallback page is treated as a missing file", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  const server = createServer(({ url }, response) => {
    const file = join(arena.dir, url);
    response.setHeader("content-type", "text/html; charset=utf-8");
    response.end(existsSync(file) ? readFileSync(file) : "\n<!doctype html><title>Tiltyard</title>");
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  expect(await verifyStore(`http://127.0.0.1:${server.address().port}`)).toMatchObject({
    problem: null,
    head: { seq: 1 },
  });
});

test("a commitment repeated after the event's commit_block is listed in not_checked", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  const entry = await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  const { block } = await arena.commit("ann", entry);
  expect(await verifyStore(arena.store, { chain: arena.dir })).toMatchObject({
    problem: null,
    not_checked: expect.arrayContaining([
      expect.stringContaining(`the chain stores that commitment at block ${block}`),
    ]),
  });
});
