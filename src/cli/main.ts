import { CommanderError } from "commander";
import { blameOf, getErrorMessage, hasErrorCode } from "../base/faults.ts";
import { formatFault } from "./output/print.ts";
import { createProgram } from "./program.ts";

// EPIPE means that the reader, such as `head`, closed the pipe, which is not an error.
process.stdout.on("error", (error) => {
  if (!hasErrorCode(error, "EPIPE")) throw error;
});

try {
  const program = await createProgram(process.argv.slice(2));
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportError(error);
}

function reportError(error: unknown): number {
  const isUsageError = error instanceof CommanderError;
  if (isUsageError && error.exitCode === 0) return 0;
  const blame = isUsageError ? "harness" : blameOf(error);
  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: getErrorMessage(error), blame }, null, 2));
  // Commander has printed its own message.
  if (blame === "bug") console.error("error: this is a bug in Tiltyard\n", error);
  else if (!isUsageError) console.error(formatFault(error));
  return blame === "entrant" ? 1 : 2;
}
