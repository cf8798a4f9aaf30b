import type { SQLInputValue } from "node:sqlite";
import type { Report } from "../../ladder/competition.ts";
import type { EntryStatus } from "../../ladder/entry.ts";
import type { Ref } from "../../ladder/ids.ts";
import { type EntryEvent, isPending, isSubmission, transitionEntry } from "../../ladder/lifecycle.ts";
import type { Database } from "./database.ts";

export interface Entry extends Ref {
  /** 1-based, in order of ingestion. */
  id: number;
  hotkey: string;
  /** The chain height of the commitment. */
  block: number;
  digest: string;
  status: EntryStatus;
  reason: string | null;
  /** Whether it counts toward its registration's `submissions_per_hotkey`. */
  spent: 0 | 1;
  /** The number of consecutive harness faults. */
  faultCount: number;
  /** On the monotonic clock, and reset at start-up. `listDue` skips this entry while `nowMs < notBeforeMs`. */
  notBeforeMs: number;
  /** On the monotonic clock, and reset at start-up. The start of the grace period, or null if none is running. */
  notFoundSinceMs: number | null;
  /** Set once admitted. */
  fingerprint: string | null;
  /** Null before admission and after eviction. */
  artifact: string | null;
  artifactBytes: number | null;
  /** The digest of the settings that the artifact was built under, or under which a harness fault interrupted it. */
  basis: string | null;
  /** The id of the entry that it duplicates. */
  duplicateOf: number | null;
  eventId: string | null;
  eventSeq: number | null;
  crownedAt: string | null;
  /** The hotkey's registration at the commitment, which survives a hotkey swap. Null if it is unknown. */
  registration: string | null;
  /** Why the entry's scores are provisional, or null if they are not. */
  provisional: string | null;
  /** When the operator approved a held entry. */
  approvedAt: string | null;
  updatedAt: string;
}

export type NewEntry = Pick<Entry, keyof Ref | "hotkey" | "block" | "digest" | "status" | "reason" | "spent"> &
  Partial<Pick<Entry, "registration">>;
export type QueuedEntry = Pick<Entry, keyof Ref | "hotkey" | "block">;

/** `status` and `spent` change only through `EntryTable.applyEvent` and `overwrite`. */
export type EntryChange = Partial<Omit<Entry, "status" | "spent">>;

/** The column that stores each field. Released databases have these names. */
const COLUMNS: Record<keyof Entry, string> = {
  id: "id",
  hotkey: "hotkey",
  block: "block",
  key: "key",
  repo: "repo",
  revision: "revision",
  digest: "digest",
  status: "status",
  reason: "reason",
  spent: "spent",
  faultCount: "faults",
  notBeforeMs: "notBeforeMs",
  notFoundSinceMs: "unseenSinceMs",
  fingerprint: "fingerprint",
  artifact: "artifact",
  artifactBytes: "artifactBytes",
  basis: "basis",
  duplicateOf: "duplicateOf",
  eventId: "eventId",
  eventSeq: "eventSeq",
  crownedAt: "crownedAt",
  registration: "registration",
  provisional: "provisional",
  approvedAt: "approvedAt",
  updatedAt: "updatedAt",
};

const SELECT_LIST = Object.entries(COLUMNS)
  .map(([field, column]) => `${column} AS ${field}`)
  .join();

function toRow(fields: Partial<Entry>): Record<string, SQLInputValue> {
  return Object.fromEntries(Object.entries(fields).map(([field, value]) => [COLUMNS[field as keyof Entry], value]));
}

export function needsAdmission(entry: Entry): boolean {
  return entry.fingerprint === null && isPending(entry);
}

/** One competition's entries. Every query that a step makes is served by an index. */
export class EntryTable {
  private readonly database: Database;
  private readonly competition: string;
  private readonly getTimestamp: () => string;

  constructor(database: Database, competition: string, getTimestamp: () => string) {
    this.database = database;
    this.competition = competition;
    this.getTimestamp = getTimestamp;
  }

  add(entry: NewEntry): void {
    const lastId = this.listLatest(1)[0]?.id ?? 0;
    const row = toRow({ ...entry, id: lastId + 1, updatedAt: this.getTimestamp() });
    this.database.insert("entries", { ...row, competition: this.competition });
  }

  update(id: number, change: EntryChange, report?: Report): void {
    this.writeFields(id, change, report);
  }

  /** Stores fields that were decided elsewhere, as in published records, without applying the state machine. */
  overwrite(id: number, fields: Partial<Omit<Entry, "id">>, report?: Report): void {
    this.writeFields(id, fields, report);
  }

  /** Stores the transition for `event` together with `change`, and returns the new status. */
  applyEvent(id: number, event: EntryEvent, change: EntryChange, report?: Report): EntryStatus {
    const entry = this.get(id);
    const next = transitionEntry(entry, event);
    if (!next || next.isNewEntry)
      throw new Error(`event "${event.type}" cannot update entry ${id}, whose status is "${entry.status}"`);
    this.writeFields(id, { ...change, status: next.status, spent: next.spent ? 1 : 0 }, report);
    return next.status;
  }

  resetGracePeriods(): void {
    const sql = "UPDATE entries SET unseenSinceMs = NULL WHERE competition = ? AND unseenSinceMs IS NOT NULL";
    this.database.run(sql, this.competition);
  }

  resetRetryDelays(): void {
    this.database.run(
      "UPDATE entries SET notBeforeMs = 0 WHERE competition = ? AND notBeforeMs != 0",
      this.competition,
    );
  }

  get(id: number): Entry {
    return this.selectWhere("id = ?", id)[0]!;
  }

  getReport(id: number): Report | null {
    const sql = "SELECT body FROM reports WHERE competition = ? AND id = ?";
    return JSON.parse(this.database.get<{ body: string }>(sql, this.competition, id)?.body ?? "null");
  }

  /** Ordered by commit block, then hotkey. */
  listQueue(): QueuedEntry[] {
    const columns = "json_object('key', key, 'repo', repo, 'revision', revision, 'hotkey', hotkey, 'block', block)";
    const queuedSql = "SELECT * FROM entries WHERE competition = ? AND status = 'queued' ORDER BY block, hotkey";
    // Reading one JSON string from SQLite is much faster than reading a row per entry.
    const sql = `SELECT json_group_array(${columns}) AS list FROM (${queuedSql})`;
    return JSON.parse(this.database.get<{ list: string }>(sql, this.competition)!.list);
  }

  /** The first `limit` queued entries whose `notBeforeMs` has passed. */
  listDue(nowMs: number, limit: number): Entry[] {
    return this.selectWhere("status = 'queued' AND notBeforeMs <= ? ORDER BY block, hotkey LIMIT ?", nowMs, limit);
  }

  /** Newest first. */
  listLatest(limit: number): Entry[] {
    return this.selectWhere("1 ORDER BY id DESC LIMIT ?", limit);
  }

  listByStatus(status: EntryStatus): Entry[] {
    return this.selectWhere("status = ? ORDER BY block, hotkey", status);
  }

  countByStatus(): Partial<Record<EntryStatus, number>> {
    const sql = "SELECT status, count(*) AS count FROM entries WHERE competition = ? GROUP BY status";
    const rows = this.database.all<{ status: string; count: number }>(sql, this.competition);
    return Object.fromEntries(rows.map(({ status, count }) => [status, count]));
  }

  listByHotkey(hotkey: string): Entry[] {
    return this.selectWhere("hotkey = ?", hotkey);
  }

  /**
   * The entries that share one `submissions_per_hotkey` limit, oldest first. The hotkey matches too, since trimming a
   * subnet changes registrations and an entry may have none.
   */
  listByEntrant({ hotkey, registration }: Pick<Entry, "hotkey" | "registration">): Entry[] {
    const swappedEntries = this.selectWhere("registration = ? AND hotkey != ?", registration, hotkey);
    return [...this.listByHotkey(hotkey), ...swappedEntries].sort((a, b) => a.id - b.id);
  }

  /** Omits entries that were refused without spending a submission. Oldest first. */
  listWithoutRegistration(): Entry[] {
    return this.selectWhere("registration IS NULL AND (spent OR status != 'refused') ORDER BY id");
  }

  /** Each hotkey's latest submission, or its latest entry if it has no submission. */
  listLatestPerHotkey(): Entry[] {
    const byHotkey = Map.groupBy(this.selectWhere("1 ORDER BY id"), (entry) => entry.hotkey);
    return [...byHotkey.values()].map((hotkeyEntries) => hotkeyEntries.findLast(isSubmission) ?? hotkeyEntries.at(-1)!);
  }

  /** Another entry with the same digest that is either admitted, or another hotkey's and delayed by a harness fault. */
  findOriginalByDigest({ id, digest, hotkey }: Entry): Entry | undefined {
    return this.selectWhere("digest = ? AND id != ?", digest, id).find(
      (other) =>
        other.fingerprint !== null || (other.basis !== null && needsAdmission(other) && other.hotkey !== hotkey),
    );
  }

  /** The admitted entry, other than `excludedId`, with this fingerprint. */
  findOriginalByFingerprint(fingerprint: string, excludedId: number): Entry | undefined {
    return this.selectWhere("fingerprint = ? AND id != ?", fingerprint, excludedId)[0];
  }

  /** Newest first. */
  listCrowned(limit: number): Entry[] {
    return this.selectWhere("crownedAt IS NOT NULL ORDER BY eventSeq DESC LIMIT ?", limit);
  }

  /** Newest first. */
  listWithArtifact(): Entry[] {
    return this.selectWhere("artifact IS NOT NULL ORDER BY id DESC");
  }

  listUnpublished(): Entry[] {
    return this.selectWhere("published = 0 ORDER BY id");
  }

  markAllUnpublished(): void {
    this.database.run("UPDATE entries SET published = 0 WHERE competition = ?", this.competition);
  }

  markPublished(ids: number[]): void {
    const sql = "UPDATE entries SET published = 1 WHERE competition = ? AND id IN (SELECT value FROM json_each(?))";
    this.database.run(sql, this.competition, JSON.stringify(ids));
  }

  /** Also marks the entry as unpublished if a public field changes. */
  private writeFields(id: number, fields: Partial<Entry>, report?: Report): void {
    const isPublicChange = report || "status" in fields || "reason" in fields;
    const row = {
      ...toRow(fields),
      ...(isPublicChange && { updatedAt: this.getTimestamp() }),
      ...((isPublicChange || "registration" in fields || "provisional" in fields) && { published: 0 }),
    };
    const assignments = Object.keys(row).map((column) => `${column} = ?`);
    this.database.transaction(() => {
      const sql = `UPDATE entries SET ${assignments} WHERE competition = ? AND id = ?`;
      this.database.run(sql, ...Object.values(row), this.competition, id);
      if (report)
        this.database.run("REPLACE INTO reports VALUES (?, ?, ?)", this.competition, id, JSON.stringify(report));
    });
  }

  private selectWhere(condition: string, ...values: SQLInputValue[]): Entry[] {
    return this.database.all<Entry>(
      `SELECT ${SELECT_LIST} FROM entries WHERE competition = ? AND ${condition}`,
      this.competition,
      ...values,
    );
  }
}
