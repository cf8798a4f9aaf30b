import { Command } from "commander";
import { PACKAGE_VERSION } from "../arena/version.ts";
import { getCommandGroup, isGroupName } from "./command.ts";

type RegisterCommands = (program: Command) => void;

/** The top-level commands that each module defines or extends, in `--help` order. */
const COMMAND_MODULES: [names: string[], load: () => Promise<RegisterCommands>][] = [
  [["demo"], async () => (await import("./commands/demo.ts")).addDemo],
  [["setup", "doctor"], async () => (await import("./commands/setup.ts")).addSetup],
  [["init"], async () => (await import("./commands/init.ts")).addInit],
  [["data"], async () => (await import("./commands/data.ts")).addData],
  [["miner"], async () => (await import("./commands/miner/new.ts")).addMinerNew],
  [["miner"], async () => (await import("./commands/miner/check.ts")).addMinerCheck],
  [["miner"], async () => (await import("./commands/miner/submit.ts")).addMinerSubmit],
  [["miner"], async () => (await import("./commands/miner/status.ts")).addMinerStatus],
  [["miner"], async () => (await import("./commands/miner/spar.ts")).addMinerSpar],
  [["grade", "audit"], async () => (await import("./commands/grade.ts")).addGrade],
  [["compare"], async () => (await import("./commands/compare.ts")).addCompare],
  [["harbor"], async () => (await import("./commands/harbor.ts")).addHarbor],
  [["policy"], async () => (await import("./commands/policy/eval.ts")).addPolicyEval],
  [["policy"], async () => (await import("./commands/policy/train.ts")).addPolicyTrain],
  [["duel"], async () => (await import("./commands/duel.ts")).addDuel],
  [["validator"], async () => (await import("./commands/validator/run.ts")).addValidator],
  [["validator"], async () => (await import("./commands/validator/approval.ts")).addValidatorApproval],
  [["validator"], async () => (await import("./commands/validator/backup.ts")).addValidatorBackup],
  [["validator"], async () => (await import("./commands/validator/rotate-pool.ts")).addValidatorRotatePool],
  [["validator"], async () => (await import("./commands/classroom.ts")).addClassroom],
  [["worker"], async () => (await import("./commands/worker.ts")).addWorker],
  [["verify"], async () => (await import("./commands/verify.ts")).addVerify],
  [["dashboard"], async () => (await import("./commands/dashboard.ts")).addDashboard],
];

/** Imports only the modules that parsing `args` needs, since module loading dominates a light command's run time. */
function loadRegistrars(args: string[] | undefined): Promise<RegisterCommands[]> {
  const selectedModules = COMMAND_MODULES.filter(([names]) => names.some((name) => name === args?.[0]));
  if (selectedModules.length > 0) return Promise.all(selectedModules.map(([, load]) => load()));
  return Promise.all(
    COMMAND_MODULES.map(([[name], load]) =>
      // The top-level help lists a group without its subcommands.
      args && isGroupName(name) && !args.includes(name) ? (program: Command) => getCommandGroup(program, name) : load(),
    ),
  );
}

function formatVersion(): string {
  // Commander prints the version as soon as it parses the flag, before it has seen a later `--json`.
  return process.argv.includes("--json") ? JSON.stringify({ version: PACKAGE_VERSION }, null, 2) : PACKAGE_VERSION;
}

/**
 * Creates the program with the commands that `args` can reach, or with every command if `args` is undefined.
 * Parsing throws a CommanderError where commander would exit.
 */
export async function createProgram(args?: string[]): Promise<Command> {
  const program = new Command("tiltyard")
    .description("Machine-learning competitions whose results anyone can check")
    .version(formatVersion(), "--version", "print the version; with --json, as a JSON document")
    .addHelpText("after", "\nExample:\n  tiltyard demo")
    .exitOverride();
  for (const registerCommands of await loadRegistrars(args)) registerCommands(program);
  return program;
}
