// Formula 2. Under `confirm` it is a group-sequential test, with one analysis after each round.
import { type CrownDecision, MAX_ROUNDS } from "../sequential-test.ts";
import { computeSignTestPValue } from "../statistics.ts";
import type { Terms } from "../terms.ts";
import { type Comparison, ROUNDING_TOLERANCE } from "./summary.ts";

/** The rounds' significance levels sum to this, so by the union bound it limits the false positive rate. */
const TOTAL_ALPHA = 0.009;
const FIRST_ROUND_ALPHA = 0.003;
const LATER_ROUND_ALPHA = 0.0005;

/** With fewer units in all, even a challenger that wins every continuous unit has a p-value above `TOTAL_ALPHA`. */
export const MIN_CONFIRM_UNIT_COUNT = Math.ceil(Math.log2(2 / TOTAL_ALPHA));

const MIN_T_STATISTIC = 3.1;
const SKEWNESS_ALLOWANCE = 21;
const FUTILITY_LOG_LIKELIHOOD_RATIO = 3;
const MIN_TARGET_LEAD = 0.02;
/** A lead of this many final standard errors is confirmed with a probability of about 0.8. */
const DETECTABLE_STANDARD_ERRORS = 4;

export interface CrownRuleInput extends Pick<Terms, "rule" | "margin"> {
  comparison: Comparison;
  roundCount: number;
  /** Whether the deal has no units left for another round. */
  isExhausted: boolean;
}

export function decideCrown({ comparison, rule, margin, roundCount, isExhausted }: CrownRuleInput): CrownDecision {
  const isMarginMet = meetsMargin(comparison.lead, margin);
  if (rule === "margin") return isMarginMet ? "crown" : "stay";
  const isLastRound = isExhausted || roundCount >= MAX_ROUNDS;
  if (isMarginMet && isSignificant(comparison, getRoundAlpha(roundCount, isLastRound))) return "crown";
  return isLastRound || isFutile(comparison, margin / 100, roundCount) ? "stay" : "continue";
}

/** `lead` is a fraction: 0.01 is one point. */
export function meetsMargin(lead: number, marginPoints: number): boolean {
  return lead >= marginPoints / 100 - ROUNDING_TOLERANCE;
}

/** The last round, which does not depend on any outcome, receives all that the earlier rounds have not spent. */
export function getRoundAlpha(roundCount: number, isLastRound: boolean): number {
  if (roundCount === 1) return isLastRound ? TOTAL_ALPHA : FIRST_ROUND_ALPHA;
  return isLastRound ? TOTAL_ALPHA - FIRST_ROUND_ALPHA - (roundCount - 2) * LATER_ROUND_ALPHA : LATER_ROUND_ALPHA;
}

/**
 * Between equal entries, each unit's lead is as likely to have either sign. Both p-values are then valid at every
 * sample size, variance and tail weight: the sign test is exact, and the other is Hoeffding's bound given the magnitudes.
 */
function isSignificant(comparison: Comparison, alpha: number): boolean {
  const { count, wins, losses, binary, lead, t_statistic: tStatistic, null_error: nullError } = comparison;
  if (lead <= 0) return false;
  const signPValue = computeSignTestPValue(wins, losses);
  if (binary) return signPValue <= alpha;
  // Continuous leads can have mean zero without symmetry: many small gains and a few large losses. Skewness shifts the
  // quantiles of t by a term in 1 / √count (Cornish-Fisher), whose coefficient is calibrated by bench/luck.ts.
  if ((tStatistic ?? 0) < MIN_T_STATISTIC + SKEWNESS_ALLOWANCE / Math.sqrt(count)) return false;
  // The sign test has power in small pools, and Hoeffding's bound where a minority of the units produces the lead.
  return Math.min(signPValue, Math.exp(-((lead / nullError) ** 2) / 2)) <= alpha / 2;
}

/** Wald's lower boundary for a true lead of `targetLead` against 0. Stopping cannot raise the false positive rate. */
function isFutile({ lead, standard_error: standardError }: Comparison, margin: number, roundCount: number): boolean {
  if (standardError === null) return false;
  const finalStandardError = standardError * Math.sqrt(roundCount / MAX_ROUNDS);
  const targetLead = Math.max(2 * margin, MIN_TARGET_LEAD, DETECTABLE_STANDARD_ERRORS * finalStandardError);
  return targetLead * (targetLead / 2 - lead - ROUNDING_TOLERANCE) > FUTILITY_LOG_LIKELIHOOD_RATIO * standardError ** 2;
}
