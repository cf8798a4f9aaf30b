import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { COMPETITIONS } from "../../src/competitions/registry.ts";

const findSubcommand = (parent, name) => parent.commands.find((command) => command.name() === name);

test("miner new has one subcommand for each registered plugin's scaffold", async () => {
  const { commands } = findSubcommand(findSubcommand(await createProgram(), "miner"), "new");
  const actual = commands.map((command) => [command.name(), command.description()]);
  const expected = COMPETITIONS.flatMap(({ rules, scaffold }) => (scaffold ? [[rules.name, scaffold.summary]] : []));
  expect(actual).not.toHaveLength(0);
  expect(Object.fromEntries(actual)).toEqual(Object.fromEntries(expected));
});
