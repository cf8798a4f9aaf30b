// Continues the fixture's season: resumes both open duels, then plays one new entry in each competition.

import { readFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { CHAIN_PATH, computeSha256, DATABASE_PATH, unpackFixture } from "./fixture.ts";
import { formatSubmitFlags, writeBabylmEntry, writeVectorEntry } from "./inputs.ts";
import { listColumns, listFileKeyPaths, listFiles, listKeyPaths, queryRows, sortUnique } from "./key-paths.ts";

export const COMPETITIONS = ["babylm", "vector"];

/** The validator clears `journal` and `lanes.duel` when a duel ends, so triggers copy each write to `observed_writes`. */
const OBSERVER_SQL = `
  CREATE TABLE observed_writes (source TEXT, competition TEXT, entryId INTEGER, key TEXT, value TEXT);
  CREATE TRIGGER observe_journal AFTER INSERT ON journal BEGIN
    INSERT INTO observed_writes SELECT 'journal', competition, duel ->> 'entrant', new.key, new.value
    FROM lanes WHERE competition = new.competition;
  END;
  CREATE TRIGGER observe_duel AFTER UPDATE OF duel ON lanes WHEN new.duel IS NOT NULL BEGIN
    INSERT INTO observed_writes VALUES ('lanes.duel', new.competition, new.duel ->> 'entrant', NULL, new.duel);
  END;
  CREATE TRIGGER observe_report AFTER INSERT ON reports BEGIN
    INSERT INTO observed_writes VALUES ('reports', new.competition, new.id, NULL, new.body);
  END;
  CREATE TRIGGER observe_event AFTER INSERT ON events BEGIN
    INSERT INTO observed_writes VALUES ('events', new.competition, NULL, NULL, new.body);
  END;`;

function readState(databasePath) {
  const readTable = (table) => queryRows(databasePath, `SELECT * FROM ${table}`);
  return Object.fromEntries(["lanes", "entries", "journal", "events"].map((table) => [table, readTable(table)]));
}

/** Returns a function that lists the files written since this call. Unchanged files would mask a removed key. */
function trackWrites(driver, directory) {
  const listDigests = () =>
    listFiles(driver.resolvePath(directory)).map((path) => [
      path,
      computeSha256(readFileSync(driver.resolvePath(directory, path))),
    ]);
  const initialDigests = new Map(listDigests());
  return () => listDigests().flatMap(([path, digest]) => (initialDigests.get(path) === digest ? [] : path));
}

function listStoredKeyPaths(writes) {
  return sortUnique(
    writes.flatMap(({ source, competition, key, value }) => {
      const prefix = `${competition} ${source}${key ? ` ${key.replace(/\/.*/, "/*")}` : ""}`;
      return [prefix, ...listKeyPaths(JSON.parse(value)).map((keyPath) => `${prefix}: ${keyPath}`)];
    }),
  );
}

async function submitEntries(driver) {
  await writeBabylmEntry(driver, "babylm4");
  driver.writeFile("babylm4/.git/HEAD", "Listed in leftOut.\n");
  await driver.captureCommand("miner submit", formatSubmitFlags("babylm4"));
  writeVectorEntry(driver, "vector4", 4);
  const { repo, revision, digest } = await driver.captureCommand("miner upload", formatSubmitFlags("vector4"));
  await driver.captureCommand(
    "miner commit",
    `--arena arena --competition vector --repo ${repo} --revision ${revision} --digest ${digest} --wallet.hotkey vector4`,
  );
  await driver.captureCommand("miner status (committed)", "--arena arena --wallet.hotkey vector4");

  await writeBabylmEntry(driver, "babylm5");
  driver.writeFile("babylm5/train.sh", "echo deliberate failure >&2\nexit 7\n");
  await driver.runCommand(`miner submit ${formatSubmitFlags("babylm5")}`);
}

async function captureService(driver) {
  const validator = driver.startCommand("validator run --arena arena");
  const url = await validator.waitUntil(({ stderr }) => /"url":"(http:\/\/127\.0\.0\.1:\d+)/.exec(stderr)?.[1]);
  const metrics = await (await fetch(`${url}/metrics`)).text();
  driver.snapshots["/metrics"] = sortUnique(metrics.match(/^tiltyard_\S+/gm));
  driver.snapshots["/health"] = listKeyPaths(await (await fetch(`${url}/health`)).json());
  driver.captureResult("validator run (SIGTERM)", await validator.stopProcess());
}

/** Returns the database's rows before and after, the writes in between, the validator's log and `verify`'s output. */
export async function runSeason(driver) {
  unpackFixture(driver);
  const { snapshots } = driver;
  const databasePath = driver.resolvePath(DATABASE_PATH);
  const initialState = readState(databasePath);
  const listHubWrites = trackWrites(driver, "arena/local-hub");
  const listRecordWrites = trackWrites(driver, "arena/records");
  {
    using database = new DatabaseSync(databasePath);
    database.exec(OBSERVER_SQL);
  }

  await driver.captureCommand("miner status (queued)", "--arena arena --wallet.hotkey vector3");
  await submitEntries(driver);
  const validatorResult = await driver.startCommand("validator run --arena arena --once").completion;
  driver.captureResult("validator run", validatorResult);
  const writes = queryRows(databasePath, "SELECT * FROM observed_writes");
  snapshots["JSON in validator.db"] = listStoredKeyPaths(writes);
  snapshots["validator.db"] = listColumns(databasePath).filter((column) => !column.startsWith("observed_writes."));
  snapshots["chain.sqlite"] = listColumns(driver.resolvePath(CHAIN_PATH));
  snapshots["local-hub"] = listFileKeyPaths(driver.resolvePath("arena/local-hub"), listHubWrites());
  snapshots.records = listFileKeyPaths(driver.resolvePath("arena/records"), listRecordWrites());

  const verification = await driver.captureCommand(
    "verify",
    "arena/records --replay --weights --chain arena --hub arena",
  );
  await driver.captureCommand("validator weights", "--arena arena --dry-run");
  await captureService(driver);
  const log = validatorResult.stderr.split("\n").flatMap((line) => (line.startsWith("{") ? JSON.parse(line) : []));
  return { initialState, finalState: readState(databasePath), writes, log, verification };
}
