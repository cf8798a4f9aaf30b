import type { Command } from "commander";
import type { Config } from "../../../arena/config.ts";
import type { ArenaOptions } from "../../../arena/options.ts";
import type { CompetitionPlugin } from "../../../ladder/plugin.ts";
import type { RulesOptions } from "../../../miner/arena-rules.ts";
import type { Submission } from "../../../miner/submit.ts";
import { addCommand, getCommandGroup } from "../../command.ts";
import { STORE_HELP, withArenaOptions } from "../../options/arena.ts";

type Options = ArenaOptions & RulesOptions & { repo: string; keepPrivate?: boolean; yes?: boolean };

export function addMinerSubmit(program: Command): void {
  const miner = getCommandGroup(program, "miner");

  const submit = addCommand<Options & { dir: string }>(miner, {
    usage: "submit",
    summary: "Check an entry, upload it privately, commit it on the chain, then publish it",
    example: "tiltyard miner submit --dir my-entry --repo alice/entry --wallet.hotkey alice --arena arena",
    async run({ options, signal, onProgress }) {
      const { config, connect: open } = await loadEntrant(options);
      const { detectCompetition } = await import("../../../competitions/registry.ts");
      const commitOptions = await getCommitOptions(options, config);
      await using destination = await open(detectCompetition(options.dir));
      const { submitEntry } = await import("../../../miner/submit.ts");
      const result = await submitEntry({
        ...destination,
        ...commitOptions,
        dir: options.dir,
        repo: options.repo,
        signal,
        onProgress,
      });
      return {
        json: { ...serializeSubmission(result), leftOut: result.excludedPaths },
        text: [...formatExcludedPaths(result.excludedPaths), ...formatSubmission(result)].join("\n"),
      };
    },
  });
  withCommitOptions(withEntryOptions(submit.requiredOption("--dir <dir>", "the entry directory")));

  const upload = addCommand<Options & { dir: string }>(miner, {
    usage: "upload",
    summary: "Check an entry and upload it privately, without committing it",
    example: "tiltyard miner upload --dir my-entry --repo alice/entry --wallet.hotkey alice --arena arena",
    async run({ options, signal, onProgress }) {
      const { config, connect: open } = await loadEntrant(options);
      const { detectCompetition } = await import("../../../competitions/registry.ts");
      await using destination = await open(detectCompetition(options.dir));
      const { uploadEntry } = await import("../../../miner/submit.ts");
      const wallet = options["wallet.hotkey"] ? config.wallet : undefined;
      const result = await uploadEntry({
        ...destination,
        wallet,
        dir: options.dir,
        repo: options.repo,
        signal,
        onProgress,
      });
      const { competition, repo, revision, digest, commitment, published, excludedPaths: leftOut } = result;
      const lines = [
        ...formatExcludedPaths(result.excludedPaths),
        `Uploaded to ${repo}, which is ${result.published ? "public" : "private"}. To enter it, add your chain flags to:`,
        `  tiltyard miner commit --competition ${competition} --repo ${repo} --revision ${revision} --digest ${digest}`,
      ];
      return { json: { competition, repo, revision, digest, commitment, published, leftOut }, text: lines.join("\n") };
    },
  });
  withEntryOptions(upload.requiredOption("--dir <dir>", "the entry directory"));
  upload.option("--private", "the default; accepted as Attune's flag");

  const commit = addCommand<Options & { revision: string; digest: string; competition?: string; force?: boolean }>(
    miner,
    {
      usage: "commit",
      summary: "Commit an uploaded revision on the chain, then publish it",
      example: "tiltyard miner commit --repo alice/entry --revision $REVISION --digest $DIGEST --wallet.hotkey alice",
      async run({ options, signal, onProgress }) {
        const { config, connect: open } = await loadEntrant(options);
        const { getCompetition } = await import("../../../competitions/registry.ts");
        const commitOptions = await getCommitOptions(options, config);
        const { inferCompetitionName } = await import("../../../miner/entrant.ts");
        await using destination = await open(
          getCompetition(options.competition ?? (await inferCompetitionName(options, config))),
        );
        const { commitEntry } = await import("../../../miner/submit.ts");
        const { repo, revision, digest, force } = options;
        const result = await commitEntry({
          ...destination,
          ...commitOptions,
          repo,
          revision,
          digest,
          force,
          signal,
          onProgress,
        });
        return { json: serializeSubmission(result), text: formatSubmission(result).join("\n") };
      },
    },
  )
    .requiredOption("--revision <commit>", "the Hub commit: 40 hex digits")
    .requiredOption("--digest <sha256>", "the digest that `miner upload` printed")
    .option("--competition <name>", "required if the arena runs several competitions")
    .option("--force", "commit even if the arena is expected to refuse the entry");
  withCommitOptions(withEntryOptions(commit));
}

function withEntryOptions(command: Command): Command {
  return withArenaOptions(
    command.requiredOption("--repo <owner/name>", "the Hub repository; HF_TOKEN needs write access"),
  )
    .option("--store <location>", STORE_HELP)
    .option("--architecture <name>", "the architecture of a public arena that publishes no rules, such as vector_v1.1")
    .option("--manifest <file>", "that architecture's list of tensors, such as vector_v1.1.json");
}

function withCommitOptions(command: Command): Command {
  return command
    .option("--keep-private", "do not publish the repository; the arena marks the entry missing unless you publish it")
    .option("--yes", "use the hotkey's submission on a public chain without confirmation");
}

async function loadEntrant(options: Options) {
  const { loadEntrantConfig } = await import("../../../miner/arena-rules.ts");
  const { openDestination } = await import("../../../miner/destination.ts");
  const config = await loadEntrantConfig(options);
  return { config, connect: (plugin: CompetitionPlugin) => openDestination(config, plugin, options) };
}

async function getCommitOptions(options: Options, config: Config) {
  async function promptForConfirmation(question: string): Promise<boolean> {
    if (options.yes || !process.stdin.isTTY) return options.yes === true;
    const { createInterface } = await import("node:readline/promises");
    using prompt = createInterface({ input: process.stdin, output: process.stderr });
    return /^y(es)?$/i.test((await prompt.question(`\n${question} [y/N] `).catch(() => "")).trim());
  }
  const { getEntrantWallet } = await import("../../../miner/entrant.ts");
  return {
    wallet: getEntrantWallet(options, config),
    keepPrivate: options.keepPrivate,
    confirm: promptForConfirmation,
  };
}

function serializeSubmission(submission: Submission) {
  const { competition, repo, revision, digest, hotkey, commitment, block, published, resumed } = submission;
  return { competition, repo, revision, digest, hotkey, commitment, block, published, resumed };
}

function formatExcludedPaths(paths: string[]): string[] {
  return paths.length ? [`Excluded: ${paths.join(", ")}`] : [];
}

function formatSubmission({ competition, repo, hotkey, commitment, block, published, resumed }: Submission): string[] {
  return [
    `${resumed ? "Already committed" : "Committed"} ${repo} to ${competition} in block ${block}.`,
    `  hotkey      ${hotkey}`,
    `  commitment  ${commitment}`,
    published
      ? "Follow it with `tiltyard miner status`."
      : "The revision is not public. Publish it soon, or the arena will mark the entry missing.",
  ];
}
