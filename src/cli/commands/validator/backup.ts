import type { Command } from "commander";
import type { ArenaOptions } from "../../../arena/options.ts";
import { addCommand, getCommandGroup } from "../../command.ts";
import { withArenaOptions } from "../../options/arena.ts";
import { quoteShellArgument } from "../../output/print.ts";

export function addValidatorBackup(program: Command): void {
  const validator = getCommandGroup(program, "validator");
  withArenaOptions(
    addCommand<ArenaOptions & { out: string }>(validator, {
      usage: "backup",
      summary: "Write the arena to one file, even while the validator runs",
      example: "tiltyard validator backup --arena my-arena --out my-arena.tar",
      async run({ options, signal, onProgress }) {
        const { getConfigPath, loadArenaConfig } = await import("../../../arena/options.ts");
        const { formatBytes } = await import("../../../base/text.ts");
        const { createBackup } = await import("../../../validator/backup/create.ts");
        const config = await loadArenaConfig(options);
        const { fileCount, byteCount, excluded } = await createBackup(config, getConfigPath(options), options.out, {
          signal,
          onProgress,
        });
        const lines = [
          `Wrote ${options.out}: ${fileCount} files, ${formatBytes(byteCount)}.`,
          "It contains the arena's keys and held-out data, unencrypted. Keep it private.",
          ...formatExcluded(excluded),
        ];
        return { json: { file: options.out, files: fileCount, bytes: byteCount, excluded }, text: lines.join("\n") };
      },
    }).requiredOption("--out <file>", "the backup to create; an existing file is never overwritten"),
  );

  addCommand<{ store?: string; mirror: boolean; acceptLostEntries?: boolean }>(validator, {
    usage: "restore <file> <dir>",
    summary: "Restore an arena from a backup, and adopt the events published since",
    example: "tiltyard validator restore my-arena.tar my-arena --store https://arena.example/records",
    async run({ args: [archivePath, directory], options, signal, onProgress }) {
      const { COMPETITIONS } = await import("../../../competitions/registry.ts");
      const { restoreBackup } = await import("../../../validator/backup/restore.ts");
      const { competitions, warnings, excluded } = await restoreBackup({
        archivePath: archivePath!,
        directory: directory!,
        plugins: COMPETITIONS,
        store: options.store,
        useMirror: options.mirror,
        acceptLostEntries: options.acceptLostEntries,
        signal,
        onProgress,
      });
      const summaries = competitions.map(({ competition, eventCount, adoptedEventCount, adoptedEntryCount }) => ({
        competition,
        events: eventCount,
        adopted_events: adoptedEventCount,
        adopted_entries: adoptedEntryCount,
      }));
      const lines = [
        `Restored ${directory}.`,
        ...summaries.map(
          ({ competition, events, adopted_events }) =>
            `  ${competition}: ${events} events, ${adopted_events} of them newer than the backup`,
        ),
        ...warnings.map((warning) => `warning: ${warning}`),
        ...formatExcluded(excluded),
        `Next: tiltyard validator run --arena ${quoteShellArgument(directory!)}`,
      ];
      return { json: { arena: directory, competitions: summaries, warnings, excluded }, text: lines.join("\n") };
    },
  })
    .option("--store <location>", "published records that may be newer than the backup: a directory or a URL")
    .option("--no-mirror", "do not check the configured mirrors for newer events")
    .option("--accept-lost-entries", "continue if the local hub lacks a newer king or queued entry");
}

function formatExcluded(excluded: string[]): string[] {
  return excluded.map((description) => `Not in the backup: ${description}`);
}
