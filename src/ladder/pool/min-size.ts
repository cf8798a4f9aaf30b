import { InputError } from "../../base/faults.ts";
import type { Rules } from "../competition.ts";
import { decideCrown, MIN_CONFIRM_UNIT_COUNT } from "../decision/crown-rule.ts";
import { compareMerits } from "../decision/summary.ts";
import type { Rulebook } from "../terms.ts";
import { getPoolSettings } from "./settings.ts";

/** False if, under `confirm`, even a challenger that wins every document by far more than the margin is not crowned. */
export function canPoolCrown(rules: Rules, { rule, margin, settings }: Rulebook): boolean {
  if (!getPoolSettings(settings) || rule !== "confirm") return true;
  const countDealt = (round: number) => rules.deal({ duelId: "", entropy: null, round }, settings).length;
  for (let roundCount = 1, unitCount = 0; ; roundCount++) {
    unitCount += countDealt(roundCount - 1);
    const repeatValue = (value: number) => Array<number>(unitCount).fill(value);
    const comparison = compareMerits(repeatValue(0), repeatValue(2 + margin), repeatValue(1));
    const decision = decideCrown({ comparison, rule, margin, roundCount, isExhausted: countDealt(roundCount) === 0 });
    if (decision !== "continue") return decision === "crown";
  }
}

export function assertPoolCanCrown(rules: Rules, rulebook: Rulebook): void {
  if (canPoolCrown(rules, rulebook)) return;
  throw new InputError(
    `[${rulebook.competition}] has rule = "confirm", under which a pool of ${getPoolSettings(rulebook.settings)!.pool.length} documents can never crown a challenger (the minimum is ${MIN_CONFIRM_UNIT_COUNT} in one round, and more over several); add documents, or set rule = "margin"`,
  );
}
