import { expect, test, vi } from "vitest";
import { loadArenaConfig } from "../../src/arena/options.ts";
import { verify } from "../../src/index.ts";
import { openArenaValidator } from "../../src/validator/open-arena.ts";
import { rotatePool } from "../../src/validator/pool/rotate.ts";
import { formatPoolUsage, getPoolUsage } from "../../src/validator/pool/usage.ts";
import { Database } from "../../src/validator/state/database.ts";
import { CliDriver } from "../compatibility/cli-driver.ts";
import { DATABASE_PATH, unpackFixture } from "../compatibility/fixture.ts";
import { readSpeech, toDocumentsJsonl } from "../support/entries.ts";

test("an arena of 67d0c30 reports its pool as exposed until it is rotated", { timeout: 300_000 }, async () => {
  await using driver = new CliDriver();
  unpackFixture(driver);
  const arena = driver.resolvePath("arena");
  const config = await loadArenaConfig({ arena });
  config.competitions = config.competitions.filter(({ plugin }) => plugin.rules.name === "babylm");
  const log = { warn: vi.fn(), info() {}, child: () => log };
  const options = { signal: new AbortController().signal, onProgress() {}, log };
  {
    await using validator = await openArenaValidator(config, options);
    expect(log.warn).toHaveBeenCalledWith({ competition: "babylm" }, expect.stringContaining("rotate-pool"));
    expect(validator.contexts[0].rulebook.rule).toBe("margin");
    const usage = await getPoolUsage(arena, validator.database, "babylm");
    expect(formatPoolUsage(usage)).toMatch(/\(100%\) played in 2 events\nwarning: the pool is exposed/);
  }

  driver.writeFile("new.jsonl", toDocumentsJsonl(Array.from({ length: 8 }, (_, index) => readSpeech(30 + index, 300))));
  const paths = { configPath: driver.resolvePath("arena/tiltyard.toml"), documents: driver.resolvePath("new.jsonl") };
  expect(await rotatePool(config, { ...options, ...paths, publishText: true })).toMatchObject({
    isDuelRestarted: true,
  });
  using database = new Database(driver.resolvePath(DATABASE_PATH), "read");
  expect(await getPoolUsage(arena, database, "babylm")).toMatchObject({ events: 0, exposed: false });
  const { stores } = await verify({
    store: `${arena}/records/babylm`,
    event: "1",
    retrain: true,
    corpus: `${arena}/data/corpus`,
  });
  expect(stores).toMatchObject([{ status: "verified", problem: null, cannot_check_here: [] }]);
});
