// Simulates duels through the functions that `judge` calls.
import { decideCrown } from "../../src/ladder/decision/crown-rule.ts";
import { compareMerits } from "../../src/ladder/decision/summary.ts";
import { termsSchema } from "../../src/ladder/terms.ts";
import { Random } from "../../src/tensor/random.ts";

export const MARGINS = [0, 1, 3, 6];

/** `discordance` is the fraction of units that exactly one side solves; `trueLead` is a fraction. */
export const createSceneSampler =
  (discordance, trueLead = 0) =>
  (random) => {
    const value = random.next();
    return { lead: value < (discordance + trueLead) / 2 ? 1 : value < discordance ? -1 : 0, weight: 1 };
  };

/** Each has mean 0, and variance 1 where it is finite. Negative skewness is the case that favours a challenger. */
export const NOISE_DISTRIBUTIONS = {
  normal: (random) => random.normal(),
  "Student's t(2)": (random) => random.normal() / Math.sqrt(-Math.log(1 - random.next())),
  "exponential, skewness -2": (random) => 1 + Math.log(1 - random.next()),
  "log-normal, skewness -6": (random) => (Math.exp(0.5) - Math.exp(random.normal())) / 2.1612,
  "log-normal, skewness +6": (random) => (Math.exp(random.normal()) - Math.exp(0.5)) / 2.1612,
};

/** Documents with log-normal sizes (σ = 0.5). `scale` and `trueLead` are fractions. */
export const createDocumentSampler =
  (drawNoise, scale, trueLead = 0) =>
  (random) => ({ lead: trueLead + scale * drawNoise(random), weight: Math.exp(0.5 * random.normal()) });

/** Returns one result for each of `margins`. A comparison is independent of the margin, so they share the draws. */
export function simulateCrowns({
  drawUnit,
  duelCount,
  seed,
  margins = MARGINS,
  rule = termsSchema.parse({}).rule,
  unitsPerRound = 160,
  poolSize = Number.POSITIVE_INFINITY,
}) {
  const random = new Random(seed);
  const totals = margins.map((margin) => ({ margin, crownCount: 0, roundCount: 0 }));
  for (let duelIndex = 0; duelIndex < duelCount; duelIndex++) {
    const [king, challenger, weights] = [[], [], []];
    for (let roundCount = 1, openTotals = totals; openTotals.length > 0; roundCount++) {
      while (weights.length < Math.min(roundCount * unitsPerRound, poolSize)) {
        const { lead, weight } = drawUnit(random);
        king.push(Math.max(-lead, 0));
        challenger.push(Math.max(lead, 0));
        weights.push(weight);
      }
      const comparison = compareMerits(king, challenger, weights);
      const isExhausted = weights.length === poolSize;
      openTotals = openTotals.filter((total) => {
        const decision = decideCrown({ comparison, rule, margin: total.margin, roundCount, isExhausted });
        total.roundCount++;
        if (decision === "crown") total.crownCount++;
        return decision === "continue";
      });
    }
  }
  return totals.map(({ margin, crownCount, roundCount }) => ({
    margin,
    crownRate: crownCount / duelCount,
    ...computeWilsonBounds(crownCount, duelCount),
    meanRoundCount: roundCount / duelCount,
  }));
}

/** One-sided 95% confidence bounds on a proportion. */
function computeWilsonBounds(successCount, trialCount) {
  const z = 1.645;
  const center = successCount + z ** 2 / 2;
  const halfWidth = z * Math.sqrt((successCount * (trialCount - successCount)) / trialCount + z ** 2 / 4);
  return {
    lowerBound: (center - halfWidth) / (trialCount + z ** 2),
    upperBound: (center + halfWidth) / (trialCount + z ** 2),
  };
}
