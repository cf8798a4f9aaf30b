// Replays the audits' sampling and arithmetic on recorded log-probs, with a simulated /dist.
import { sumBy } from "../src/base/sum.ts";
import { buildReferenceModel } from "../src/grader/audit/reference.ts";
import { createPositionSampler } from "../src/grader/audit/sample.ts";
import { checkObservation, evaluatePositions } from "../src/grader/audit/verdict.ts";
import { graderConfig } from "../src/grader/config.ts";
import { AuditViolation } from "../src/grader/faults.ts";
import { createSeededRandom } from "../src/grader/random.ts";

export const FALSIFIED_GAIN_BPB = 0.005;

/** Each strategy maps (true log-probs, per-token reference values, nats to gain) to the claimed log-probs. */
export const FALSIFICATIONS = {
  "spread evenly": shiftUniformly,
  "on the costliest tokens": (trueLogprobs, _reference, nats) =>
    shiftToCeiling(trueLogprobs, new Float64Array(trueLogprobs.length), nats),
  "at the reference's cost": (trueLogprobs, reference, nats) => shiftToCeiling(trueLogprobs, reference.logprobs, nats),
};

/** Evades both sampling weights, so that only the uniform positions can detect it. */
export const EVASIVE_FALSIFICATION = {
  "at the reference's cost, on common bytes only": (trueLogprobs, { logprobs, rarity }, nats) =>
    shiftToCeiling(
      trueLogprobs,
      logprobs.map((logprob, index) => (rarity[index] < 4 ? logprob : trueLogprobs[index])),
      nats,
    ),
};

/** Log-probs are capped at 0, so the gain that near-certain tokens cannot absorb is redistributed to the others. */
function shiftUniformly(trueLogprobs, _reference, nats) {
  let step = nats / trueLogprobs.length;
  for (let round = 0; round < 8; round++) step *= nats / sumBy(trueLogprobs, (logprob) => Math.min(step, -logprob));
  return trueLogprobs.map((logprob) => Math.min(logprob + step, 0));
}

/** Raises the fewest tokens to `ceiling` that gain `nats`, largest gap first. */
function shiftToCeiling(trueLogprobs, ceiling, nats) {
  const claims = trueLogprobs.slice();
  const gaps = trueLogprobs.map((logprob, index) => ceiling[index] - logprob);
  const indicesByGap = [...gaps.keys()].filter((index) => gaps[index] > 1).sort((a, b) => gaps[b] - gaps[a]);
  let remainingNats = nats;
  for (const index of indicesByGap) {
    claims[index] += Math.min(gaps[index], remainingNats);
    remainingNats -= gaps[index];
    if (remainingNats <= 0) return claims;
  }
  throw new Error(`cannot gain ${nats} nats below the ceiling: ${remainingNats} remain`);
}

/** `claims` and `vocabulary` are recorded from a valid entry. */
export function simulateAudits({ claims, vocabulary }, { positionCount, auditCount, strategies = FALSIFICATIONS }) {
  const config = graderConfig.parse({ audit_total_positions: positionCount });
  const model = buildReferenceModel(
    claims.map(({ text }) => text),
    vocabulary,
  );
  const ids = claims.flatMap((claim) => [...claim.ids]);
  const reference = {
    logprobs: Float64Array.from(ids, (id) => model.logprobs[id]),
    rarity: Float64Array.from(ids, (id) => model.rarity[id]),
  };
  const trueLogprobs = Float64Array.from(claims.flatMap(({ logprobs }) => [...logprobs]));
  const byteCount = sumBy(claims, ({ text }) => text.length);
  const startOffsets = [0];
  for (const { ids } of claims) startOffsets.push(startOffsets.at(-1) + ids.length);

  /** Returns, for each audit, the nats charged or "rejected". */
  const simulateOutcomes = (name, claimedLogprobs, logsumexpNoise = 0) => {
    const samplePositions = createPositionSampler(
      claims.map(({ ids }, index) => ({
        ids,
        logprobs: claimedLogprobs.subarray(startOffsets[index], startOffsets[index + 1]),
      })),
      model,
    );
    return Array.from({ length: auditCount }, (_, runIndex) => {
      const random = createSeededRandom(`${name} ${runIndex}`);
      const observations = samplePositions(random, config).map(({ claimIndex, tokenIndex, isUniform }) => {
        const index = startOffsets[claimIndex] + tokenIndex;
        return {
          score: claimedLogprobs[index],
          dist: trueLogprobs[index],
          logsumexp: logsumexpNoise && (2 * random() - 1) * logsumexpNoise,
          isUniform,
        };
      });
      try {
        for (const observation of observations) checkObservation(observation, "a token");
        return evaluatePositions(observations).charged_nats_per_token * trueLogprobs.length;
      } catch (error) {
        if (error instanceof AuditViolation) return "rejected";
        throw error;
      }
    });
  };

  const falsifications = Object.entries(strategies).map(([name, falsify]) => {
    const claimedLogprobs = falsify(trueLogprobs, reference, FALSIFIED_GAIN_BPB * Math.LN2 * byteCount);
    const gainedNats = sumBy(claimedLogprobs.keys(), (index) => claimedLogprobs[index] - trueLogprobs[index]);
    const detections = simulateOutcomes(name, claimedLogprobs).filter(
      (chargedNats) => chargedNats === "rejected" || chargedNats >= 0.95 * gainedNats,
    );
    return { name, bpb: gainedNats / Math.LN2 / byteCount, detectedCount: detections.length };
  });

  // In half precision, a log-prob differs by up to about 0.01 between batched and single-prefix evaluation.
  const random = createSeededRandom("noise");
  const noisyLogprobs = trueLogprobs.map((logprob) => logprob + (random() - random()) * Math.min(0.01, -logprob));
  const baselineOutcomes = simulateOutcomes("honest", noisyLogprobs, 2e-4);
  const charges = baselineOutcomes.filter((chargedNats) => chargedNats !== "rejected");
  return {
    falsifications,
    baseline: {
      rejectedCount: auditCount - charges.length,
      maxChargedBpb: Math.max(...charges) / Math.LN2 / byteCount,
    },
  };
}
