// An arena that release 67d0c30 wrote must open, resume and continue under the current code.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CliDriver, TIMEOUT_MS } from "./cli-driver.ts";
import { COMPETITIONS, runSeason } from "./season.ts";
import { filterForMachine, readSnapshots } from "./snapshots.ts";

const KING_ID = 1;
const RESUMED_ID = 3;
const NEW_ID = 4;

const expectedSnapshots = filterForMachine(readSnapshots().season);
let driver;
let season;

beforeAll(async () => {
  driver = new CliDriver();
  season = await runSeason(driver);
}, TIMEOUT_MS);
afterAll(() => driver[Symbol.asyncDispose]());

describe.each(COMPETITIONS)("%s", (competition) => {
  const selectRows = (rows, filter = {}) =>
    rows.filter((row) => Object.entries({ competition, ...filter }).every(([key, value]) => row[key] === value));
  const getEntry = (state, id) => selectRows(state.entries, { id })[0];
  const getEvent = (entryId) => {
    const { eventId } = getEntry(season.finalState, entryId);
    return JSON.parse(driver.readText(`arena/records/${competition}/events/${eventId}.json`));
  };

  test("resumes the open duel with its stored seed and rules", () => {
    const duel = JSON.parse(selectRows(season.initialState.lanes)[0].duel);
    expect(duel.entrant).toBe(RESUMED_ID);
    const { block, seed, rulebook: rules, rulesBlock, startedAt } = duel;
    expect(getEvent(RESUMED_ID)).toMatchObject({ block, seed, rules, rules_block: rulesBlock, started_at: startedAt });
    expect(selectRows(season.writes, { source: "lanes.duel" }).map((write) => write.entryId)).toEqual([NEW_ID]);
  });

  test("publishes the journal's results and plays only the remaining units", () => {
    const journal = selectRows(season.initialState.journal);
    const journalKeys = journal.map((row) => row.key);
    const writtenKeys = selectRows(season.writes, { source: "journal", entryId: RESUMED_ID }).map((row) => row.key);
    expect(writtenKeys.filter((key) => journalKeys.includes(key))).toEqual([]);
    expect(writtenKeys).toContainEqual(expect.stringMatching(/^challenger\//));

    const { units } = getEvent(RESUMED_ID);
    const kingResults = journal.filter(({ key }) => key.startsWith("king/"));
    expect(kingResults).toHaveLength(units.length);
    for (const { key, value } of kingResults) {
      const unit = units.find(({ unit_id: unitId }) => key === `king/${unitId}`);
      // `video` is null in the journal: clips are rendered after the verdict.
      const { video: _video, ...outcome } = JSON.parse(value);
      for (const [field, result] of Object.entries(outcome)) expect(unit[`king_${field}`]).toEqual(result);
    }
  });

  // Admission trains a babylm entry and stores a report. The king's train.sh writes a random file into its artifact.
  test("does not retrain or readmit the king or the resumed challenger", () => {
    const admittedIds = selectRows(season.writes, { source: "reports" }).map((write) => write.entryId);
    expect(admittedIds).toEqual(competition === "babylm" ? [NEW_ID, NEW_ID + 1] : [NEW_ID]);
    const { artifact, basis, fingerprint } = getEntry(season.initialState, KING_ID);
    expect(getEntry(season.finalState, KING_ID)).toMatchObject({ artifact, basis, fingerprint, status: "crowned" });
    expect(getEntry(season.finalState, NEW_ID).basis).toBe(basis);
  });

  test("plays a new entry against the stored king", () => {
    for (const id of [RESUMED_ID, NEW_ID]) {
      expect(getEntry(season.finalState, id)).toMatchObject({ status: "duelled", reason: null });
      expect(getEvent(id)).toMatchObject({
        king: { repo: `${competition}${KING_ID}/entry`, forfeit: null },
        challenger: { repo: `${competition}${id}/entry`, forfeit: null },
        verdict: { void_fraction: 0 },
      });
    }
    expect(selectRows(season.finalState.events)).toEqual(
      expect.arrayContaining(selectRows(season.initialState.events)),
    );
  });

  test("passes verify --replay --weights --chain", () => {
    const store = season.verification.stores.find(({ location }) => location.endsWith(competition));
    expect(store).toMatchObject({ status: "verified", head: { seq: 4 }, cannot_check_here: [] });
  });
});

test("logs weights events under the key `news`", () => {
  expect(season.log).toContainEqual(expect.objectContaining({ level: "info", news: "set" }));
});

test("takes exactly the recorded snapshots", () => {
  expect(Object.keys(driver.snapshots).sort()).toEqual(Object.keys(expectedSnapshots).sort());
});

test.each(Object.keys(expectedSnapshots))("%s has the keys of 67d0c30", (name) => {
  expect(filterForMachine(driver.snapshots)[name]).toEqual(expectedSnapshots[name]);
});
