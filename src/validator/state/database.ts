import { existsSync } from "node:fs";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { durableWriteChannel } from "../../base/files/atomic.ts";
import { MIGRATIONS, READER_VIEWS } from "./migrations.ts";

/** Fatal: continuing with a corrupt database could publish wrong records or set wrong weights. */
export class CorruptDatabaseError extends HarnessFault {
  override name = "CorruptDatabaseError";

  constructor(path: string, cause: string) {
    super(
      `${path} is corrupt (${cause}); restore it from a backup: move the arena's state directory away, and run \`tiltyard validator restore FILE DIR\``,
    );
  }
}

// SQLite's primary result codes.
const SQLITE_BUSY = 5;
const CORRUPTION_CODES = [11, 26];
const RESOURCE_ERROR_CODES = [SQLITE_BUSY, 7, 8, 10, 13, 14];

const getPrimaryResultCode = (error: unknown) =>
  hasErrorCode(error, "ERR_SQLITE_ERROR") ? (error as { errcode: number }).errcode & 0xff : 0;

/** The arena's SQLite database, with one writer process and any number of readers. */
export class Database implements Disposable {
  readonly path: string;
  private readonly sqlite: DatabaseSync;
  private readonly statements = new Map<string, StatementSync>();

  /** With `access` "read", a nonexistent `path` opens as an empty in-memory database. */
  constructor(path: string, access: "read" | "write") {
    this.path = path;
    const readOnly = access === "read" && existsSync(path);
    this.sqlite = this.translateErrors(
      () => new DatabaseSync(access === "write" || readOnly ? path : ":memory:", { readOnly, timeout: 10_000 }),
    );
    try {
      this.translateErrors(() => (readOnly ? this.createReaderViews() : this.migrate()));
    } catch (error) {
      this.sqlite.close();
      throw error;
    }
  }

  get<Row>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.translateErrors(() => this.getStatement(sql).get(...values)) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.translateErrors(() => this.getStatement(sql).all(...values)) as Row[];
  }

  run(sql: string, ...values: SQLInputValue[]): void {
    this.transaction(() => this.getStatement(sql).run(...values));
  }

  insert(table: string, row: Record<string, SQLInputValue>): void {
    const columns = Object.keys(row);
    this.run(`INSERT INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`, ...Object.values(row));
  }

  /** Runs `operation` atomically. A nested call joins the enclosing transaction. */
  transaction<Result>(operation: () => Result): Result {
    if (this.sqlite.isTransaction) return operation();
    return this.translateErrors(() => {
      this.sqlite.exec("BEGIN IMMEDIATE");
      try {
        const result = operation();
        this.sqlite.exec("COMMIT");
        durableWriteChannel.publish(this.path);
        return result;
      } finally {
        if (this.sqlite.isTransaction) this.sqlite.exec("ROLLBACK");
      }
    });
  }

  [Symbol.dispose](): void {
    this.sqlite.close();
  }

  private migrate(): void {
    this.sqlite.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    const { quick_check: checkResult } = this.get<{ quick_check: string }>("PRAGMA quick_check(1)")!;
    if (checkResult !== "ok") throw new CorruptDatabaseError(this.path, checkResult);
    for (let version = this.getVersion(); version < MIGRATIONS.length; version++) {
      this.transaction(() => this.sqlite.exec(`${MIGRATIONS[version]}; PRAGMA user_version = ${version + 1}`));
    }
  }

  private createReaderViews(): void {
    const version = this.getVersion();
    if (version === 0) throw new CorruptDatabaseError(this.path, "it is empty");
    if (version < MIGRATIONS.length) this.sqlite.exec(`PRAGMA temp_store = MEMORY; ${READER_VIEWS[version]}`);
  }

  private getVersion(): number {
    const { user_version: version } = this.get<{ user_version: number }>("PRAGMA user_version")!;
    if (version > MIGRATIONS.length)
      throw new InputError(
        `${this.path} has schema version ${version}, exceeding the latest supported version ${MIGRATIONS.length}; upgrade Tiltyard`,
      );
    return version;
  }

  private getStatement(sql: string): StatementSync {
    return this.statements.getOrInsertComputed(sql, () => this.sqlite.prepare(sql));
  }

  private translateErrors<Result>(operation: () => Result): Result {
    try {
      return operation();
    } catch (error) {
      if (CORRUPTION_CODES.includes(getPrimaryResultCode(error)))
        throw new CorruptDatabaseError(this.path, getErrorMessage(error));
      if (RESOURCE_ERROR_CODES.includes(getPrimaryResultCode(error)))
        throw new HarnessFault(`${this.path}: ${getErrorMessage(error)}`);
      throw error;
    }
  }
}
