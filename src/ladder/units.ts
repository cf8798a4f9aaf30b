import { isVoid, type Outcome, type Rules, type Unit, type Void } from "./competition.ts";
import type { DuelSummary } from "./decision/summary.ts";

export type Side = "king" | "challenger";
export const SIDES: readonly Side[] = ["king", "challenger"];

/** A published unit: its own fields, plus each side's outcome fields prefixed with `king_` or `challenger_`. */
export interface UnitRecord extends Unit {
  round: number;
  void: boolean;
  void_reason: string | null;
  /** The side with the higher merit. Always `tie` at genesis, where the entry plays alone as `king`. */
  outcome: Side | "tie";
  /** Set if the outcomes are withheld; `outcome` is then a placeholder. */
  sealed?: true | undefined;
  /** Present on the last sealed unit only. */
  summary?: DuelSummary;
  [field: string]: unknown;
}

export interface PlayedUnit {
  round: number;
  dealtUnit: Unit;
  preparedUnit: Unit | Void;
  king?: Outcome | Void | undefined;
  challenger?: Outcome | Void | undefined;
}

/** A unit void on one side is void for both. */
export function findUnitVoidReason({ preparedUnit, king, challenger }: PlayedUnit): string | null {
  return [preparedUnit, king, challenger].find((part) => part !== undefined && isVoid(part))?.void ?? null;
}

export function createUnitRecord(rules: Rules, playedUnit: PlayedUnit): UnitRecord {
  const { round, dealtUnit, preparedUnit } = playedUnit;
  const reason = findUnitVoidReason(playedUnit);
  const unit = isVoid(preparedUnit) ? { unit_id: dealtUnit.unit_id, task: dealtUnit.task } : preparedUnit;
  const record: UnitRecord = { ...unit, round, void: reason !== null, void_reason: reason, outcome: "tie" };
  const nullOutcome = Object.fromEntries(Object.keys(rules.failed(dealtUnit, "")).map((field) => [field, null]));
  for (const side of SIDES) {
    const outcome = { ...nullOutcome, ...(reason === null ? playedUnit[side] : undefined) };
    for (const [field, value] of Object.entries(outcome)) record[`${side}_${field}`] = value;
  }
  if (reason === null && playedUnit.challenger) record.outcome = findBetterSide(rules, record);
  return record;
}

/** Extracts one side's outcome from a record. */
export function getSideOutcome(record: UnitRecord, side: Side): Outcome {
  const prefix = `${side}_`;
  const outcome: Record<string, unknown> = {};
  for (const field in record) if (field.startsWith(prefix)) outcome[field.slice(prefix.length)] = record[field];
  return outcome as unknown as Outcome;
}

export function computeMerit(rules: Rules, record: UnitRecord, side: Side): number {
  return rules.merit(record, getSideOutcome(record, side));
}

export function findBetterSide(rules: Rules, record: UnitRecord): Side | "tie" {
  const lead = computeMerit(rules, record, "challenger") - computeMerit(rules, record, "king");
  return lead > 0 ? "challenger" : lead < 0 ? "king" : "tie";
}

/** Whether the outcomes are withheld. See `sealUnits`. */
export function isSealed(units: Pick<UnitRecord, "sealed">[]): boolean {
  return units.some((unit) => unit.sealed === true);
}

/** Counts from the challenger's perspective. Void units are not counted as ties. Pass sealed units all together. */
export function countOutcomes(units: Pick<UnitRecord, "void" | "outcome" | "sealed" | "summary">[]) {
  const countedUnits = units.filter((unit) => !unit.void);
  const countWithOutcome = (outcome: Side) => countedUnits.filter((unit) => unit.outcome === outcome).length;
  const comparison = isSealed(units) ? units.at(-1)?.summary?.comparison : undefined;
  const { wins, losses } = comparison ?? { wins: countWithOutcome("challenger"), losses: countWithOutcome("king") };
  return { wins, losses, ties: countedUnits.length - wins - losses, void: units.length - countedUnits.length };
}
