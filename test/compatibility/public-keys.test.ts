// The keys of every command's `--json`, of the files that commands write, and of the library must match 67d0c30.
import { expect, test } from "vitest";
import { CliDriver, TIMEOUT_MS } from "./cli-driver.ts";
import { sortUnique } from "./key-paths.ts";
import { SCENARIOS } from "./scenarios.ts";
import { filterForMachine, readSnapshots } from "./snapshots.ts";

/** Commands that have a snapshot of a failure only, with the reason. */
const FAILURE_ONLY_COMMANDS = {
  "data babylm": "accepts only the official corpus, by SHA-256, which is a download from the Hugging Face Hub",
  doctor: "exit code 0 depends on the machine; its keys are a subset of the failure's",
};

const recorded = readSnapshots();

/** Every leaf command in `--help`. A leaf has `--json`, so its usage shows `[options]`; a group's does not. */
async function listCommands(driver, group = "") {
  const { stdout } = await driver.startCommand(`${group} --help`).completion;
  const commands = [];
  for (const [, name, options] of stdout
    .split(/^Commands:\n/m)[1]
    .split("\n\n")[0]
    .matchAll(/^ {2}(\S+)( \[options\])?/gm)) {
    const command = `${group} ${name}`.trim();
    if (name !== "help") commands.push(...(options ? [command] : await listCommands(driver, command)));
  }
  return commands;
}

test("every command has a snapshot", { timeout: TIMEOUT_MS }, async () => {
  await using driver = new CliDriver();
  const commands = sortUnique(await listCommands(driver));
  const snapshots = Object.values(recorded)
    .flatMap(Object.entries)
    .filter(([name]) => name.startsWith("$ "))
    .map(([name, lines]) => ({ command: name.slice(2).replace(/ \(.*/, ""), lines }));
  expect(sortUnique(snapshots.map(({ command }) => command))).toEqual(commands);

  const successful = snapshots.filter(({ lines }) => lines[0] === "exit code 0").map(({ command }) => command);
  expect(commands.filter((command) => !successful.includes(command))).toEqual(Object.keys(FAILURE_ONLY_COMMANDS));
  expect(Object.keys(recorded).sort()).toEqual(["season", ...Object.keys(SCENARIOS)].sort());
});

test.for(Object.keys(SCENARIOS))("scenario %s has the keys of 67d0c30", { timeout: TIMEOUT_MS }, async (name) => {
  await using driver = new CliDriver();
  await SCENARIOS[name](driver);
  expect(filterForMachine(driver.snapshots)).toEqual(filterForMachine(recorded[name]));
});
