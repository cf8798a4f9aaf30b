import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, test } from "vitest";
import { createStallError } from "../../../src/base/clock/run-clock.ts";
import { HarnessFault } from "../../../src/base/faults.ts";
import { retryAfterHostStall } from "../../../src/validator/run.ts";
import { serializeJobError, unwrapJobResult } from "../../../src/work/work.ts";
import { createFastTestDirectory } from "../../support/fast-directory.ts";
import { createToyArena } from "../../support/toy-arena.ts";

/** The next `stallCount` jobs fail as they would in a thread or on a worker. */
function injectStalls(arena, stallCount) {
  let remainingCount = stallCount;
  const stall = createStallError({ pausedMs: 40_000, starvedMs: 0, clockStepMs: 0 });
  arena.beforeJob = async () => remainingCount-- > 0 && unwrapJobResult(serializeJobError(stall));
}

test("host stalls do not count toward max_faults, and end a --once run only at the tenth in a row", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { validator: { max_faults: 1 } });
  await arena.submit("ann", { skill: 0.5 });
  injectStalls(arena, 19);
  await expect(arena.drain()).rejects.toThrow("the host stalled");
  expect(arena.state.entries.get(1)).toMatchObject({ status: "queued", faultCount: 0 });
  await arena.drain();
  expect(arena.getStatuses()).toEqual(["crowned"]);
});

test("a stall while the king is tried under new settings is retried", async () => {
  await using arena = createToyArena(createFastTestDirectory());
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  await arena.restart();
  arena.document = { toy: { edition: 2 } };
  injectStalls(arena, 2);
  await expect(arena.open()).rejects.toThrow("the host stalled");
  await retryAfterHostStall(arena.open, arena.log);
  expect(arena.readPublished("manifest.json").rules.settings.edition).toBe(2);
});

test("a fault's cause is logged and never published", async () => {
  await using arena = createToyArena(createFastTestDirectory(), { validator: { max_faults: 1 } });
  const logLines = [];
  arena.log = pino({}, { write: (line) => logLines.push(line) });
  const fault = new HarnessFault("the simulator failed", { cause: new Error("held-out text") });
  arena.beforeJob = async () => unwrapJobResult(serializeJobError(fault));
  await arena.submit("ann", { skill: 0.5 });
  await arena.drain();
  const publishedText = readdirSync(arena.store, { recursive: true, withFileTypes: true })
    .filter((file) => file.isFile())
    .map((file) => readFileSync(join(file.parentPath, file.name), "utf8"))
    .join();
  expect(logLines.join()).toContain("held-out text");
  expect(publishedText).toContain("the simulator failed");
  expect(publishedText).not.toContain("held-out text");
});
