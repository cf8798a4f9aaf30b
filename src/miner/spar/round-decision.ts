import { decideCrown } from "../../ladder/decision/crown-rule.ts";
import { decideFormula1 } from "../../ladder/decision/formula-1.ts";
import { compareMerits } from "../../ladder/decision/summary.ts";
import type { CrownDecision } from "../../ladder/sequential-test.ts";
import type { Terms } from "../../ladder/terms.ts";

export interface RoundInput {
  rulebook: Pick<Terms, "rule" | "margin" | "formula">;
  /** Parallel arrays, with one element for each counted unit of every round so far. */
  merits: { king: number[]; challenger: number[]; weights: number[] };
  roundCount: number;
  isExhausted: boolean;
}

/** Passes the merits to the ladder's rule for `rulebook.formula`. */
export function decideRound({ rulebook, merits, roundCount, isExhausted }: RoundInput): CrownDecision {
  const { rule, margin, formula } = rulebook;
  const { king, challenger, weights } = merits;
  if (formula !== undefined)
    return decideCrown({ comparison: compareMerits(king, challenger, weights), rule, margin, roundCount, isExhausted });
  const leads = challenger.map((merit, index) => merit - king[index]!);
  return decideFormula1({ rule, margin, leads, weights, roundCount, isExhausted }).decision;
}
