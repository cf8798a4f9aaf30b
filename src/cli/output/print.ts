import { getErrorMessage, HarnessFault } from "../../base/faults.ts";
import { describeProgress, type OnProgress, throttleProgress } from "../../base/progress.ts";

/** Replaces control characters other than newline and tab, since `text` may contain entrant-controlled strings. */
export function sanitizeText(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

/** For stderr only: a `HarnessFault`'s `cause` has the detail that its publishable message omits. */
export function formatFault(error: unknown): string {
  const cause = error instanceof HarnessFault ? error.cause : undefined;
  const causeLine =
    cause === undefined ? "" : `\ncause: ${(cause instanceof Error && cause.stack) || getErrorMessage(cause)}`;
  return sanitizeText(`error: ${getErrorMessage(error)}${causeLine}`);
}

/** Formats `rows` as aligned columns under `header`. Numeric columns are right-aligned. */
export function formatTable(header: string[], rows: (string | number)[][]): string {
  const lines = [header, ...rows].map((row) => row.map((cell) => String(cell).replace(/\s+/g, " ")));
  const columns = header.map((_, columnIndex) => ({
    width: lines.reduce((maxWidth, line) => Math.max(maxWidth, line[columnIndex]?.length ?? 0), 0),
    isNumeric: lines.slice(1).every((line) => /^[-+−\d.,%± ]*$/.test(line[columnIndex] ?? "")),
  }));
  const padCell = (cell: string, columnIndex: number) =>
    cell[columns[columnIndex]!.isNumeric ? "padStart" : "padEnd"](columns[columnIndex]!.width);
  return lines.map((line) => line.map(padCell).join("  ").trimEnd()).join("\n");
}

/** On a TTY, overwrites one stderr line; otherwise prints a line per stage and then one every few seconds. */
export function createProgressPrinter(): { onProgress: OnProgress; clearLine(): void } & Disposable {
  const { isTTY, columns } = process.stderr;
  let hasPrinted = false;
  const clearLine = () => {
    if (isTTY && hasPrinted) process.stderr.write("\r\x1b[K");
  };
  const printProgress: OnProgress = (progress) => {
    const line = sanitizeText(describeProgress(progress)).replace(/\s/g, " ");
    clearLine();
    hasPrinted = true;
    process.stderr.write(isTTY ? line.slice(0, (columns || 80) - 1) : `${line}\n`);
  };
  const onProgress = throttleProgress(printProgress, isTTY ? 100 : undefined);
  return { onProgress, clearLine, [Symbol.dispose]: clearLine };
}

export function formatPercent(fraction: number): string {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** Quotes `text` for a POSIX shell, so that a suggested command works with paths that contain spaces or quotes. */
export function quoteShellArgument(text: string): string {
  return /^[\p{L}\p{N}_./:@+-]+$/u.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** Returns the last 15 lines of `log`, at most 4,000 characters. */
export function getLogTail(log: string): string {
  return log.trimEnd().split("\n").slice(-15).join("\n").slice(-4000);
}
