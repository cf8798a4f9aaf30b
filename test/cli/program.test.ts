import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";

const fullProgram = await createProgram();

/** Returns the help text of the top-level command `name`, followed by that of each subcommand. */
function collectHelpTexts(program, name) {
  const command = program.commands.find((candidate) => candidate.name() === name);
  return [command, ...command.commands].map((subcommand) => subcommand.helpInformation());
}

test.each([[[]], [["--help"]], [["unknown"]]])("the top-level help for args %j lists every command", async (args) => {
  expect((await createProgram(args)).helpInformation()).toBe(fullProgram.helpInformation());
});

test.each(fullProgram.commands.map((command) => command.name()))("%s is complete when loaded lazily", async (name) => {
  for (const args of [[name], ["help", name]])
    expect(collectHelpTexts(await createProgram(args), name)).toEqual(collectHelpTexts(fullProgram, name));
});
