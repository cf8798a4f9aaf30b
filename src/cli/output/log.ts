import { type Logger, pino } from "pino";
import { type OnProgress, throttleProgress } from "../../base/progress.ts";

/** Creates a JSON Lines logger on stderr. Progress is logged too, unless stderr is a TTY. */
export function createServiceOutput(onTerminalProgress: OnProgress): { log: Logger; onProgress: OnProgress } {
  const formatters = { level: (level: string) => ({ level }) };
  const log = pino({ formatters, timestamp: pino.stdTimeFunctions.isoTime }, pino.destination({ dest: 2, sync: true }));
  return {
    log,
    onProgress: process.stderr.isTTY
      ? onTerminalProgress
      : throttleProgress((progress) => log.info(progress, "progress")),
  };
}
