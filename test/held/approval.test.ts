import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { playStandings } from "../../src/classroom/standings.ts";
import { formatStandings, formatStandingsCsv, serializeStandings } from "../../src/cli/output/classroom.ts";
import { submitOperatorRequest } from "../../src/validator/approval.ts";
import { CompetitionState } from "../../src/validator/state/competition-state.ts";
import { verify } from "../../src/verify/verify.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toy, toyPlugin } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const HELD = { hold: "inconclusive", provisional: "unreviewed" };

/** An entry's `hold` and `provisional` become its admission's. `arena.admissionOverrides` applies to every admission. */
function createArena() {
  async function admit(directory, context) {
    const admitted = await toy.admit(directory, context);
    const { hold, provisional } = admitted.report;
    return arena.refusal ?? { ...admitted, hold, provisional, ...arena.admissionOverrides };
  }
  const arena = createToyArena(createFastTestDirectory(), { toy: {} }, { competition: { admit } });
  onTestFinished(() => arena[Symbol.asyncDispose]());
  return Object.assign(arena, {
    request: async (action, id) => submitOperatorRequest((await arena.open()).config, { action, id }),
    async submitAndDrain(...args) {
      await arena.submit(...args);
      await arena.drain();
    },
    listStates: () =>
      arena.getStatuses().map((status, index) => `${status} ${arena.state.entries.get(index + 1).spent}`),
    playStandings: async (options) => playStandings((await arena.open()).contexts[0], options),
    verify: async () => (await verify({ store: arena.store, getCompetition: () => toyPlugin })).stores[0],
  });
}

test("a held entry is unspent, does not block the queue, and plays once approved", async () => {
  const arena = createArena();
  await arena.submit("ada", { skill: 0.9, ...HELD });
  await arena.submitAndDrain("bob", { skill: 0.3 });
  expect(arena.listStates()).toEqual(["held 0", "crowned 1"]);
  expect(await arena.verify()).toMatchObject({ problem: null, notes: [] });
  await arena.request("approve", 1);
  await expect(arena.request("reject", 1)).rejects.toThrow("the opposite request for entry 1 is pending");
  // Approval also covers a later admission.
  arena.state.entries.update(1, { artifact: null, basis: null });
  await arena.drain();
  expect([arena.getKingRepo(), ...arena.listStates()]).toEqual(["ada/entry", "crowned 1", "crowned 1"]);
  expect(arena.readEvents()[1].challenger.provisional).toBe("unreviewed");
  expect(await arena.verify()).toMatchObject({
    problem: null,
    notes: [expect.stringMatching(/^the scores of ada\/entry@\w+ are provisional: unreviewed$/)],
  });
  expect(readdirSync(join(arena.dir, "state")).filter((name) => name.startsWith("request"))).toEqual([]);
});

test("holds refund at most submissions_per_hotkey attempts, and approval respects the limit", async () => {
  const arena = createArena();
  for (const salt of [1, 2, 3]) await arena.submitAndDrain("ada", { skill: 0.5, salt, ...HELD });
  expect(arena.listStates()).toEqual(["held 0", "held 1", "refused 0"]);
  await expect(arena.request("approve", 1)).rejects.toThrow("no submission left (submissions_per_hotkey = 1)");
  await arena.request("approve", 2);
  await arena.drain();
  expect(arena.listStates()).toEqual(["held 0", "crowned 1", "refused 0"]);
});

test("standings rank no held or rejected entry, nor its copy, and mark provisional scores", async () => {
  const arena = createArena();
  await arena.submit("ada", { skill: 0.9, ...HELD });
  await arena.submit("bob", { skill: 0.9, ...HELD, comment: "a copy" });
  await arena.submit("cy", { skill: 0.3, provisional: "unreviewed" });
  const listRows = ({ standings }) => standings.map(({ status, rank }) => [status, rank]);
  const result = await arena.playStandings();
  expect(listRows(result)).toEqual([
    ["ranked", 1],
    ["held", null],
    ["held", null],
  ]);
  expect(serializeStandings(result).standings.map(({ provisional }) => provisional)).toEqual([
    "unreviewed",
    null,
    null,
  ]);
  expect(formatStandings(result)).toMatch(/provisional: unreviewed.*validator approve 1/s);
  expect(formatStandingsCsv(result)).toMatch(/,"provisional"\r\n.*,"unreviewed"\r\n/);
  await arena.request("reject", 1);
  await arena.restart();
  expect(listRows(await arena.playStandings({ readmit: true }))).toEqual([
    ["ranked", 1],
    ["refused", null],
    ["refused", null],
  ]);
  expect(arena.listStates()[0]).toBe("refused 1");
});

test("a king's readmission is never held", async () => {
  const arena = createArena();
  await arena.submitAndDrain("ada", { skill: 0.5 });
  await arena.restart();
  Object.assign(arena, { admissionOverrides: HELD, document: { toy: { edition: 2 } } });
  await arena.drain();
  expect(arena.state.getKing()).toMatchObject({ status: "crowned", provisional: "unreviewed" });
});

test("rejecting a king that cannot be rebuilt vacates it and resumes the queue", async () => {
  const arena = createArena();
  await arena.submitAndDrain("ada", { skill: 0.9 });
  await arena.submit("bob", { skill: 0.3 });
  arena.state.entries.update(1, { artifact: null });
  arena.beforeJob = async () => {
    if (arena.state.getOpenDuel()) arena.refusal = { refused: "train.sh failed" };
  };
  expect((await arena.step()).reason).toContain("tiltyard validator reject 1");
  Object.assign(arena, { refusal: undefined, beforeJob: async () => {} });
  await arena.request("reject", 1);
  await arena.drain();
  expect(arena.readEvents().map(({ kind }) => kind)).toEqual(["genesis", "vacate", "genesis"]);
  expect([arena.getKingRepo(), (await arena.verify()).problem]).toEqual(["bob/entry", null]);
  await expect(arena.request("reject", 1)).rejects.toThrow("only a held entry or the current king");
  await expect(arena.request("approve", 2)).rejects.toThrow("only a held entry can be approved");
  await expect(arena.request("approve", 3)).rejects.toThrow("this arena has no entry 3");
});

test("a king that fails under new settings can be rejected at start-up", async () => {
  const arena = createArena();
  await arena.submitAndDrain("ada", { skill: 0.9 });
  await arena.request("reject", 1);
  await arena.restart();
  Object.assign(arena, { refusal: { refused: "train.sh failed" }, document: { toy: { edition: 2 } } });
  await arena.open();
  expect([arena.getStatuses(), (await arena.verify()).problem]).toEqual([["vacated"], null]);
});

test("an id that two competitions use requires --competition", async () => {
  const arena = createArena();
  await arena.submitAndDrain("ada", { skill: 0.9, ...HELD });
  const { config, database } = await arena.open();
  const { key, repo, revision, hotkey, block, digest, status, reason, spent } = arena.state.entries.get(1);
  const otherState = new CompetitionState(database, "other");
  otherState.entries.add({ key, repo, revision, hotkey, block, digest, status, reason, spent });
  const otherCompetition = { ...config.competitions[0], plugin: { rules: { name: "other" } } };
  const submitRequest = (competition) =>
    submitOperatorRequest(
      { ...config, competitions: [...config.competitions, otherCompetition] },
      { competition, action: "reject", id: 1 },
    );
  await expect(submitRequest()).rejects.toThrow("toy and other each have an entry 1; choose one with --competition");
  await expect(submitRequest("absent")).rejects.toThrow("this arena does not run absent");
  await submitRequest("other");
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["held"]);
});

test("derives provisional and holds from the reports of the first release", async () => {
  const arena = createArena();
  const report = {
    machine: { isolated: true },
    receipt: { decision: "provisional" },
    evidence: { control: { seed: "0", inconclusive: "train.sh failed" } },
  };
  await arena.submitAndDrain("ada", { skill: 0.5, ...report });
  await arena.submit("bob", { skill: 0.9, ...report });
  // Admits the second entry without a duel.
  await arena.playStandings();
  await arena.restart();
  await arena.drain();
  expect(arena.listStates()).toEqual(["crowned 1", "held 0"]);
  expect((await arena.verify()).notes).toEqual([
    expect.stringContaining("provisional: the code was not reviewed, the control replay was inconclusive"),
  ]);
});
