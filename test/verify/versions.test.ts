// Stores that other versions of Tiltyard wrote.
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCompetition } from "../../src/competitions/registry.ts";
import { verify } from "../../src/verify/verify.ts";
import { createRulebook, createSeason, publishSeason } from "../records/season.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toyPlugin } from "../support/toy.ts";

// The first release of format 1 wrote these. If one stops verifying, fix the code; never regenerate them.
const FORMAT_1 = join(import.meta.dirname, "../fixtures/stores/format-1");

test.each([
  ["toy", "728e1d2e33abec969a82846ca9bc0915805ce8b96141237c3a4a5fd50ebd2d0f", () => toyPlugin, false],
  ["babylm", "cabd2722d009759e6975c8ecfdcd36b38b57e779a89f897177cd8069247f32d6", getCompetition, false],
  ["vector", "43623abe26826cdd221b22fb4c9a46507c24233f99fdf466032c7f93ab49f193", getCompetition, true],
])("a %s store of format 1 still verifies", async (name, head, findPlugin, replay) => {
  const { stores } = await verify({ store: join(FORMAT_1, name), head, getCompetition: findPlugin, replay });
  expect(stores).toMatchObject([{ status: "verified", problem: null, cannot_check_here: [] }]);
});

test("an unknown competition is incomplete, but its signatures are checked", async () => {
  const { status, stores } = await verify({ store: join(FORMAT_1, "toy"), getCompetition, replay: true });
  expect(status).toBe("incomplete");
  expect(stores[0].cannot_check_here).toEqual([expect.stringContaining('the competition "toy"')]);
  expect(stores[0].checked.join()).toContain("every signature");
  expect(stores[0].checked.join()).not.toContain("scores");
});

test.each([
  ["task", { tasks: ["juggle"] }, 'no task "juggle"'],
  ["setting", { gravity: 1.6 }, "gravity"],
])("an unknown %s is incomplete, and does not mask other failures", async (_, unknownSettings, expectedMessage) => {
  const rulebook = createRulebook();
  Object.assign(rulebook.settings, unknownSettings);
  const season = createSeason({ rulebook, files: false });
  const publishAndVerify = async () => {
    const { dir: directory } = await publishSeason(createFastTestDirectory(), season);
    return (await verify({ store: directory, getCompetition, replay: true })).stores[0];
  };
  expect(await publishAndVerify()).toMatchObject({
    status: "incomplete",
    cannot_check_here: [expect.stringContaining(expectedMessage)],
  });
  season.events.splice(1, 1);
  expect((await publishAndVerify()).status).toBe("failed");
});
