// Commands on the arena that release 67d0c30 wrote, before any run of this release has migrated it.
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { expect, test } from "vitest";
import { openArenaChain, openArenaHub } from "../../src/arena/connections.ts";
import { loadArenaConfig } from "../../src/arena/options.ts";
import { acquireFileLock } from "../../src/base/files/lock.ts";
import { Database } from "../../src/validator/state/database.ts";
import { MIGRATIONS } from "../../src/validator/state/migrations.ts";
import { CliDriver } from "../compatibility/cli-driver.ts";
import { DATABASE_PATH, unpackFixture } from "../compatibility/fixture.ts";
import { createTestDirectory } from "../support/index.ts";

test("status, weights and backup work while 67d0c30's validator has the arena open", async () => {
  await using driver = new CliDriver();
  unpackFixture(driver);
  using _lock = acquireFileLock(driver.resolvePath("arena/state/validator.lock"), "the arena is locked");
  using writer = new DatabaseSync(driver.resolvePath(DATABASE_PATH));
  const readSchema = () =>
    ["PRAGMA user_version", "SELECT * FROM sqlite_schema"].map((sql) => writer.prepare(sql).all());
  const schema = readSchema();
  writer.exec("UPDATE lanes SET paused = 'committed'; BEGIN IMMEDIATE; UPDATE lanes SET paused = 'uncommitted'");

  const status = await driver.runCommand("validator status --arena arena");
  const expected = { king: { id: 1, provisional: null, share: 0.3 }, paused: "committed", held: [] };
  expect(status.competitions).toMatchObject([expected, expected]);
  expect((await driver.runCommand("validator weights --arena arena")).weights).toEqual(status.weights);
  await driver.runCommand("validator backup --arena arena --out backup");
  expect(existsSync(driver.resolvePath("backup"))).toBe(true);
  writer.exec("COMMIT");
  expect(readSchema()).toEqual(schema);
});

test("a moved local hub or chain is an outage, although the arena has no marker files", async () => {
  await using driver = new CliDriver();
  unpackFixture(driver);
  const config = await loadArenaConfig({ arena: driver.resolvePath("arena") });
  const names = ["local-hub", "local-chain"];
  for (const name of names) renameSync(driver.resolvePath("arena", name), driver.resolvePath(name));
  await expect((await openArenaHub(config)).probe()).rejects.toMatchObject({ name: "HubOutage" });
  await expect(openArenaChain(config)).rejects.toMatchObject({ name: "ChainOutage" });
  expect(names.filter((name) => existsSync(driver.resolvePath("arena", name)))).toEqual([]);

  for (const name of names) renameSync(driver.resolvePath(name), driver.resolvePath("arena", name));
  await (await openArenaHub(config)).probe();
  await using chain = await openArenaChain(config);
  expect((await chain.listCommitments()).commitments).not.toEqual([]);
});

test.each(MIGRATIONS.map((_, index) => index + 1))("a reader of schema version %i sees every column", (version) => {
  const path = `${createTestDirectory()}/validator.db`;
  using writer = new DatabaseSync(path);
  writer.exec(`${MIGRATIONS.slice(0, version).join(";")}; PRAGMA user_version = ${version}`);
  using reader = new Database(path, "read");
  using latest = new Database(":memory:", "write");
  const listColumns = (database, table) => database.all("SELECT name FROM pragma_table_info(?) ORDER BY name", table);
  for (const { name } of latest.all("SELECT name FROM sqlite_schema WHERE type = 'table'"))
    expect(listColumns(reader, name)).toEqual(listColumns(latest, name));
});

test("the error for a corrupt database names the restore command", () => {
  const path = `${createTestDirectory()}/validator.db`;
  writeFileSync(path, "not a database".repeat(100));
  expect(() => new Database(path, "read")).toThrow("`tiltyard validator restore FILE DIR`");
});
