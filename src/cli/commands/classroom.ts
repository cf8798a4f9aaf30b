import { statSync } from "node:fs";
import { type Command, Option } from "commander";
import type { ArenaOptions } from "../../arena/options.ts";
import { InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import type { LmsName } from "../../classroom/lms/export.ts";
import type { StandingsOptions } from "../../classroom/standings.ts";
import { addCommand, type CommandContext, type CommandResult, getCommandGroup } from "../command.ts";
import { withArenaOptions } from "../options/arena.ts";
import { parseEntropyOption } from "../options/parsers.ts";

type ImportOptions = ArenaOptions & { competition?: string; from?: LmsName; onTime?: boolean };
type StandingsRequest = ArenaOptions & StandingsOptions & { competition?: string; csv?: string | true; json?: true };

const LMS_NAMES: LmsName[] = ["moodle", "canvas", "blackboard", "gradescope", "plain"];

export function addClassroom(program: Command): void {
  const validator = getCommandGroup(program, "validator");
  withArenaOptions(
    addCommand(validator, {
      usage: "import <dir>",
      summary: "Import one directory or zip per entrant from the export of a learning management system (LMS)",
      example: "tiltyard validator import submissions.zip --arena my-class",
      run: runImport,
    })
      .option("--competition <name>", "the competition to enter (default: the one that most uploads match)")
      .addOption(
        new Option("--from <system>", "the LMS whose file naming format to parse (default: detected)").choices(
          LMS_NAMES,
        ),
      )
      .option("--on-time", "accept uploads imported after closes_at, unless the export marks them as late"),
  );
  withArenaOptions(
    addCommand(validator, {
      usage: "standings",
      summary: "Evaluate each entrant's latest entry on the same new units, and rank them with confidence intervals",
      example: "tiltyard validator standings --arena my-class --csv standings.csv",
      run: runStandings,
    })
      .option("--competition <name>", "the competition to rank (default: the one that has entrants)")
      .option("--entropy <block:0xhash>", "the seed of an earlier run, to reuse its units", parseEntropyOption)
      .option("--readmit", "retry the admission of refused entries, after a change to the arena's settings")
      .option("--csv [file]", "write CSV to a file, or print it instead of the table"),
  );
}

async function runImport({ args, options, signal, onProgress }: CommandContext<ImportOptions>): Promise<CommandResult> {
  const { importLmsExport, requireLocalArena } = await import("../../classroom/import.ts");
  const config = await (await import("../../arena/options.ts")).loadArenaConfig(options);
  requireLocalArena(config);
  const { openArenaValidator } = await import("../../validator/open-arena.ts");
  await using validator = await openArenaValidator(config, { signal, onProgress });
  const importResult = await importLmsExport(validator, { ...options, path: args[0]!, system: options.from });
  const { formatImportResult, serializeImport } = await import("../output/classroom.ts");
  return {
    json: serializeImport(importResult),
    text: formatImportResult(importResult, options.arena),
    failed: !importResult.hand_ins.some(({ outcome }) => outcome === "entered" || outcome === "superseded"),
  };
}

async function runStandings(context: CommandContext<StandingsRequest>): Promise<CommandResult> {
  const { options, onProgress } = context;
  const { csv } = options;
  if (csv === true && options.json) throw new InputError("--csv requires a file path when combined with --json");
  if (typeof csv === "string" && statSync(csv, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`--csv ${csv} is a directory; pass a file path`);
  const { findCompetitionWithEntrants, playStandings } = await import("../../classroom/standings.ts");
  const { loadArenaConfig } = await import("../../arena/options.ts");
  const { openArenaChain } = await import("../../arena/connections.ts");
  const { setUpArena } = await import("../../arena/hosts.ts");
  const config = await loadArenaConfig(options);
  const detectCompetitionName = async () => {
    await using chain = await openArenaChain(config);
    return await findCompetitionWithEntrants(config, chain);
  };
  const name = options.competition ?? (await detectCompetitionName());
  const competitionIndex = config.competitions.findIndex(({ plugin }) => plugin.rules.name === name);
  if (competitionIndex < 0) throw new InputError(`this arena does not run ${name}`);
  await setUpArena({ ...config, competitions: [config.competitions[competitionIndex]!] }, onProgress);

  const { openArenaValidator } = await import("../../validator/open-arena.ts");
  await using validator = await openArenaValidator(config, { signal: context.signal, onProgress });
  const standings = await playStandings(validator.contexts[competitionIndex]!, options);
  const { serializeStandings, formatStandingsCsv, formatStandings } = await import("../output/classroom.ts");
  const result = {
    json: serializeStandings(standings),
    // `sanitizeText` would replace carriage returns, and `console.log` appends the final newline.
    text:
      csv === true ? formatStandingsCsv(standings).replaceAll("\r\n", "\n").slice(0, -1) : formatStandings(standings),
    unfinished: standings.standings.some(({ status }) => status === "unscored"),
  };
  if (typeof csv !== "string") return result;
  await writeFileAtomic(csv, formatStandingsCsv(standings));
  return { ...result, text: `${result.text}\nWrote ${csv}.` };
}
