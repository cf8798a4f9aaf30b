import type { z } from "zod";
import type { Blobs } from "../base/blobs.ts";
import type { OnProgress } from "../base/progress.ts";
import type { Competition, Rules, Unit } from "./competition.ts";
import type { Side, UnitRecord } from "./units.ts";

/** One machine's configuration for a competition. It is never published or included in a job payload. */
export interface HostConfig<Table = Record<string, unknown>> {
  /** The competition's table in this machine's `tiltyard.toml`. */
  table?: Table | undefined;
  /** The base directory for relative paths in `table`. */
  dir?: string | undefined;
  /** A Python environment to mount in sandboxes. */
  runtime?: string | undefined;
  /** False only for a user's own code, under `--no-sandbox`. */
  isolated?: boolean | undefined;
  /** True if this machine renders clips, so that `setUp` reports a missing encoder before any duel is played. */
  clips?: boolean | undefined;
}

/** The arena for which `CompetitionPlugin.settings` computes settings. */
export interface SettingsContext {
  dir: string;
  blobs: Blobs;
  publicChain: boolean;
  /** The arena's secret, from which a private pool's key is derived. Without it, the key is random. */
  poolSecret?: string | undefined;
  warn?(message: string): void;
}

/** The data flags of `init`, `demo`, `miner check` and `miner spar`. A competition ignores those it does not use. */
export interface DataOptions {
  corpus?: string | undefined;
  documents?: string | undefined;
  trainSeconds?: number | undefined;
}

/** The subcommand `miner new NAME DIR`. */
export interface Scaffold<Options = Record<string, unknown>> {
  summary: string;
  example: string;
  options: { flags: string; description: string; choices?: string[]; defaultValue?: string }[];
  /** Writes an entry to `directory`, and returns the command's `--json` document and its text output. */
  writeEntry(directory: string, options: Options, onProgress?: OnProgress): Promise<{ json: object; text: string }>;
}

export interface RunCheckOptions extends DataOptions {
  /** An entry that has passed `screen` and `precheck`. */
  dir: string;
  /** The arena's published settings or its config table, or undefined without an arena. */
  settings?: unknown;
  isolated?: boolean | undefined;
  runtime?: string | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: OnProgress | undefined;
}

export interface RunCheckResult {
  passed: boolean;
  isolated: boolean;
  /** In execution order, ending at the first failure. */
  steps: { name: string; passed: boolean; detail: string }[];
  notes: string[];
  /** The tail of the entry's output, if a step failed. */
  log?: string;
}

/** Substitutes the entrant's data for an arena's private units in `miner spar`. */
export interface SparringAdapter<Settings = unknown> {
  /** Throws an InputError if a required option is missing. Called before any installation or download. */
  validateOptions(options: DataOptions): void;
  /**
   * Returns the settings to play under, with a note for each difference from `published`. `estimatedSettings` is
   * `published` with an estimate of each withheld value that a unit's weight depends on.
   */
  createSettings(
    published: unknown,
    options: DataOptions,
    blobs: Blobs,
  ): Promise<{ settings: Settings; estimatedSettings?: Settings; notes: string[] }>;
}

interface UnitEvidence {
  unit: UnitRecord;
  settings: unknown;
  read(digest: string): Promise<Uint8Array>;
}

/** Checks traces for `verify --replay` and `--weights`. Each method returns the first problem, or undefined. */
export interface EvidenceChecker {
  cannotReplay(benchmark: Record<string, string>, settings: unknown): Promise<string | undefined>;
  replayUnit(evidence: UnitEvidence & { dealt: Unit; sides: Side[] }): Promise<string | undefined>;
  checkActions(evidence: UnitEvidence & { side: Side; dir: string }): Promise<string | undefined>;
}

export interface InitOptions extends DataOptions {
  publicDocuments?: string | undefined;
  /** A directory written by `tiltyard data split`. */
  data?: string | undefined;
}

export interface InitTable {
  table: Record<string, unknown>;
  warnings?: string[];
  /** Held-out documents that overlap the training data; `share` is the overlapping fraction. */
  overlaps?: { id: string; files: string[]; share: number }[];
}

/** A competition's part in `tiltyard demo`. */
export interface DemoConfig {
  /** If true, the demo omits the competition when `setUp` fails on this machine. */
  isOptional?: boolean;
  /** Returns its config table. It may write data under `arenaDirectory`. */
  createTable(arenaDirectory: string, options: DataOptions): Promise<Record<string, unknown>>;
  /** The `scaffold` options of each entry, by repository, in submission order. The owner is the hotkey. */
  entries: Record<string, Record<string, unknown>>;
}

/** Detects, configures and loads a competition. Its module must import heavy dependencies lazily. */
export interface CompetitionPlugin<Table = Record<string, unknown>, Settings = unknown> {
  rules: Rules<Settings>;
  /** The schemas of the competition-specific keys in its `tiltyard.toml` table, in addition to the ladder's terms. */
  keys: z.ZodRawShape;
  /** A directory that contains any of these files is an entry for this competition. */
  entryFiles: string[];
  /** The settings for each value of `--architecture`, for an arena that publishes no rules. */
  architectures?: Record<string, unknown>;
  /** Reads the files that `table` references, stores job inputs in `context.blobs`, and returns the settings. */
  settings(table: Table, context: SettingsContext): Promise<Settings>;
  /** Installs the jobs' dependencies. It may re-execute the process, so call it before other work. */
  setUp(host: HostConfig<Table>, onProgress: OnProgress): Promise<void>;
  /** Returns the number of concurrent jobs per machine, or undefined for one per core. */
  threads?(table: Table): number | undefined;
  load(host: HostConfig<Table>): Promise<Competition<Settings>>;
  /** True if it needs no data from an arena, so that `duel` can play it without `--arena`. */
  isSelfContained?: boolean;
  /** Returns its table for `init`, or undefined to leave the competition closed. */
  createInitTable?(options: InitOptions): Promise<InitTable | undefined>;
  /** The `scaffold` export of the competition's `scaffold.ts`, which `miner new` imports directly. */
  scaffold?: Scaffold;
  /** Runs the entry for `miner check`, after the static checks. */
  runCheck?(options: RunCheckOptions): Promise<RunCheckResult>;
  /** If absent, `miner spar` plays under the published settings. */
  loadSparringAdapter?(): Promise<SparringAdapter<Settings>>;
  /** Present if the competition publishes traces that can be replayed. */
  loadEvidenceChecker?(): Promise<EvidenceChecker>;
  /** For `verify --retrain`: stores `corpus` in `blobs`, and adapts a revealed pool's settings to this machine. */
  createRetrainingSettings?(settings: Settings, corpus: string, blobs: Blobs): Promise<Settings>;
  /** Requires `scaffold`. */
  demo?: DemoConfig;
}
