import { randomUUID } from "node:crypto";
import pMap from "p-map";
import type { Config } from "../arena/config.ts";
import { getErrorMessage, HarnessFault, InputError } from "../base/faults.ts";
import { computeSha256 } from "../base/hash.ts";
import { Mutex } from "../base/mutex.ts";
import { describeProgress, type OnProgress } from "../base/progress.ts";
import { sum } from "../base/sum.ts";
import type { Chain } from "../chain/chain.ts";
import { createMemoryJournal } from "../duel/journal.ts";
import { UnitRunner } from "../duel/runner.ts";
import { parseCommitment } from "../ladder/commitment.ts";
import { isVoid, type Unit } from "../ladder/competition.ts";
import type { SeedBlock } from "../ladder/draws.ts";
import { OPERATOR_REJECTION_REASON } from "../ladder/entry.ts";
import { transitionEntry } from "../ladder/lifecycle.ts";
import { createUnitRecord, type PlayedUnit } from "../ladder/units.ts";
import { isMaxVoidExceeded } from "../ladder/verdict.ts";
import type { CompetitionContext } from "../validator/context.ts";
import { publishEntries } from "../validator/publishing/publish.ts";
import {
  ensureArtifact,
  fetchAndCheckEntry,
  hasCurrentBasis,
  storeAdmissionResult,
} from "../validator/queue/admission.ts";
import { ingestCommitments } from "../validator/queue/intake.ts";
import { CompetitionState, openState } from "../validator/state/competition-state.ts";
import { CorruptDatabaseError } from "../validator/state/database.ts";
import { type Entry, needsAdmission } from "../validator/state/entries.ts";
import { type EntrantResult, rankEntrants, type Standing, type Unranked } from "./ranking.ts";
import { buildRoster } from "./roster.ts";

export interface Standings {
  competition: string;
  /** Passing this as `StandingsOptions.entropy` reproduces the deal. */
  entropy: SeedBlock;
  /** The number of units dealt. */
  units: number;
  /** The number of units that were void for any entry, which are excluded from every score. */
  void: number;
  standings: Standing[];
}

export interface StandingsOptions {
  /** By default, a new block of the chain. */
  entropy?: SeedBlock | undefined;
  /** Retries admission of refused entries, for refusals caused by the arena's configuration. */
  readmit?: boolean | undefined;
}

const MAX_ATTEMPTS = 3;

/** Returns the name of the only competition with entrants. Takes no arena lock, so it can run before setup. */
export async function findCompetitionWithEntrants(config: Config, chain: Chain): Promise<string> {
  using database = await openState(config, "read");
  const configuredNames = config.competitions.map(({ plugin }) => plugin.rules.name);
  const committedNames = (await chain.listCommitments()).commitments.map(
    ({ text }) => parseCommitment(text)?.competition,
  );
  const namesWithEntrants = configuredNames.filter(
    (name) => committedNames.includes(name) || buildRoster(new CompetitionState(database, name)).length > 0,
  );
  const candidates = namesWithEntrants.length > 0 ? namesWithEntrants : configuredNames;
  if (candidates.length === 1) return candidates[0]!;
  throw new InputError(
    namesWithEntrants.length > 0
      ? `${namesWithEntrants.join(" and ")} have entrants; choose one with --competition`
      : "this arena has no entrants; run `tiltyard validator import DIR` first",
  );
}

/** Admits each entrant's latest entry, plays all on the same deal, and ranks them. Does not change the king. */
export async function playStandings(context: CompetitionContext, options: StandingsOptions = {}): Promise<Standings> {
  const { chain, competition, rulebook, state, signal } = context;
  await ingestCommitments(context);
  const roster = buildRoster(state);
  if (roster.length === 0)
    throw new InputError(`${rulebook.competition} has no entrants; run \`tiltyard validator import DIR\` first`);
  // Seeds from a block created after the last entry was ingested, so that no entrant can predict the deal.
  const entropy = options.entropy ?? (await waitForNextBlock());
  const deal = await prepareDeal(withJobCacheDisabled(context), entropy);

  const entries = roster
    .flatMap(({ submission }) => ("id" in submission ? submission : []))
    .sort((a, b) => a.id - b.id);
  if (options.readmit) {
    const event = { type: "readmitted" } as const;
    const refusedEntries = entries.filter(
      (entry) => !entry.fingerprint && !findExclusion(entry) && transitionEntry(entry, event),
    );
    for (const { id } of refusedEntries) state.entries.applyEvent(id, event, { reason: null, basis: null });
  }
  const admissionResults = await mapWithRetries(
    context,
    "admitting",
    entries,
    createArtifactResolver(options.readmit ? withJobCacheDisabled(context) : context),
  );
  await publishEntries(context);
  const artifacts = new Set(
    [...admissionResults.values()].filter((admissionResult) => typeof admissionResult === "string"),
  );
  const resultsByArtifact = await mapWithRetries(context, "playing", [...artifacts], (artifact, onProgress) =>
    playArtifact({ ...withJobCacheDisabled(context), onProgress }, artifact, deal),
  );
  await context.workers
    .deleteFinishedJobs?.()
    .catch((error) => context.log.warn({ err: error }, "failed to delete finished jobs"));
  const countedIndices = selectCommonUnits(resultsByArtifact, deal.length, rulebook.max_void);

  const results = roster.map((entrant) => {
    const admissionResult = "id" in entrant.submission ? admissionResults.get(entrant.submission)! : entrant.submission;
    return {
      entrant,
      provisional: "id" in entrant.submission ? getOriginal(entrant.submission.id).provisional : null,
      result: typeof admissionResult === "string" ? resultsByArtifact.get(admissionResult)! : admissionResult,
    };
  });
  return {
    competition: rulebook.competition,
    entropy,
    units: deal.length,
    void: deal.length - countedIndices.length,
    standings: rankEntrants(competition.rules, results, countedIndices),
  };

  function getOriginal(id: number): Entry {
    const entry = state.entries.get(id);
    return entry.duplicateOf === null ? entry : getOriginal(entry.duplicateOf);
  }

  async function waitForNextBlock(): Promise<SeedBlock> {
    const { number, hash } = await chain.waitForHeadAfter((await chain.getHead()).number, signal);
    return { block: number, hash };
  }
}

/** Adds a nonce to every job, so that remote results cached before the operator fixed a fault are not reused. */
function withJobCacheDisabled(context: CompetitionContext): CompetitionContext {
  const { workers } = context;
  const nonce = randomUUID();
  return { ...context, workers: { ...workers, run: (job, control) => workers.run({ ...job, nonce }, control) } };
}

async function prepareDeal(context: CompetitionContext, entropy: SeedBlock): Promise<PlayedUnit[]> {
  const { competition, rulebook } = context;
  const duelId = computeSha256(`standings|${rulebook.spec_version}`);
  const dealtUnits = competition.rules.deal({ duelId, entropy, round: 0 }, rulebook.settings);
  const preparedUnits = await new UnitRunner({ ...context, journal: createMemoryJournal() }).prepare(dealtUnits, {
    voidCount: 0,
    unitCount: dealtUnits.length,
  });
  const voidUnits = preparedUnits.filter(isVoid);
  if (isMaxVoidExceeded(voidUnits.length, dealtUnits.length, rulebook.max_void))
    throw new HarnessFault(
      `${voidUnits.length} of ${dealtUnits.length} dealt units are void, exceeding max_void = ${rulebook.max_void}; first void_reason: ${voidUnits[0]!.void}`,
    );
  return dealtUnits.map((unit, index) => ({ round: 0, dealtUnit: unit, preparedUnit: preparedUnits[index]! }));
}

/** Runs `processItem` concurrently. An item that throws on all `MAX_ATTEMPTS` attempts is mapped to `unscored`. */
async function mapWithRetries<Item, Value>(
  { config, signal, onProgress }: CompetitionContext,
  stage: string,
  items: Item[],
  processItem: (item: Item, onProgress: OnProgress) => Promise<Value>,
): Promise<Map<Item, Value | Unranked>> {
  const values = new Map<Item, Value | Unranked>();
  const reportProgress = (message = "") => onProgress({ stage, done: values.size, total: items.length, message });
  const processWithRetries = async (item: Item) => {
    for (let attempt = 1; !values.has(item); attempt++) {
      signal.throwIfAborted();
      reportProgress();
      try {
        values.set(item, await processItem(item, (progress) => reportProgress(describeProgress(progress))));
      } catch (error) {
        if (signal.aborted || error instanceof CorruptDatabaseError) throw error;
        if (attempt === MAX_ATTEMPTS) values.set(item, createUnscoredResult(getErrorMessage(error)));
      }
    }
  };
  await pMap(items, processWithRetries, { concurrency: config.work.admit_at_once });
  return values;
}

/**
 * Returns a function that resolves an entry to its artifact; a duplicate uses its original's. Entries are checked
 * concurrently, but results are stored in call order, so that the earlier of two identical entries is the original.
 */
function createArtifactResolver(context: CompetitionContext) {
  const { entries } = context.state;
  const mutex = new Mutex();
  return async function resolveArtifact({ id }: Entry, onProgress: OnProgress): Promise<string | Unranked> {
    const progress = { onFetchProgress: onProgress, onCheckProgress: onProgress };
    if (needsAdmission(entries.get(id))) {
      const pendingResult = fetchAndCheckEntry(context, entries.get(id), progress);
      // Handles a rejection that occurs before the mutex is acquired.
      const completion = Promise.allSettled([pendingResult]);
      await mutex.runExclusive(async () => {
        await completion;
        if (needsAdmission(entries.get(id))) await storeAdmissionResult(context, entries.get(id), await pendingResult);
      });
    }
    const entry = entries.get(id);
    if (entry.duplicateOf !== null) return resolveArtifact(entries.get(entry.duplicateOf), onProgress);
    const exclusion = findExclusion(entry);
    if (exclusion) return exclusion;
    if (needsAdmission(entry)) return createUnscoredResult(entry.reason!);
    if (entry.fingerprint === null) return { status: "refused", reason: entry.reason! };
    const result = await ensureArtifact(context, entry, progress);
    if (result.kind === "ready") return findExclusion(entries.get(id)) ?? result.artifact;
    // It passed under these settings, and was checked again only because the validator lost its artifact.
    const isHarnessFault = result.kind === "wait" || (hasCurrentBasis(context, entry) && !result.isMissing);
    return isHarnessFault ? createUnscoredResult(result.reason) : { status: "refused", reason: result.reason };
  };
}

/** Held and rejected entries have an artifact, but are never played. */
function findExclusion({ id, status, reason }: Entry): Unranked | undefined {
  if (status === "held")
    return { status, reason: `${reason}; run \`tiltyard validator approve ${id}\` or \`reject ${id}\`` };
  return reason === OPERATOR_REJECTION_REASON ? { status: "refused", reason } : undefined;
}

async function playArtifact(context: CompetitionContext, artifact: string, deal: PlayedUnit[]): Promise<EntrantResult> {
  const runner = new UnitRunner({ ...context, journal: createMemoryJournal() });
  const playableUnits = deal.map(({ preparedUnit }) => preparedUnit).filter((unit): unit is Unit => !isVoid(unit));
  const outcomes = await runner.play("entry", artifact, playableUnits, {
    voidCount: deal.length - playableUnits.length,
    unitCount: deal.length,
  });
  const forfeitReason = runner.getForfeitReason("entry");
  if (forfeitReason !== null) return { status: "forfeit", reason: forfeitReason };
  const outcomesByUnit = new Map<object, PlayedUnit["king"]>(
    playableUnits.map((unit, index) => [unit, outcomes[index]]),
  );
  const units = deal.map((unit) =>
    createUnitRecord(context.competition.rules, { ...unit, king: outcomesByUnit.get(unit.preparedUnit) }),
  );
  const voidUnits = units.filter((unit) => unit.void);
  if (voidUnits.length === units.length || isMaxVoidExceeded(voidUnits.length, units.length, context.rulebook.max_void))
    return createUnscoredResult(
      `${voidUnits.length} of ${units.length} units are void (max_void = ${context.rulebook.max_void}); first void_reason: ${voidUnits[0]?.void_reason}`,
    );
  return { artifact, units };
}

/**
 * Returns the indices of the units that are void for no entry. While the excluded fraction exceeds `maxVoid`, sets the
 * entry with the most void units to `unscored` in `resultsByArtifact`.
 */
function selectCommonUnits(
  resultsByArtifact: Map<string, EntrantResult>,
  unitCount: number,
  maxVoid: number,
): number[] {
  const scored = [...resultsByArtifact]
    .flatMap(([artifact, result]) =>
      "units" in result ? [{ artifact, voids: result.units.map((unit) => unit.void) }] : [],
    )
    .sort((a, b) => sum(a.voids.map(Number)) - sum(b.voids.map(Number)) || a.artifact.localeCompare(b.artifact));
  for (;;) {
    const countedIndices = [...Array(unitCount).keys()].filter((index) =>
      scored.every(({ voids: voidFlags }) => !voidFlags[index]),
    );
    if (countedIndices.length > 0 && !isMaxVoidExceeded(unitCount - countedIndices.length, unitCount, maxVoid))
      return countedIndices;
    resultsByArtifact.set(
      scored.pop()!.artifact,
      createUnscoredResult(
        `excluding this entry's void units for all entrants would leave none, or exceed max_void = ${maxVoid}`,
      ),
    );
  }
}

function createUnscoredResult(cause: string): Unranked {
  return { status: "unscored", reason: `not the entrant's fault: ${cause}` };
}
