import { join } from "node:path";
import { type Config, getArenaPaths, isSameChain } from "../../arena/config.ts";
import { InputError } from "../../base/faults.ts";
import type { Metagraph } from "../../chain/chain.ts";
import { findCurrentHotkey } from "../../chain/rules.ts";
import type { Journal } from "../../duel/journal.ts";
import type { SeedBlock } from "../../ladder/draws.ts";
import { type ChampionShare, places, type Weights, weightsOf } from "../../ladder/rewards.ts";
import type { Rulebook, Terms } from "../../ladder/terms.ts";
import { readIndexLine } from "../../records/index-file.ts";
import { ignoreCorruptRecord, readStore } from "../../records/reader.ts";
import { formatTimestamp, type LadderEvent } from "../../records/schemas.ts";
import { CorruptDatabaseError, Database } from "./database.ts";
import { type Entry, EntryTable } from "./entries.ts";

/** A seeded, undecided duel. Stored as JSON in `lanes.duel`, so its keys must not change. */
export interface OpenDuel {
  /** The id of the challenging entry, or of the only entry at genesis. */
  entrant: number;
  block: number;
  seed: SeedBlock;
  /** The rules at seeding, which apply until the duel ends. */
  rulebook: Rulebook;
  rulesBlock: number;
  startedAt: string;
}

/** A row of the table `lanes`. SQL is built from these keys, so they must match its columns. */
interface CompetitionRow {
  /** The number of events started, including unpublished ones. */
  counter: number;
  /** Every commitment up to this block has been ingested. */
  intakeBlock: number;
  rulesDigest: string | null;
  /** The chain height when the rules with `rulesDigest` were first published. */
  rulesBlock: number;
  /** Identifies the chain that the block numbers refer to. Null until a validator has reached it. */
  genesisHash: string | null;
  /** `sandbox.runtime` at the last start, "" for none, or null if it is unknown. */
  runtime: string | null;
  king: number | null;
  duel: string | null;
  workMs: number;
  paused: string | null;
}

const INITIAL_ROW: CompetitionRow = {
  counter: 0,
  intakeBlock: -1,
  rulesDigest: null,
  rulesBlock: 0,
  genesisHash: null,
  runtime: null,
  king: null,
  duel: null,
  workMs: 0,
  paused: null,
};

/** One competition's persistent state. */
export class CompetitionState {
  readonly database: Database;
  readonly competition: string;
  readonly entries: EntryTable;

  constructor(database: Database, competition: string, getNowMs: () => number = Date.now) {
    this.database = database;
    this.competition = competition;
    this.entries = new EntryTable(database, competition, () => formatTimestamp(new Date(getNowMs())));
  }

  get row(): CompetitionRow {
    return (
      this.database.get<CompetitionRow>("SELECT * FROM lanes WHERE competition = ?", this.competition) ?? INITIAL_ROW
    );
  }

  update(change: Partial<CompetitionRow>): void {
    const columns = Object.keys(change);
    const updates = columns.map((column) => `${column} = excluded.${column}`);
    const sql = `INSERT INTO lanes (competition, ${columns}) VALUES (?, ${columns.map(() => "?")}) ON CONFLICT DO UPDATE SET ${updates}`;
    this.database.run(sql, this.competition, ...Object.values(change));
  }

  getKing(): Entry | undefined {
    const { king } = this.row;
    return king === null ? undefined : this.entries.get(king);
  }

  getOpenDuel(): OpenDuel | undefined {
    return JSON.parse(this.row.duel ?? "null") ?? undefined;
  }

  /** Deletes the open duel and its journal. */
  closeDuel(): void {
    this.database.transaction(() => {
      this.update({ duel: null, workMs: 0 });
      this.database.run("DELETE FROM journal WHERE competition = ?", this.competition);
    });
  }

  /** Returns the open duel's journal. */
  openJournal(): Journal {
    const { database, competition } = this;
    let workMs = this.row.workMs;
    return {
      get(key) {
        const row = database.get<{ value: string }>(
          "SELECT value FROM journal WHERE competition = ? AND key = ?",
          competition,
          key,
        );
        return row && JSON.parse(row.value);
      },
      put: (values, addedWorkMs) => {
        database.transaction(() => {
          for (const [key, value] of values)
            database.run("REPLACE INTO journal VALUES (?, ?, ?)", competition, key, JSON.stringify(value));
          this.update({ workMs: workMs + addedWorkMs });
        });
        workMs += addedWorkMs;
      },
      getWorkMs: () => workMs,
    };
  }

  /** Each `value` is JSON. */
  listJournalRows(): { key: string; value: string }[] {
    return this.database.all("SELECT key, value FROM journal WHERE competition = ?", this.competition);
  }

  /** Also deducts the deleted outcomes' share of the work time, so that playing them again cannot void the duel. */
  deleteJournalRows(shouldDelete: (key: string) => boolean): void {
    const keys = this.listJournalRows().map(({ key }) => key);
    const deletedKeys = keys.filter(shouldDelete);
    if (deletedKeys.length === 0) return;
    const countTimed = (list: string[]) => list.filter((key) => !/^(clip|forfeit)\//.test(key)).length;
    this.database.transaction(() => {
      for (const key of deletedKeys)
        this.database.run("DELETE FROM journal WHERE competition = ? AND key = ?", this.competition, key);
      this.update({ workMs: this.row.workMs * (1 - countTimed(deletedKeys) / Math.max(1, countTimed(keys))) });
    });
  }

  getLastSeq(): number {
    return (
      this.database.get<{ seq: number | null }>(
        "SELECT max(seq) AS seq FROM events WHERE competition = ?",
        this.competition,
      )!.seq ?? 0
    );
  }

  /** Returns the new event's sequence number. */
  addEvent(event: LadderEvent): number {
    const seq = this.getLastSeq() + 1;
    this.database.run("INSERT INTO events VALUES (?, ?, ?)", this.competition, seq, JSON.stringify(event));
    return seq;
  }

  getEvent(seq: number): LadderEvent {
    return JSON.parse(
      this.database.get<{ body: string }>(
        "SELECT body FROM events WHERE competition = ? AND seq = ?",
        this.competition,
        seq,
      )!.body,
    );
  }
}

/** The terms that determine an open competition's rewards. */
export type RewardConfig = { competition: string } & Pick<Terms, "share" | "split">;

export function getRewardConfigs(config: Config): RewardConfig[] {
  return config.competitions.map(({ plugin, terms: { share, split } }) => ({
    competition: plugin.rules.name,
    share,
    split,
  }));
}

/** Opens an arena's database. Throws if it has fewer events than are published, or belongs to another chain. */
export async function openState(config: Config, access: "read" | "write"): Promise<Database> {
  const competitionNames = getRewardConfigs(config).map((rewardConfig) => rewardConfig.competition);
  const paths = getArenaPaths(config.dir);
  // Reads the heads before the database: a running validator stores an event before publishing it.
  const stores = competitionNames.map((name) => readStore(join(paths.records, name)));
  const heads = await Promise.all(stores.map((store) => store.head().catch(ignoreCorruptRecord)));
  using resources = new DisposableStack();
  const database = resources.use(new Database(paths.database, access));
  for (const [index, name] of competitionNames.entries()) {
    const state = new CompetitionState(database, name);
    const [storedCount, publishedCount] = [state.getLastSeq(), heads[index]?.seq ?? 0];
    // If the head's hash names the last stored event, only its unsigned `seq` is corrupt.
    if (
      storedCount < publishedCount &&
      heads[index]!.hash !== (await readLineHash(stores[index]!.location, storedCount))
    )
      throw new CorruptDatabaseError(
        paths.database,
        `it contains ${storedCount} ${name} events, but ${publishedCount} are published`,
      );
    // On another subnet, the stored `intakeBlock` would skip commitments and the stored champions would be paid.
    const chain =
      state.entries.listLatest(1).length > 0 && (await stores[index]!.manifest().catch(ignoreCorruptRecord))?.chain;
    if (chain && !isSameChain(chain, config)) {
      const chainDescription =
        chain.network === "local" ? "the local chain" : `${chain.network}, subnet ${chain.netuid}`;
      throw new InputError(
        `this arena belongs to ${chainDescription}; for another network or subnet, create a new arena`,
      );
    }
  }
  resources.move();
  return database;
}

/** Null for `seq` 0, as in an empty store's head, and "" if the line is unreadable. */
async function readLineHash(directory: string, seq: number): Promise<string | null> {
  return seq === 0 ? null : ((await readIndexLine(directory, seq).catch(ignoreCorruptRecord))?.hash ?? "");
}

/** `hotkey` made the commitment, and `paidHotkey` now has its registration. They differ after a hotkey swap. */
export type Champion = Entry & ChampionShare & { paidHotkey: string };

/** Without a `metagraph`, every champion's hotkey is assumed to be registered. */
export function getChampions(
  database: Database,
  rewardConfig: RewardConfig,
  metagraph: Metagraph | undefined,
): Champion[] {
  const { entries } = new CompetitionState(database, rewardConfig.competition);
  const crownings = entries.listCrowned(rewardConfig.split.length).map((entry) => ({
    entry,
    hotkey: (metagraph && findCurrentHotkey(metagraph, entry)) ?? entry.hotkey,
    vacated: entry.status === "vacated",
  }));
  return places(crownings, rewardConfig, (hotkey) => metagraph?.uids.has(hotkey) ?? true).map(
    ({ entry, hotkey, place, share, burned }) => ({
      ...entry,
      place,
      share,
      burned,
      paidHotkey: burned ? entry.hotkey : hotkey,
    }),
  );
}

/** Weights by paid hotkey. Hotkeys are mapped to UIDs only when the weights are set. */
export function computeCurrentWeights(
  database: Database,
  rewardConfigs: RewardConfig[],
  metagraph: Metagraph | undefined,
): Weights {
  const champions = rewardConfigs.flatMap((rewardConfig) => getChampions(database, rewardConfig, metagraph));
  return weightsOf(champions.map((champion) => ({ ...champion, hotkey: champion.paidHotkey })));
}
