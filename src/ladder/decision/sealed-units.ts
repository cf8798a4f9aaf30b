import { z } from "zod";
import { InputError } from "../../base/faults.ts";
import type { Rules } from "../competition.ts";
import type { Terms } from "../terms.ts";
import { computeMerit, isSealed, SIDES, type Side, type UnitRecord } from "../units.ts";
import { type DuelSummary, duelSummarySchema, summarizeMerits } from "./summary.ts";

interface SummaryInput {
  rules: Rules;
  kind: "genesis" | "duel";
  units: UnitRecord[];
}

/** Computes the summary from the outcomes, or reads it from sealed units. */
export function summarizeUnits({ rules, kind, units }: SummaryInput): DuelSummary {
  if (isSealed(units)) return readSummary(kind, units);
  const countedUnits = units.filter((unit) => !unit.void);
  const listMerits = (side: Side) => countedUnits.map((unit) => computeMerit(rules, unit, side));
  return summarizeMerits({
    king: listMerits("king"),
    challenger: kind === "duel" ? listMerits("challenger") : null,
    weights: rules.weights(countedUnits),
  });
}

/** Formula 1 decides from every unit's lead, which a summary does not contain. */
export function canSealUnits({ formula }: Pick<Terms, "formula">): boolean {
  return formula !== undefined;
}

/**
 * Withholds the outcomes: each unit gets `sealed: true`, null in every `king_` and `challenger_` field and the
 * placeholder `outcome: "tie"`. The last unit gets `summary`, from which `judge` reaches the same decision.
 */
export function sealUnits(input: SummaryInput & { rulebook: Pick<Terms, "formula"> }): UnitRecord[] {
  if (!canSealUnits(input.rulebook)) throw new Error("cannot seal units: the rulebook has no `formula` key");
  const summary = summarizeUnits(input);
  return input.units.map((unit, index) => {
    const outcomeFields = Object.keys(unit).filter((field) => SIDES.some((side) => field.startsWith(`${side}_`)));
    return {
      ...unit,
      ...Object.fromEntries(outcomeFields.map((field) => [field, null])),
      outcome: "tie",
      sealed: true,
      ...(index === input.units.length - 1 && { summary }),
    };
  });
}

function readSummary(kind: SummaryInput["kind"], units: UnitRecord[]): DuelSummary {
  if (!units.every((unit) => unit.sealed === true)) throw new InputError("`units` mixes sealed and unsealed units");
  const { data: summary, error } = duelSummarySchema.safeParse(units.at(-1)?.summary);
  if (error) throw new InputError(`the last sealed unit has no valid \`summary\`: ${z.prettifyError(error)}`);
  const unitCount = units.filter((unit) => !unit.void).length;
  const { count = 0, wins = 0, losses = 0 } = summary.comparison ?? {};
  const isConsistent =
    count === (kind === "duel" ? unitCount : 0) &&
    wins + losses <= count &&
    (summary.king === null) === (unitCount === 0) &&
    (summary.challenger === null) === (count === 0);
  if (!isConsistent)
    throw new InputError(
      `\`summary\` is inconsistent with a ${kind} of ${unitCount} counted units: ${JSON.stringify(summary)}`,
    );
  return summary;
}
