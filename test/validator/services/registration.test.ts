// Submissions are counted, and champions paid, by registration, which a hotkey swap preserves.
import { expect, test } from "vitest";
import { readSeasonResult } from "../../../src/cli/output/season.ts";
import { checkMayCommit, fetchHotkeyHistory } from "../../../src/miner/hotkey-history.ts";
import { readStore } from "../../../src/records/reader.ts";
import { setWeightsNow } from "../../../src/validator/weights/set-once.ts";
import { verify } from "../../../src/verify/verify.ts";
import { createFastTestDirectory } from "../../support/fast-directory.ts";
import { toyPlugin } from "../../support/toy.ts";
import { createToyArena } from "../../support/toy-arena.ts";

async function createArenaWithKing(document = {}) {
  const arena = createToyArena(createFastTestDirectory(), document);
  await arena.submit("ann", { skill: 0.25 });
  await arena.drain();
  return arena;
}

const swapHotkey = async (arena, hotkey, successor) =>
  arena.chain.swapHotkey(await arena.getAddress(hotkey), { hotkey: successor }).address;

const verifyArena = async (arena, options = { chain: arena.dir }) =>
  (await verify({ store: arena.store, getCompetition: () => toyPlugin, ...options })).stores[0];

/** Leaves the database as the migration from schema version 1 does. */
async function clearRegistrations(arena) {
  arena.state.database.run("UPDATE entries SET registration = NULL");
  arena.state.update({ genesisHash: null });
  await arena.restart();
}

test("a swap buys no submission, and the miner is told before committing", async () => {
  await using arena = await createArenaWithKing();
  const hotkey = await swapHotkey(arena, "ann", "ann2");
  const [{ rulebook }] = (await arena.open()).contexts;
  const view = { chain: arena.chain, rulebook, stores: new Map([["toy", readStore(arena.store)]]) };
  await expect(checkMayCommit(view, await fetchHotkeyHistory(view, hotkey), "")).rejects.toThrow(
    "before a hotkey swap",
  );
  await checkMayCommit(view, await fetchHotkeyHistory(view, await arena.getAddress("bob")), "");

  await arena.submit("ann2", { skill: 1 });
  await arena.drain();
  expect(arena.state.entries.get(2)).toMatchObject({
    status: "refused",
    spent: 0,
    reason: expect.stringContaining("submitted entry 1 before a hotkey swap"),
  });
});

test("committing and swapping before the validator has read the commitment buys no submission", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  const hotkey = await swapHotkey(arena, "ann", "ann2");
  await arena.submit("ann2", { skill: 1 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "refused"]);
  expect((await arena.getWeights()).weights).toEqual({ [hotkey]: 0.3 });
});

test("a commitment whose registration the node has pruned is refused and unspent", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.25 });
  arena.chain.getCommitmentRegistration = async () => undefined;
  await arena.drain();
  expect(arena.state.entries.get(1)).toMatchObject({
    status: "refused",
    spent: 0,
    reason: expect.stringContaining("is unknown"),
  });
});

test("the next owner of a UID has its own submission, and not the previous owner's share", async () => {
  await using arena = await createArenaWithKing();
  arena.chain.recycle(await arena.getAddress("ann"), { hotkey: "bob" });
  await arena.submit("bob", { skill: 0 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "duelled"]);
  expect(await arena.getWeights()).toEqual({ weights: {}, burn: 1 });
  expect((await verifyArena(arena, {})).status).toBe("verified");
});

test("a swap burns no share: the weights, the records, the status and verify agree", async () => {
  await using arena = await createArenaWithKing({ toy: { submissions_per_hotkey: 2 } });
  const committingHotkey = await arena.getAddress("ann");
  const hotkey = await swapHotkey(arena, "ann", "ann2");
  await arena.submit("ann2", { skill: 1 });
  await arena.drain();
  const { config, signer } = await arena.open();

  expect((await setWeightsNow(config, arena.chain, { dryRun: false })).weights).toEqual({
    [hotkey]: expect.closeTo(0.3),
  });
  const uid = (await arena.chain.getMetagraph()).uids.get(hotkey);
  expect(Object.fromEntries((await arena.chain.getWeights(signer.address)).weights)).toEqual({
    0: 65535,
    [uid]: 28086,
  });
  expect(arena.readPublished("champions.json").champions).toEqual([
    expect.not.objectContaining({ paid_hotkey: expect.anything() }),
    expect.objectContaining({ hotkey: committingHotkey, paid_hotkey: hotkey, burned: false }),
  ]);
  expect((await readSeasonResult(config, arena.chain)).text).toContain(`entry 1: its hotkey was swapped; ${hotkey}`);
  expect(await verifyArena(arena)).toMatchObject({
    status: "verified",
    checked: expect.arrayContaining(["each registration against the chain"]),
    not_checked: expect.arrayContaining([expect.stringContaining(`swapped for ${hotkey}`)]),
  });
});

test("verify rejects a validator that grants a submission for a swap", async () => {
  await using arena = await createArenaWithKing();
  await swapHotkey(arena, "ann", "ann2");
  arena.state.entries.listByEntrant = () => [];
  await arena.submit("ann2", { skill: 1 });
  await arena.drain();
  expect((await verifyArena(arena, {})).problem.message).toContain("had no submission left after event 1");
});

test("verify --chain rejects a false registration", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  arena.chain.getCommitmentRegistration = async () => "99@0";
  await arena.submit("ann", { skill: 0.25 });
  await arena.drain();
  expect((await verifyArena(arena)).problem.message).toContain('registration is "99@0", but the chain has');
});

test("an upgrade fills in registrations, including those of hotkeys that were already swapped", async () => {
  await using arena = await createArenaWithKing();
  const manifest = arena.readPublished("manifest.json");
  const hotkey = await swapHotkey(arena, "ann", "ann2");
  await clearRegistrations(arena);
  await arena.submit("ann2", { skill: 1 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "refused"]);
  expect((await arena.getWeights()).weights).toEqual({ [hotkey]: 0.3 });
  expect(arena.readPublished("manifest.json")).toEqual(manifest);
});

test("an entry that a swap bought before the upgrade is played, and the store still verifies", async () => {
  await using arena = await createArenaWithKing();
  await swapHotkey(arena, "ann", "ann2");
  await arena.submit("ann2", { skill: 1 });
  await arena.step();
  arena.state.entries.overwrite(2, { status: "queued", spent: 1, reason: null });
  await clearRegistrations(arena);
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "crowned"]);
  expect((await verifyArena(arena)).status).toBe("verified");
});
