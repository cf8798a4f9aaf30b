// SQLite's is the only file lock in Node that the operating system releases when the owning process dies.
import { InputError } from "../faults.ts";
import { sleep } from "../timers.ts";

const SQLITE_BUSY = 5;
const POLL_INTERVAL_MS = 200;

/** Throws an `InputError` with `busyMessage` if the lock is already held. */
export function acquireFileLock(path: string, busyMessage: string): Disposable {
  const lock = tryFileLock(path);
  if (!lock) throw new InputError(busyMessage);
  return lock;
}

export async function waitForFileLock(path: string): Promise<Disposable> {
  for (;;) {
    const lock = tryFileLock(path);
    if (lock) return lock;
    await sleep(POLL_INTERVAL_MS);
  }
}

/** Undefined if the lock is already held. */
export function tryFileLock(path: string): Disposable | undefined {
  // Loaded on first use, since most commands that import this module take no lock.
  const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
  try {
    database.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    return database;
  } catch (error) {
    database.close();
    // The low byte of an extended result code is the primary code.
    if ((((error as { errcode?: number }).errcode ?? 0) & 0xff) !== SQLITE_BUSY) throw error;
    return undefined;
  }
}
