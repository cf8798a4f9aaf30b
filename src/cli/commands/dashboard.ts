import { statSync } from "node:fs";
import type { Command } from "commander";
import { InputError } from "../../base/faults.ts";
import { addCommand } from "../command.ts";
import { createIntegerParser } from "../options/parsers.ts";

interface Options {
  arena: string;
  port?: number;
  host?: string;
  export?: string;
}

export function addDashboard(program: Command): void {
  addCommand<Options>(program, {
    usage: "dashboard [store]",
    summary: "Show published records in a browser, or export them as a static site",
    example: "tiltyard dashboard --arena my-arena --port 8080",
    async run({ args, options, onProgress }) {
      const recordsDirectory = args[0] ?? options.arena;
      if (!statSync(recordsDirectory, { throwIfNoEntry: false })?.isDirectory())
        throw new InputError(`${recordsDirectory} is not a directory`);
      if (options.export !== undefined) {
        const { exportDashboard } = await import("../../dashboard/export.ts");
        const { out, competitions } = await exportDashboard({
          records: recordsDirectory,
          out: options.export,
          onProgress,
        });
        return {
          json: { out, competitions },
          text: `Exported ${competitions.join(" and ")} to ${out}. Any static host can serve it.`,
        };
      }

      const { serveDashboard } = await import("../../dashboard/server.ts");
      const dashboard = await serveDashboard({ records: recordsDirectory, port: options.port, host: options.host });
      await dashboard.ready.catch(async (error) => {
        await dashboard[Symbol.asyncDispose]();
        throw error;
      });
      // The server keeps running after the result is printed, until a signal terminates the process.
      return { json: { url: dashboard.url }, text: `The dashboard is at ${dashboard.url} (Ctrl-C stops it)` };
    },
  })
    .option("--arena <dir>", "the arena whose records to show, unless [store] is given", ".")
    .option(
      "--port <n>",
      "the port; 0 selects any free port (default: 8750 if it is free)",
      createIntegerParser(0, 65_535),
    )
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
    .option("--export <dir>", "write the page and the records to this directory instead of serving them");
}
