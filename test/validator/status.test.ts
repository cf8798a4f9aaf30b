import { expect, test } from "vitest";
import { formatSeasonResult, readSeasonResult } from "../../src/cli/output/season.ts";
import { hasDeferredEntries, ingestCommitments } from "../../src/validator/queue/intake.ts";
import { readSeasonStatus } from "../../src/validator/season-status.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createToyArena } from "../support/toy-arena.ts";

test("the status marks provisional scores and lists held entries, which do not keep --once running", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.75 });
  await arena.drain();
  const { config, contexts } = await arena.open();
  arena.state.entries.update(1, { provisional: "no reviewer is configured" });
  await arena.submit("bob", { skill: 1 });
  await arena.submit("cat", { skill: 0.25 });
  await ingestCommitments(contexts[0]);
  arena.state.entries.overwrite(2, { status: "held", spent: 0, reason: "the control replay was inconclusive" });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned", "held", "duelled"]);
  expect(hasDeferredEntries(contexts[0])).toBe(false);

  const { json, text } = await readSeasonResult(config, arena.chain);
  const commands = { approve: "tiltyard validator approve 2", reject: "tiltyard validator reject 2" };
  expect(json.competitions[0]).toMatchObject({
    king: { provisional: "no reviewer is configured" },
    held: [{ id: 2, reason: "the control replay was inconclusive", commands }],
    entries: [{}, {}, { provisional: null, king_provisional: "no reviewer is configured" }],
  });
  expect(text).toMatch(/king +75\.0 \(provisional\)/);
  expect(text).toMatch(/duelled +25\.0 +75\.0 \(provisional\)/);
  expect(text).toContain("entry 1: its score is provisional: no reviewer is configured");
  expect(text).toContain(`entry 2: held until you run \`${commands.approve}\` or \`${commands.reject}\``);

  const status = await readSeasonStatus(config, arena.chain);
  status.competitions.push({ ...status.competitions[0], competition: "other" });
  expect(formatSeasonResult(status).text).toContain("`tiltyard validator approve 2 --competition other`");
});
