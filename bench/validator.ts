// Measures step time against the number of events and queued entries. Usage: node bench/validator.ts

import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { computeSha256 } from "../src/base/hash.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { refOf } from "../src/ladder/ids.ts";
import { createToyArena } from "../test/support/toy-arena.ts";

const STEP_COUNT = 10;

/** Only the first `STEP_COUNT` queued entries are playable; the others are synthetic rows. */
async function createPopulatedArena(directory: string, eventCount: number, queuedCount: number) {
  const arena = createToyArena(directory, { toy: { units: 20 } });
  await arena.submit("king", { skill: 0.5 });
  await arena.submit("first", { skill: 0 });
  await arena.drain();
  for (let index = 0; index < STEP_COUNT; index++) await arena.submit(`miner${index}`, { skill: 0.25, salt: index });
  const { state } = arena;
  const duel = state.getEvent(2);
  const createEntry = (name: string, block: number, status: string) => ({
    ...refOf(`${name}/entry`, "0".repeat(40)),
    hotkey: name,
    block,
    digest: computeSha256(name),
    status,
    reason: null,
    spent: 1,
  });
  state.database.transaction(() => {
    for (let index = 3; index <= eventCount; index++) {
      state.addEvent({ ...duel, block: index, event_id: computeSha256(String(index)) });
      state.entries.add(createEntry(`old${index}`, 1, "duelled"));
    }
    for (let index = STEP_COUNT; index < queuedCount; index++)
      state.entries.add(createEntry(`new${index}`, 1_000_000 + index, "queued"));
    state.update({ counter: eventCount });
  });
  await arena.restart();
  await arena.open();
  return arena;
}

await using temporaryDirectory = await createTemporaryDirectory(process.argv[2]);
await using smallArena = await createPopulatedArena(`${temporaryDirectory.path}/small`, 10, 10);
await using largeArena = await createPopulatedArena(`${temporaryDirectory.path}/large`, 10_000, 1000);
const stepTimesMs = { small: [] as number[], large: [] as number[] };
for (let index = 0; index < STEP_COUNT; index++) {
  for (const [name, arena] of [
    ["small", smallArena],
    ["large", largeArena],
  ] as const) {
    const [startedMs, seq] = [performance.now(), arena.state.getLastSeq()];
    await arena.step();
    stepTimesMs[name].push(performance.now() - startedMs);
    if (arena.state.getLastSeq() !== seq + 1) throw new Error("the step played no duel");
  }
}
const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;
console.log(
  formatTable(
    ["events", "queued", "median step, ms"],
    [
      [10, 10, computeMedian(stepTimesMs.small).toFixed(1)],
      [10_000, 1000, computeMedian(stepTimesMs.large).toFixed(1)],
    ],
  ),
);
console.log(
  `Ratio ${(computeMedian(stepTimesMs.large) / computeMedian(stepTimesMs.small)).toFixed(2)}; the target is at most 2.`,
);
