/** Whose fault a failure is. Only the entrant's may cost an entrant anything. */
export type Blame = "entrant" | "harness" | "bug";

/** The entry violated a rule, crashed or timed out. */
export class EntrantFault extends Error {
  override name = "EntrantFault";
}

/** A dependency of the harness is unavailable, full or missing. Retryable. */
export class HarnessFault extends Error {
  override name = "HarnessFault";
}

/** The user passed an invalid argument, file or setting. The message says what to change. */
export class InputError extends HarnessFault {
  override name = "InputError";
}

export function blameOf(error: unknown): Blame {
  if (error instanceof EntrantFault) return "entrant";
  // Node sets `syscall` on operating-system errors, such as a full disk.
  if (error instanceof HarnessFault || (error instanceof Error && "syscall" in error)) return "harness";
  return "bug";
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** True for a Node error with one of these codes, such as `ENOENT`. */
export function hasErrorCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(error.code as string);
}

/** The user interrupted the command. */
export class Interrupted extends HarnessFault {
  override name = "Interrupted";
}
