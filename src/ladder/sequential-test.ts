import { sum } from "../base/sum.ts";

const CROWN_THRESHOLD = 4.2;
const STAY_THRESHOLD = -2.7;
export const MAX_ROUNDS = 12;

/** `stay` keeps the king, and `continue` requests another round. */
export type CrownDecision = "crown" | "stay" | "continue";

interface SequentialTestInput {
  /** Challenger's merit minus king's, for each counted unit of every round. */
  leads: number[];
  roundCount: number;
  /** As a fraction. */
  margin: number;
  isMarginMet: boolean;
}

/**
 * Formula 1 of `confirm`, frozen: it decides duels whose rulebook has no `formula` key.
 * A sequential test of "six points better" against "equal", centred on the margin. With W wins and L losses in n units
 * of success or failure, the evidence is 0.06 (W − L − margin × n) / max((W + L) / n, 0.01).
 */
export function runSequentialTest({ leads, roundCount, margin, isMarginMet }: SequentialTestInput): CrownDecision {
  // Clamps continuous leads to ±1, so that a few outliers cannot inflate the variance and mask a clear result.
  const maxLead = Math.max(1, 2 * margin);
  const clampedLeads = leads.map((lead) => Math.max(-1, Math.min(1, lead / maxLead)));
  const discordance = Math.max(sum(clampedLeads.map((lead) => lead * lead)) / leads.length, 0.01);
  const evidence = (0.06 * (sum(clampedLeads) - (margin / maxLead) * leads.length)) / discordance;
  if (evidence >= CROWN_THRESHOLD && isMarginMet) return "crown";
  return evidence <= STAY_THRESHOLD || roundCount >= MAX_ROUNDS ? "stay" : "continue";
}
