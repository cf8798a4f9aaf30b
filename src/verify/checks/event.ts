import { InputError } from "../../base/faults.ts";
import { countRunsPerTask, formatForfeitNotes, formatProvisionalNotes } from "../../duel/event.ts";
import type { Rules } from "../../ladder/competition.ts";
import type { DealSeed } from "../../ladder/draws.ts";
import { duelId, eventId, refOf } from "../../ladder/ids.ts";
import { computeSealedRowsLength } from "../../ladder/pool/rows.ts";
import { getPoolSettings } from "../../ladder/pool/settings.ts";
import { computeMerit, findBetterSide, isSealed, SIDES, type UnitRecord } from "../../ladder/units.ts";
import { type JudgeInput, type Judgement, judge } from "../../ladder/verdict.ts";
import type { LadderEvent } from "../../records/schemas.ts";
import { getEventEntry } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings, VerificationError } from "../findings.ts";

export const formatUnitLocation = (location: string, unit: UnitRecord) => `${location}, unit ${unit.unit_id}`;

export const describeSealedRows = (poolId: string) =>
  `the encrypted rows of pool ${poolId.slice(0, 12)}, and the round at which its duels stopped, until it is retired`;

/**
 * Recomputes an event's ids, deal, scores and verdict with the functions that the validator uses.
 * Returns false if only the ids were checked, because this version does not support the event's rules.
 */
export function checkEvent(
  event: LadderEvent,
  rules: Rules | undefined,
  location: string,
  findings: Findings,
): boolean {
  checkIds(event, location);
  if (event.kind === "vacate") return true;
  const parsedSettings = rules?.settings.safeParse(event.rules.settings);
  if (rules && parsedSettings?.success) {
    const poolId = getPoolSettings(parsedSettings.data)?.pool_id;
    assertRecord(
      isSealed(event.units as UnitRecord[]) === (poolId !== undefined),
      location,
      "its units must be sealed if and only if its settings have a pool_id",
    );
    if (poolId === undefined) checkRounds(event, rules, parsedSettings.data, location);
    else {
      checkSealedRounds(event, rules, parsedSettings.data, location);
      findings.notChecked.add(describeSealedRows(poolId));
    }
    return true;
  }
  const issue = parsedSettings?.error?.issues[0];
  const unknownRule = issue
    ? `${["rules.settings", ...issue.path].join(".")}: ${issue.message}`
    : `the competition "${event.rules.competition}"`;
  findings.cannotCheck.add(
    `the deal, scores and verdict under rules that this Tiltyard version does not support (${unknownRule})`,
  );
  return false;
}

/** Checks the fields that duplicate other fields. Tiltyard events only: Attune populates them differently. */
export function checkRedundantFields(event: LadderEvent, location: string): void {
  const { kind, king, challenger, units } = event;
  assertEventFields(event, location, "its units give", { runs_per_task: countRunsPerTask(units) });
  for (const side of SIDES)
    assertRecordEqual(location, "its forfeit is", event[side]?.refused, event[side]?.forfeit, `${side}.refused`);
  assertRecord(kind === "duel" || king.forfeit === null, location, `a ${kind} cannot have a forfeit`);
  const notes = formatForfeitNotes({ king: king.forfeit, challenger: challenger?.forfeit ?? null });
  notes.push(...formatProvisionalNotes(event));
  if (kind !== "vacate") assertEventFields(event, location, "its forfeits give", { notes });
  for (const unit of units)
    assertRecordEqual(
      formatUnitLocation(location, unit),
      "its void_reason gives",
      unit.void,
      unit.void_reason !== null,
      "void",
    );
}

function assertEventFields<Key extends keyof LadderEvent>(
  event: LadderEvent,
  location: string,
  expectedPrefix: string,
  expected: Record<Key, unknown>,
): void {
  for (const key in expected) assertRecordEqual(location, expectedPrefix, event[key], expected[key], key);
}

function checkIds(event: LadderEvent, location: string): void {
  const { kind, king, challenger } = event;
  for (const side of SIDES) {
    const ref = event[side];
    if (ref)
      assertRecordEqual(
        location,
        "its repository and revision give",
        ref.key,
        refOf(ref.repo, ref.revision).key,
        `${side}.key`,
      );
  }
  assertEventFields(event, location, "its rules say", { spec_version: event.rules.spec_version });
  if (kind === "vacate") {
    assertEventFields(event, location, "its fields give", { event_id: eventId(kind, event.block, king.key) });
    const emptyFields = { challenger: null, seed: null, verdict: null, scores: { king: null, challenger: null } };
    assertEventFields(event, location, "a vacate has", { ...emptyFields, units: [], dethroned: true });
    return;
  }
  assertRecord(
    (kind === "duel") === (challenger !== null),
    location,
    `a ${kind} must have ${challenger ? "no" : "a"} challenger`,
  );
  const expectedDuelId = duelId(event.spec_version, getEventEntry(event), challenger && king);
  assertEventFields(event, location, "its fields give", {
    duel_id: expectedDuelId,
    event_id: eventId(kind, event.block, expectedDuelId),
  });
}

/** Only the last round has a summary, so the earlier rounds are judged once the pool is retired. */
function checkSealedRounds(event: LadderEvent, rules: Rules, settings: unknown, location: string): void {
  const { units } = event;
  const seed = { duelId: event.duel_id!, entropy: event.seed };
  for (let round = 0, dealtCount = 0; dealtCount < units.length; round++) {
    const roundUnitCount = checkRound(event, rules, { ...seed, round }, settings, dealtCount, location);
    assertRecord(roundUnitCount > 0, location, `the event has ${units.length} units, but its seed deals ${dealtCount}`);
    dealtCount += roundUnitCount;
  }
  const expectedLength = computeSealedRowsLength(units.length);
  assertRecordEqual(location, "its unit count gives", event.sealed_rows?.length, expectedLength, "sealed_rows.length");
  const kind = event.challenger ? "duel" : "genesis";
  const { status, ...judgement } = judgeSealedUnits(
    { rules, rulebook: { ...event.rules, settings }, kind, seed, units },
    location,
  );
  assertRecord(
    status === "settled",
    location,
    `its summary gives the status "${status}", so the event must not be published`,
  );
  assertEventFields(event, location, "its summary gives", judgement);
}

function judgeSealedUnits(input: JudgeInput, location: string): Judgement {
  try {
    return judge(input);
  } catch (error) {
    throw error instanceof InputError ? new VerificationError(location, error.message) : error;
  }
}

export function checkRounds(event: LadderEvent, rules: Rules, settings: unknown, location: string): void {
  const kind = event.challenger ? "duel" : "genesis";
  const rulebook = { ...event.rules, settings };
  const seed = { duelId: event.duel_id!, entropy: event.seed };
  // Judges after every round, so that a validator cannot append rounds until it gets a favourable verdict.
  for (let round = 0, dealtCount = 0; ; round++) {
    const roundUnitCount = checkRound(event, rules, { ...seed, round }, settings, dealtCount, location);
    dealtCount += roundUnitCount;
    const units = event.units.slice(0, dealtCount);
    const { status, scores, dethroned, verdict } = judge({ rules, rulebook, kind, seed, units });
    if (status === "unsettled" && roundUnitCount > 0) continue;
    assertRecord(
      status !== "void",
      location,
      "the void unit fraction exceeds max_void, so the event must not be published",
    );
    assertRecord(
      dealtCount === event.units.length,
      location,
      `the event has ${event.units.length} units, but the verdict was final after ${dealtCount}`,
    );
    // Attune publishes only part of a verdict.
    const publishedFields = Object.entries(verdict).filter(([key]) => !event.verdict || key in event.verdict);
    assertEventFields(event, location, "its units give", {
      scores,
      dethroned,
      verdict: Object.fromEntries(publishedFields),
    });
    return;
  }
}

/** Checks one round, starting at `event.units[startIndex]`. Returns the round's unit count. */
function checkRound(
  event: LadderEvent,
  rules: Rules,
  seed: DealSeed,
  settings: unknown,
  startIndex: number,
  location: string,
) {
  const deal = rules.deal(seed, settings);
  for (const [index, dealtUnit] of deal.entries()) {
    const unit = event.units[startIndex + index];
    assertRecord(unit, location, `the event is missing unit ${dealtUnit.unit_id}, which its seed deals`);
    const unitLocation = formatUnitLocation(location, unit);
    const { unit_id, task, round } = unit;
    assertRecordEqual(
      unitLocation,
      "the seed deals",
      { unit_id, task, round },
      { unit_id: dealtUnit.unit_id, task: dealtUnit.task, round: seed.round },
    );
    assertRecord(
      unit.void || rules.matches(dealtUnit, unit),
      unitLocation,
      "the unit differs from the one that the seed deals",
    );
    if (unit.sealed !== true) checkOutcomes(event, rules, unit, unitLocation);
  }
  return deal.length;
}

function checkOutcomes(event: LadderEvent, rules: Rules, unit: UnitRecord, location: string): void {
  const failedOutcome = rules.failed(unit, "");
  for (const side of SIDES) {
    const playedSide = !unit.void && event[side];
    for (const [field, example] of Object.entries(failedOutcome)) {
      if (field === "error" || example === null) continue;
      const value = unit[`${side}_${field}`] ?? null;
      const isValid = playedSide ? typeof value === typeof example : value === null;
      assertRecord(
        isValid,
        location,
        `${side}_${field} is ${JSON.stringify(value)}, but that side ${playedSide ? "played" : "has no result"}`,
      );
    }
    if (playedSide && playedSide.forfeit === null) {
      // A forfeited unit has no trace, so without a side-wide forfeit it would be a failure with no evidence.
      assertRecord(
        unit[`${side}_error`] !== "forfeit",
        location,
        `${side}_error is "forfeit", but that side did not forfeit`,
      );
    } else if (playedSide) {
      assertRecordEqual(
        location,
        "a forfeit scores",
        computeMerit(rules, unit, side),
        rules.merit(unit, failedOutcome),
        `the ${side}'s score`,
      );
    }
  }
  const outcome = unit.void || !event.challenger ? "tie" : findBetterSide(rules, unit);
  assertRecordEqual(location, "the two results give", unit.outcome, outcome, "outcome");
}
