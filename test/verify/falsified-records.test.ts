// Incorrect records that carry a valid validator signature.
import { expect, test } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { getCompetition } from "../../src/competitions/registry.ts";
import { verify } from "../../src/verify/verify.ts";
import { buildChampions, createRulebook, createSeason, publishSeason } from "../records/season.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";

async function findProblem(season) {
  const { dir: directory } = await publishSeason(createFastTestDirectory(), season);
  return (await verify({ store: directory, getCompetition })).stores[0].problem;
}

// Event 3 is a one-round defence: the king solves 4 of 8 units, and the challenger 2.
test.each([
  [
    "a success that the scores do not count",
    ({ units }) => Object.assign(units[3], { challenger_success: true, outcome: "challenger" }),
    "scores.challenger",
  ],
  [
    "a unit given to the wrong side",
    ({ units }) => Object.assign(units[1], { outcome: "challenger" }),
    "unit place_block-01: outcome",
  ],
  ["a success that is not a boolean", ({ units }) => Object.assign(units[3], { king_success: "no" }), "king_success"],
  [
    "a scene that was not dealt",
    ({ units }) => Object.assign(units[5], { scene_seed: 7 }),
    "unit drop_ball-01: the unit differs",
  ],
  [
    "a demonstration that was not dealt",
    ({ units }) => Object.assign(units[0], { demo_seed: 7 }),
    "unit place_block-00",
  ],
  ["an omitted unit", ({ units }) => units.pop(), "is missing unit drop_ball-03"],
  ["an extra unit", ({ units }) => units.push(units[0]), "has 9 units"],
  [
    "a seed that does not deal its units",
    ({ seed }) => Object.assign(seed, { hash: `0x${"1".repeat(64)}` }),
    "differs from the one that the seed deals",
  ],
  ["a void unit that keeps its result", ({ units }) => Object.assign(units[0], { void: true }), "has no result"],
  [
    "an incorrect score",
    ({ scores }) => Object.assign(scores.king, { average: 0.51 }),
    "scores.king.average is 0.51, but its units give 0.5",
  ],
  ["an incorrect dethroned flag", (event) => Object.assign(event, { dethroned: true }), "dethroned is true"],
  ["an incorrect reason", ({ verdict }) => Object.assign(verdict, { reason: "margin-met" }), "verdict.reason"],
  [
    "an incorrect interval",
    ({ verdict }) => Object.assign(verdict, { delta_interval: [-26, -24] }),
    "verdict.delta_interval",
  ],
  ["no verdict", (event) => Object.assign(event, { verdict: null }), "verdict is null"],
  ["a forfeit by a side that scored", ({ king }) => Object.assign(king, { forfeit: "gone" }), "a forfeit scores 0"],
  ["one unit forfeited", ({ units }) => Object.assign(units[3], { king_error: "forfeit" }), "did not forfeit"],
  ["an incorrect runs_per_task", (event) => Object.assign(event, { runs_per_task: 10 }), "runs_per_task is 10"],
  ["a refused side that played", ({ king }) => Object.assign(king, { refused: "gone" }), "king.refused"],
  ["a forfeit note without a forfeit", ({ notes }) => notes.push("king forfeit: gone"), "notes.0"],
  ["a void_reason on a non-void unit", ({ units }) => Object.assign(units[2], { void_reason: "x" }), "void is false"],
  [
    "a duplicate that played",
    ({ king, challenger }) => Object.assign(challenger, { weights_sha256: king.weights_sha256 }),
    "is a duplicate of the entry in event 2",
  ],
  ["an incorrect id", (event) => Object.assign(event, { duel_id: computeSha256("other") }), "duel_id"],
  [
    "another repository under the same key",
    ({ challenger }) => Object.assign(challenger, { repo: "a/b" }),
    "challenger.key",
  ],
  [
    "other weights for the king",
    ({ king }) => Object.assign(king, { weights_sha256: computeSha256("other") }),
    "king.weights_sha256",
  ],
  [
    "an unpublished margin",
    (event) => Object.assign(event, { rules: { ...event.rules, margin: 50 } }),
    "the rules differ",
  ],
  [
    "a seed block that is too early",
    ({ challenger }) => Object.assign(challenger, { commit_block: 31 }),
    "seed.block is 31",
  ],
  [
    "a seed block that is too late",
    ({ challenger }) => Object.assign(challenger, { commit_block: 29 }),
    "seed.block is 31",
  ],
])("a signed event with %s fails", async (_, falsify, expectedMessage) => {
  const season = createSeason({ files: false, rulebook: createRulebook({ rule: "margin" }) });
  falsify(season.events[2]);
  const { place: location, message } = await findProblem(season);
  expect(location).toContain(season.events[2].event_id);
  expect(`${location}: ${message}`).toContain(expectedMessage);
});

test.each([
  ["a duel against a king that was never crowned", 1, "line 2", "king.key"],
  ["a genesis while there is a king", 3, "line 4", "requires that there is no king"],
])("%s fails", async (_, droppedIndex, line, expectedMessage) => {
  const season = createSeason({ files: false });
  season.events.splice(droppedIndex, 1);
  expect(await findProblem(season)).toEqual({
    place: `index-0000.jsonl ${line}`,
    message: expect.stringContaining(expectedMessage),
  });
});

test("under `confirm`, a duel may neither stop early nor continue after a final verdict", async () => {
  const createConfirmSeason = () =>
    createSeason({ files: false, steps: [0.5, 0.75], rulebook: createRulebook({ rule: "confirm" }) });
  expect(createConfirmSeason().events[1].verdict.rounds).toBeGreaterThan(1);
  expect(await findProblem(createConfirmSeason())).toBeNull();
  const [early, late] = [createConfirmSeason(), createConfirmSeason()];
  early.events[1].units.splice(-8);
  late.events[1].units.push(...late.events[1].units.slice(-8));
  expect((await findProblem(early)).message).toContain("is missing unit");
  expect((await findProblem(late)).message).toContain("the verdict was final after");
});

test.each([
  ["a larger share", ({ champions }) => Object.assign(champions[0], { share: 0.2 }), "champions.0.share"],
  ["another hotkey", ({ champions }) => Object.assign(champions[1], { hotkey: "friend" }), "champions.1.hotkey"],
  [
    "a vacated king still paid",
    ({ champions }) => Object.assign(champions[2], { burned: false }),
    "champions.2.burned",
  ],
  ["an omitted champion", ({ champions }) => champions.pop(), "champions.3"],
  ["an unpublished split", (file) => Object.assign(file, { split: [1] }), "split"],
])("signed champions with %s fail", async (_, falsify, expectedMessage) => {
  const season = createSeason({ files: false });
  const champions = buildChampions(season);
  falsify(champions);
  expect(await findProblem({ ...season, champions })).toEqual({
    place: "champions.json",
    message: expect.stringContaining(expectedMessage),
  });
});

test("a genesis that its entry forfeited fails", async () => {
  const season = createSeason({ files: false, steps: [0] });
  Object.assign(season.events[0].king, { forfeit: "it never started", refused: "it never started" });
  expect((await findProblem(season)).message).toBe("a genesis cannot have a forfeit");
});

// Entry 1 was crowned and later dethroned, entry 2 vacated, and entry 3 lost in event 3.
test.each([
  ["crowned by an event that it lost", 3, { status: "crowned" }, 'status is "crowned", but event 3 has "duelled"'],
  ["refused, though it played", 3, { status: "refused" }, 'status is "refused"'],
  [
    "refused, with no event_id",
    3,
    { status: "refused", event_id: null },
    'status is "refused", which contradicts event 3',
  ],
  ["owned by another hotkey", 3, { hotkey: "friend" }, "hotkey is"],
  ["having another digest", 3, { digest: computeSha256("other") }, "digest is"],
  ["committed at another block", 3, { block: 5 }, "block is 5"],
  ["forfeited", 3, { reason: "it crashed" }, "reason is"],
  ["vacated, after it was dethroned", 1, { status: "vacated" }, 'status is "vacated"'],
  ["still crowned, after its vacate", 2, { status: "crowned", reason: null }, "which contradicts event 4"],
])("an entry recorded as %s fails", async (_, id, falsify, expectedMessage) => {
  const season = createSeason({ files: false });
  const champions = buildChampions(season);
  Object.assign(season.entries[id - 1], falsify);
  expect(await findProblem({ ...season, champions })).toEqual({
    place: `entries/page-0000.json, entry ${id}`,
    message: expect.stringContaining(expectedMessage),
  });
});
