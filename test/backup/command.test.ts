import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { expect, test } from "vitest";
import { Database } from "../../src/validator/state/database.ts";
import { CliDriver } from "../compatibility/cli-driver.ts";
import { unpackFixture } from "../compatibility/fixture.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

function readSchemaVersion(arenaDirectory) {
  using database = new DatabaseSync(join(arenaDirectory, "state/validator.db"), { readOnly: true });
  return database.prepare("PRAGMA user_version").get().user_version;
}

test("a released arena restores with the same status, and verifies against its chain", async () => {
  await using driver = new CliDriver();
  unpackFixture(driver);
  const runJson = (command) => runCli([...command.split(" "), "--json"], { cwd: driver.directory });
  const backup = await runJson("validator backup --arena arena --out a.tar");
  expect(backup).toMatchObject({ code: 0, json: { excluded: [] } });
  const releasedVersion = readSchemaVersion(driver.resolvePath("arena"));
  new Database(driver.resolvePath("arena/state/validator.db"), "write")[Symbol.dispose]();
  const { json: expectedStatus } = await runJson("validator status --arena arena");
  expect(expectedStatus.competitions).toHaveLength(2);
  const pool = driver.readText("arena/data/pool.jsonl");
  rmSync(driver.resolvePath("arena"), { recursive: true });
  const restore = await runJson("validator restore a.tar moved");
  expect(restore.code, restore.stderr).toBe(0);
  expect(backup.stderr + restore.stderr).not.toMatch(/warning/i);
  expect(releasedVersion).toBe(1);
  expect(readSchemaVersion(driver.resolvePath("moved"))).toBeGreaterThan(1);
  expect(driver.readText("moved/data/pool.jsonl")).toBe(pool);
  expect((await runJson("validator status --arena moved")).json).toEqual(expectedStatus);
  expect((await runJson("verify moved/records --chain moved")).code).toBe(0);
}, 300_000);

test("absolute paths inside the arena become relative, and external data is reported", async () => {
  const [arena, external] = [createTestDirectory({ "corpus/a.txt": "text" }), createTestDirectory({ pool: "" })];
  const configText = `[babylm]\ncorpus = "${arena}/corpus"\ndocuments = "${external}/pool"\n`;
  writeFileSync(join(arena, "tiltyard.toml"), configText);
  const cwd = createTestDirectory();
  const { stdout } = await runCli(["validator", "backup", "--arena", arena, "--out", "a.tar"], { cwd });
  expect(stdout).toContain(`Not in the backup: babylm.documents: ${external}/pool`);
  await runCli(["validator", "restore", "a.tar", "moved"], { cwd });
  expect(readFileSync(join(cwd, "moved/tiltyard.toml"), "utf8")).toBe(configText.replace(`${arena}/`, ""));
  expect(readFileSync(join(cwd, "moved/corpus/a.txt"), "utf8")).toBe("text");
});
