import { randomBytes } from "node:crypto";
import type { Blobs } from "../../base/blobs.ts";
import { EntrantFault, HarnessFault, InputError } from "../../base/faults.ts";
import { computeSha256 } from "../../base/hash.ts";
import { admitDirectory, type Candidate } from "../../duel/admit.ts";
import { type DuelResult, getVoidReason, playDuel } from "../../duel/duel.ts";
import type { ExecutionContext } from "../../duel/jobs.ts";
import { createMemoryJournal } from "../../duel/journal.ts";
import { isRefusal, type Rules } from "../../ladder/competition.ts";
import { estimateWeightedMean } from "../../ladder/statistics.ts";
import type { Rulebook } from "../../ladder/terms.ts";
import type { Side, UnitRecord } from "../../ladder/units.ts";
import { estimateScore } from "../../ladder/verdict.ts";
import { EVENTS_PER_INDEX_FILE, getEventPath, getIndexFileNumber, getIndexPath } from "../../records/layout.ts";
import { CorruptRecordError, parseRecord, type StoreReader } from "../../records/reader.ts";
import { type EventSide, eventSchema, indexLineSchema } from "../../records/schemas.ts";
import { getKingAfterEvent } from "../../records/summary.ts";
import type { JobControl } from "../../work/work.ts";
import { computeLead, estimateOdds, type Odds } from "./odds.ts";

export interface SparOptions extends ExecutionContext, JobControl {
  blobs: Blobs;
  /** The arena's rules. They differ from `rulebook` if the arena's units are private. */
  publishedRulebook: Rulebook;
  king: Required<Candidate>;
  /** The challenger's directory, which must have passed the competition's `screen`. */
  directory: string;
  duelCount: number;
}

export interface TaskResult {
  task: string;
  units: number;
  /** In points. */
  king: number;
  challenger: number;
  lead: number;
  interval: [number, number] | null;
}

export interface Sparring extends Odds {
  duels: { won: boolean; reason: string; delta_points: number | null; units: number }[];
  /** The number of distinct non-void units. */
  units: number;
  /** In ascending order of `lead`, then of `challenger`. */
  tasks: TaskResult[];
}

/** Returns the king after the store's latest event, or null if there is none. */
export async function fetchCurrentKing(store: StoreReader): Promise<EventSide | null> {
  const seq = (await store.head())?.seq;
  if (!seq) return null;
  const indexPath = getIndexPath(getIndexFileNumber(seq));
  const text = (await store.index(getIndexFileNumber(seq)))?.lines[(seq - 1) % EVENTS_PER_INDEX_FILE];
  if (text === undefined)
    throw new CorruptRecordError(indexPath, `the index lacks event ${seq}, which head.json references`);
  const line = parseRecord(indexLineSchema, text, indexPath);
  const path = getEventPath(line.event_id);
  const bytes = await store.bytes(path);
  if (!bytes || computeSha256(bytes) !== line.event_sha256)
    throw new CorruptRecordError(path, "the file is missing or does not match event_sha256");
  return getKingAfterEvent(parseRecord(eventSchema, bytes.toString(), path));
}

/** Duels the king on random seeds. Throws an `EntrantFault` if the entry is refused, is a duplicate or forfeits. */
export async function playSparringDuels(options: SparOptions): Promise<Sparring> {
  const { competition, rulebook, publishedRulebook, onProgress } = options;
  const { rules } = competition;
  const artifacts = await admitBothSides(options);
  const results: DuelResult[] = [];
  const uniqueUnits = new Map<string, UnitRecord>();
  const dealKeys = new Set<string>();
  while (results.length < options.duelCount) {
    const seed = { duelId: randomBytes(32).toString("hex"), entropy: null };
    // A pool no larger than one deal yields the same units every time, so a repeat adds no information.
    const dealKey = String(
      rules
        .deal({ ...seed, round: 0 }, rulebook.settings)
        .map(getUnitKey)
        .sort(),
    );
    if (dealKeys.has(dealKey)) break;
    dealKeys.add(dealKey);
    const stagePrefix = `duel ${results.length + 1} of ${options.duelCount}:`;
    const result = await playDuel({
      ...options,
      seed,
      artifacts,
      journal: createMemoryJournal(),
      onProgress: ({ player, stage, ...progress }) =>
        onProgress({ ...progress, stage: `${stagePrefix} ${stage}${player ? ` the ${player}` : ""}` }),
    });
    const { king, challenger } = result.forfeits;
    if (challenger !== null) throw new EntrantFault(`your entry forfeits: ${challenger}`);
    if (king !== null) throw createKingFault(king);
    if (result.status === "void") throw new HarnessFault(`a duel is void: ${getVoidReason(result)}`);
    results.push(result);
    for (const unit of result.units) if (!unit.void) uniqueUnits.set(getUnitKey(unit), unit);
  }

  const units = [...uniqueUnits.values()];
  if (units.length < 2)
    throw new InputError(`the estimate requires at least 2 distinct units, got ${units.length}; play more units`);
  return {
    ...estimateOdds(rules, publishedRulebook, units),
    duels: results.map(({ dethroned, verdict, units }) => ({
      won: dethroned,
      reason: verdict.reason,
      delta_points: verdict.delta_points,
      units: units.length,
    })),
    units: units.length,
    tasks: computeTaskResults(rules, units),
  };
}

async function admitBothSides(options: SparOptions): Promise<Record<Side, string>> {
  const { blobs, signal, onProgress } = options;
  const admitSide = (side: Side, candidate: Candidate) =>
    admitDirectory(options, blobs, candidate, {
      signal,
      onProgress: (progress) => onProgress({ ...progress, stage: `admitting the ${side}: ${progress.stage}` }),
    });
  const challenger = await admitSide("challenger", { directory: options.directory });
  if (isRefusal(challenger)) throw new EntrantFault(`your entry is refused: ${challenger.refused}`);
  const duplicateFault = new EntrantFault(
    "your entry is identical to the king, so the arena would mark it a duplicate",
  );
  if (challenger.digest === options.king.committedDigest) throw duplicateFault;
  const king = await admitSide("king", options.king);
  if (isRefusal(king)) throw createKingFault(king.refused);
  if (king.fingerprint === challenger.fingerprint) throw duplicateFault;
  return { king: king.artifact, challenger: challenger.artifact };
}

/** The king ran in the arena, so a local failure is a harness fault, not a win for the challenger. */
function createKingFault(reason: string): HarnessFault {
  return new HarnessFault(`the king cannot be played on this machine: ${reason}`);
}

/** Serialises the fields that identify `unit`, excluding its round and outcomes. */
function getUnitKey(unit: object): string {
  return JSON.stringify(Object.entries(unit).filter(([field]) => !/^(king_|challenger_|round$|outcome$)/.test(field)));
}

function computeTaskResults(rules: Rules, units: UnitRecord[]): TaskResult[] {
  const tasks = [...Map.groupBy(units, ({ task }) => task)].map(([task, taskUnits]): TaskResult => {
    const computePoints = (side: Side) => 100 * estimateScore(rules, taskUnits, side)!.mean;
    const leads = taskUnits.map((unit) => 100 * computeLead(rules, unit));
    const { mean, interval } = estimateWeightedMean(leads, rules.weights(taskUnits));
    return {
      task,
      units: taskUnits.length,
      king: computePoints("king"),
      challenger: computePoints("challenger"),
      lead: mean,
      interval,
    };
  });
  return tasks.sort((a, b) => Number((a.lead - b.lead).toFixed(6)) || a.challenger - b.challenger);
}
