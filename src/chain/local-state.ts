import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { getErrorMessage, hasErrorCode, InputError } from "../base/faults.ts";
import { durableWriteChannel } from "../base/files/atomic.ts";
import { ChainOutage } from "./chain.ts";

const FORMAT_VERSION = 1;

const SCHEMA = `
  CREATE TABLE chain (
    secret TEXT NOT NULL,
    seeded INTEGER NOT NULL,
    heldAt INTEGER,
    rateLimitBlocks INTEGER NOT NULL DEFAULT 0,
    commitReveal INTEGER NOT NULL DEFAULT 0,
    tempoBlocks INTEGER NOT NULL DEFAULT 360
  ) STRICT;
  CREATE TABLE blocks (number INTEGER PRIMARY KEY, hash TEXT NOT NULL, timeMs INTEGER NOT NULL) STRICT;
  CREATE TABLE hotkeys (
    hotkey TEXT PRIMARY KEY,
    uid INTEGER UNIQUE,
    lastUpdateBlock INTEGER NOT NULL,
    weights TEXT NOT NULL DEFAULT '[]'
  ) STRICT;
  CREATE TABLE timelocked (hotkey TEXT NOT NULL, revealBlock INTEGER NOT NULL, weights TEXT NOT NULL) STRICT;
  CREATE TABLE commitments (hotkey TEXT, block INTEGER, text TEXT NOT NULL, PRIMARY KEY (hotkey, block)) STRICT;
  PRAGMA user_version = ${FORMAT_VERSION};
`;

const MARKER_TEXT = "This arena has a local chain. While this file exists, a missing local-chain/ is an outage.\n";

export interface LocalState extends Disposable {
  query<Row>(sql: string, ...values: SQLInputValue[]): Row[];
  /** `read` and `write` each run one transaction, isolated from other threads and processes. */
  read<Result>(operation: () => Result): Result;
  write<Result>(operation: () => Result): Result;
  /** Caches the result of `operation` until any connection writes to the database. */
  memoizeRead<Result>(operation: () => Result): () => Result;
}

/**
 * Opens or creates the local chain's database. Its directory has mode 0700, since every hotkey derives from its secret.
 * A chain that has existed is never recreated, since the new one would have other hotkeys and block hashes.
 */
export function openLocalState(arenaDirectory: string, seed: string | undefined, mustExist: boolean): LocalState {
  const chainDirectory = join(arenaDirectory, "local-chain");
  const path = join(chainDirectory, "chain.sqlite");
  // Outside `chainDirectory`, so that it remains when the chain is moved. Every write creates it.
  const markerPath = `${chainDirectory}.created`;
  function assertPresent(): void {
    if (!statSync(path, { throwIfNoEntry: false })?.size)
      throw new ChainOutage(`the local chain at ${path} is missing or empty; restore it, or create a new arena`);
  }
  let hasExisted = mustExist || existsSync(markerPath);
  if (hasExisted) assertPresent();
  mkdirSync(chainDirectory, { recursive: true, mode: 0o700 });
  const statements = new Map<string, StatementSync>();

  function translateSqliteErrors<Result>(operation: () => Result): Result {
    try {
      return operation();
    } catch (error) {
      if (!hasErrorCode(error, "ERR_SQLITE_ERROR")) throw error;
      throw new ChainOutage(`the local chain at ${path} cannot be used: ${getErrorMessage(error)}`);
    }
  }

  // The rollback journal, unlike WAL, honours the timeout when several processes open a new file at once.
  const database = translateSqliteErrors(() => new DatabaseSync(path, { timeout: 30_000 }));

  function runTransaction<Result>(kind: "DEFERRED" | "IMMEDIATE", operation: () => Result): Result {
    // SQLite would go on reading a moved or deleted file through its descriptor.
    if (hasExisted) assertPresent();
    return translateSqliteErrors(() => {
      database.exec(`BEGIN ${kind}`);
      try {
        const result = operation();
        database.exec("COMMIT");
        return result;
      } finally {
        if (database.isTransaction) database.exec("ROLLBACK");
      }
    });
  }

  const state: LocalState = {
    query<Row>(sql: string, ...values: SQLInputValue[]) {
      return statements
        .getOrInsertComputed(sql, () => database.prepare(sql))
        .all(...values)
        .map((row) => ({ ...row }) as Row);
    },
    read: (operation) => runTransaction("DEFERRED", operation),
    write(operation) {
      const result = runTransaction("IMMEDIATE", operation);
      if (!existsSync(markerPath)) writeFileSync(markerPath, MARKER_TEXT, { flush: true });
      durableWriteChannel.publish(path);
      return result;
    },
    memoizeRead<Result>(operation: () => Result) {
      let cached: { changeCounter: string; result: Result } | undefined;
      return () =>
        state.read(() => {
          // `data_version` tracks other connections' writes, and `total_changes()` this connection's.
          const changeCounter = JSON.stringify(
            state.query("SELECT data_version, total_changes() FROM pragma_data_version"),
          );
          if (cached?.changeCounter !== changeCounter) cached = { changeCounter, result: operation() };
          return cached.result;
        });
    },
    [Symbol.dispose]: () => database[Symbol.dispose](),
  };

  const getFormatVersion = () => state.query<{ user_version: number }>("PRAGMA user_version")[0]!.user_version;
  const createSchema = () => {
    if (getFormatVersion() !== 0) return;
    database.exec(SCHEMA);
    const secret = seed ?? randomBytes(32).toString("hex");
    state.query("INSERT INTO chain (secret, seeded) VALUES (?, ?)", secret, Number(seed !== undefined));
  };
  try {
    const formatVersion = state.read(getFormatVersion);
    if (formatVersion > FORMAT_VERSION)
      throw new InputError(
        `${path} has format version ${formatVersion}, but this release supports up to ${FORMAT_VERSION}; upgrade Tiltyard`,
      );
    if (formatVersion === 0) state.write(createSchema);
    hasExisted = true;
  } catch (error) {
    database.close();
    throw error;
  }
  return state;
}
