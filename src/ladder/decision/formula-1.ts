import { type CrownDecision, runSequentialTest } from "../sequential-test.ts";
import { estimateWeightedMean } from "../statistics.ts";
import type { Terms } from "../terms.ts";
import { meetsMargin } from "./crown-rule.ts";

interface Formula1Input extends Pick<Terms, "rule" | "margin"> {
  leads: number[];
  weights: number[];
  roundCount: number;
  isExhausted: boolean;
}

/** Decides under rules that have no `formula`: from unrounded leads, and by the margin once the deal is exhausted. */
export function decideFormula1({ rule, margin, leads, weights, roundCount, isExhausted }: Formula1Input): {
  decision: CrownDecision;
  isMarginMet: boolean;
} {
  const isMarginMet = meetsMargin(estimateWeightedMean(leads, weights).mean, margin);
  if (rule === "margin" || isExhausted) return { decision: isMarginMet ? "crown" : "stay", isMarginMet };
  return { decision: runSequentialTest({ leads, roundCount, isMarginMet, margin: margin / 100 }), isMarginMet };
}
