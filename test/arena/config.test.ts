import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readConfig } from "../../src/arena/config.ts";
import { createArena } from "../../src/arena/create.ts";
import { initArena } from "../../src/arena/init.ts";
import { COMPETITIONS } from "../../src/competitions/registry.ts";
import { createTestDirectory, runCli } from "../support/index.ts";

const readConfigText = async (text, overrides) => {
  const { dir: _, ...config } = await readConfig(
    join(createTestDirectory({ "tiltyard.toml": text }), "tiltyard.toml"),
    COMPETITIONS,
    overrides,
  );
  return config;
};

test("a byte-order mark, CRLF, blank lines and a missing final newline do not affect the config", async () => {
  expect(await readConfigText('\uFEFFnetuid = 3\r\n\r\n\r\n[vector]\r\nrule = "confirm"')).toEqual(
    await readConfigText('netuid = 3\n[vector]\nrule = "confirm"\n'),
  );
});

test("the default terms match Attune's, except for the rule", async () => {
  const [{ terms }] = (await readConfigText("[vector]")).competitions;
  expect(terms).toMatchObject({
    margin: 3,
    max_void: 0.2,
    rule: "confirm",
    share: 0.3,
    split: [0.4, 0.3, 0.2, 0.1],
    submissions_per_hotkey: 1,
  });
});

test.each([
  ["[vector]\nmargn = 2", 'unknown key "vector.margn"; did you mean "vector.margin"?'],
  ["[vecter]", 'did you mean "vector"?'],
  ["[hub]\noutages = 'drop'", 'did you mean "hub.outage"?'],
  ["[babylm.grader]\nconcurency = 2", 'did you mean "babylm.grader.concurrency"?'],
  ["[vector]\nshare = 0.6\n[babylm]\nshare = 0.5", "share values sum to 1.1"],
  ["[vector]\ncloses_at = 2030-05-31T23:59:00", "expected a date, time and UTC offset"],
  ["[vector]\ncloses_at = 2030-05-31", "expected a date, time and UTC offset"],
  ["netuid = 1\nnetwork = finney", "tiltyard.toml, line 2"],
  ["netuid = 1\r\nnetwork = “finney”", /line 2.*column 11 contains U\+201C/],
  ["netuid =\u00a01", /line 1.*column 9 contains U\+00A0/],
  ["[vector]\nnetuid = 1", /vector.netuid.*top/],
  ["#".repeat(2 ** 20 + 1), "the limit is 1 MiB"],
])("invalid config %# is rejected with its cause", async (text, message) => {
  await expect(readConfigText(text)).rejects.toThrow(message);
});

test("a syntax error does not quote a password on an adjacent line", async () => {
  const error = await readConfigText('[work]\ndatabase_url = "postgres://u:hunter2@localhost/db"\nthreads =').catch(
    (thrown) => thrown,
  );
  expect(error.message).toContain("line 3");
  expect(error.message).not.toContain("hunter2");
});

test("a quoted and an unquoted deadline parse to the same instant", async () => {
  for (const literal of ["2030-05-31T23:59:00+02:00", '"2030-05-31T21:59:00Z"']) {
    expect((await readConfigText(`[vector]\ncloses_at = ${literal}`)).competitions[0].terms.closes_at).toBe(
      "2030-05-31T21:59:00.000Z",
    );
  }
});

test("Attune's keys are read, and its chain flags override them", async () => {
  const attune = `network = "finney"\nnetuid = 7\n[wallet]\nname = "cold"\nhotkey = "hot"\npath = "~/.bittensor/wallets"
[vector]\npolicy_python = "/p/python"\nsimulator_python = "/s/python"\nsimulator_root = "/s"\nworkers = 2\nmirror = "owner/records"`;
  const config = await readConfigText(attune, { network: "test", wallet: { hotkey: "other", name: undefined } });
  expect(config).toMatchObject({ network: "test", netuid: 7, wallet: { name: "cold", hotkey: "other" } });
  expect(config.competitions[0].table).toMatchObject({ simulator_root: "/s", workers: 2 });
});

test("a relative wallet path resolves against the config file's directory", async () => {
  const directory = createTestDirectory({ "tiltyard.toml": 'wallet.path = "keys"' });
  expect((await readConfig(join(directory, "tiltyard.toml"), COMPETITIONS)).wallet.path).toBe(join(directory, "keys"));
  expect((await readConfigText('wallet.path = "~/keys"')).wallet.path).toBe("~/keys");
});

test("the command that init suggests shell-quotes the directory name", async () => {
  const name = "Zoë's $HOME class";
  const { stdout } = await runCli(["init", name], { cwd: createTestDirectory() });
  expect(execFileSync("sh", ["-c", `printf %s ${stdout.split("--arena ")[1]}`]).toString()).toBe(name);
});

test("init escapes paths in TOML and does not overwrite a config", async () => {
  const [directory, corpus] = [createTestDirectory(), 'my "corpus"\\é\n[vector]'];
  const config = await readConfig(await initArena(directory, { babylm: { corpus } }), COMPETITIONS);
  expect(config.competitions.map(({ table }) => table.corpus)).toEqual([corpus]);
  await expect(initArena(directory, {})).rejects.toThrow("already exists");
});

test.each([
  "2030-06-31T23:59:00+02:00",
  "2030-02-29T00:00:00Z",
  "2030-13-01T00:00:00Z",
  "2030-06-00T00:00:00Z",
  "2030-06-30T24:00:00Z",
  "2030-06-30T23:60:00Z",
  "2030-06-30T23:59:60Z",
  "2030-06-30T23:59:00+24:00",
  "2030-06-30T23:59:00+02:60",
])("the impossible deadline %s is rejected by name", async (deadline) => {
  const message = `${deadline} is invalid`;
  for (const literal of [deadline, `"${deadline}"`])
    await expect(readConfigText(`[vector]\ncloses_at = ${literal} # comment`)).rejects.toThrow(message);
  await expect(createArena(createTestDirectory(), { closesAt: deadline })).rejects.toThrow(message);
});

test("only paths inside the arena are written as relative paths", async () => {
  const directory = createTestDirectory();
  const babylm = { corpus: join(directory, "data/corpus"), documents: `${directory}-other/pool.jsonl` };
  const config = await readConfig(await initArena(directory, { babylm }), COMPETITIONS);
  expect(config.competitions[0].table).toMatchObject({ ...babylm, corpus: "data/corpus" });
});
