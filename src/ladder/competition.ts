import type { z } from "zod";
import type { Blobs } from "../base/blobs.ts";
import type { OnProgress } from "../base/progress.ts";
import type { DealSeed } from "./draws.ts";

/** One evaluation item. Its fields are flat JSON; all fields of a prepared unit are published. */
export interface Unit {
  unit_id: string;
  /** The category that scores are grouped by: a robot task or a text genre. */
  task: string;
}

/**
 * One side's result on one unit: flat JSON, published with each key prefixed by `king_` or `challenger_`.
 * A field of a unit or outcome whose name ends in `video` or `trace` contains the digest of a blob to publish.
 */
export interface Outcome {
  error: string | null;
}

/** The unit counts for neither side. It must not be returned for an entrant's fault. */
export interface Void {
  void: string;
}

/** The side fails every unit. The reason is published, so it must not contain entry output derived from private data. */
export interface Forfeit {
  forfeit: string;
}

/** Published details of an admission, such as stages, checks and metrics. */
export type Report = Record<string, unknown>;

export interface Refusal {
  refused: string;
  report?: Report;
}

export interface Admitted {
  /** The digest of the blob tree that is passed to `play`. */
  artifact: string;
  /** Equal for equivalent entries, regardless of file layout. */
  fingerprint: string;
  /** Why its scores are provisional, such as a review that did not run. Published. */
  provisional?: string;
  /** Why it must not play until the operator approves it. Published. */
  hold?: string;
  report?: Report;
}

export interface ListedFile {
  path: string;
  size: number;
  /** Known before download only for some files. */
  sha256?: string | undefined;
}

/** The pure functions of a competition, which `verify` can load without native dependencies. */
export interface Rules<
  Settings = unknown,
  DealtUnit extends Unit = Unit,
  PreparedUnit extends Unit = DealtUnit,
  UnitOutcome extends Outcome = Outcome,
> {
  /** The prefix of commitments, and the name of the config table and the store. */
  name: string;
  /** The schema of all competition-specific parameters that affect a duel. Every record stores them. */
  settings: z.ZodType<Settings>;
  /** Returns the units of one round, or none if they are exhausted. Unit ids are unique across the rounds of a duel. */
  deal(seed: DealSeed, settings: Settings): DealtUnit[];
  /** Returns whether the published `unit` is a possible result of preparing `dealtUnit`. */
  matches(dealtUnit: DealtUnit, unit: PreparedUnit): boolean;
  failed(unit: DealtUnit | PreparedUnit, error: string): UnitOutcome;
  /** Returns one unit's score as a fraction: 0.01 is a point. */
  merit(unit: PreparedUnit, outcome: UnitOutcome): number;
  /** Returns each unit's weight in the mean score. The weights need not be normalised. */
  weights(units: PreparedUnit[]): number[];
}

export interface JobContext<Settings = unknown> {
  settings: Settings;
  blobs: Blobs;
  /** The parent for `createTemporaryDirectory`: on the blob store's file system, and emptied after a crash. */
  scratch: string;
  signal: AbortSignal;
  onProgress: OnProgress;
}

/**
 * The interface between a competition and the ladder. `admit`, `prepare`, `play` and `illustrate` each run as one job,
 * on a thread or a remote worker. They return entrant faults and throw all other errors; a job that throws is retried.
 */
export interface Competition<
  Settings = unknown,
  DealtUnit extends Unit = Unit,
  PreparedUnit extends Unit = DealtUnit,
  UnitOutcome extends Outcome = Outcome,
> {
  rules: Rules<Settings, DealtUnit, PreparedUnit, UnitOutcome>;
  /** The number of units played, retried and resumed together. `all` also reserves the whole machine for the job. */
  batch: number | "all";
  /** Returns the benchmark identifiers to record, such as a version and a source hash. */
  benchmark(settings: Settings): Promise<Record<string, string>>;
  /** Checks the Hub's file listing before any download. `digest` is the committed digest, if any. */
  screen(listing: ListedFile[], settings: Settings, digest?: string): Refusal | undefined;
  /** Computes the digest that a commitment to `directory` contains. Throws an EntrantFault if the entry is invalid. */
  digest(directory: string): Promise<string>;
  /** Runs the static checks of `admit`, which need no private data, so an entrant can too. Throws an EntrantFault. */
  precheck?(directory: string, settings: Settings): Promise<void>;
  /** `directory` is read-only and has passed `screen`. */
  admit(directory: string, context: JobContext<Settings>): Promise<Admitted | Refusal>;
  /** Returns the settings that an artifact depends on. If they change, the king is readmitted before its next duel. */
  basis?(settings: Settings): unknown;
  /** Preprocesses a unit once for both sides. If undefined, dealt units are played unchanged. */
  prepare?(unit: DealtUnit, context: JobContext<Settings>): Promise<PreparedUnit | Void>;
  play(
    artifact: string,
    units: PreparedUnit[],
    context: JobContext<Settings>,
  ): Promise<(UnitOutcome | Void)[] | Forfeit>;
  /** Renders a trace's clip after the verdict. Returns its digest for the `*video` field paired with its `*trace`. */
  illustrate?(trace: string, context: JobContext<Settings>): Promise<string | null>;
  /** Returns the blobs and trees that `settings` references. They are not evicted while the competition is open. */
  pinned?(settings: Settings): { blobs: string[]; trees: string[] };
  /** Returns the capability tags that its jobs require, such as `sandbox`, `gpu` or a benchmark version. */
  needs(settings: Settings): string[];
  /** Returns the capability tags that this machine provides. */
  offers(): Promise<string[]>;
}

export const isVoid = (value: object): value is Void => "void" in value;
export const isForfeit = (value: object): value is Forfeit => "forfeit" in value;
export const isRefusal = (value: object): value is Refusal => "refused" in value;
