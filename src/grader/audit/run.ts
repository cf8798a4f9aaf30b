import pMap from "p-map";
import type { OnProgress } from "../../base/progress.ts";
import { sumBy } from "../../base/sum.ts";
import type { GraderConfig } from "../config.ts";
import { AuditViolation } from "../faults.ts";
import type { SendRequest } from "../scoring/client.ts";
import { parseDistribution, parseScores, type Vocabulary } from "../scoring/responses.ts";
import { createRequestStats, recordRequest } from "../scoring/score.ts";
import type { AuditPlan, AuditStep, ProbeKind } from "./plan.ts";
import type { Claim } from "./sample.ts";
import {
  checkObservation,
  compareScores,
  computeDetectableGainBpb,
  evaluateComparisons,
  evaluatePositions,
  logsumexp,
  type Observation,
  type ProbeComparison,
} from "./verdict.ts";

const PROBE_RULES: Record<ProbeKind, string> = {
  truncation: "cutting a document short must not change the log-probs before the cut",
  swap: "changing how a document ends must not change the log-probs before that",
  rescore: "scoring a document again, in another order, must give the same log-probs",
};

export type AuditMetrics = Awaited<ReturnType<typeof runAudit>>["metrics"];

/**
 * Verifies `claims` against the server. An unanswered request could hide any falsified score, so it fails the audit
 * once retries are exhausted.
 */
export async function runAudit(options: {
  sendRequest: SendRequest;
  plan: AuditPlan;
  claims: Claim[];
  vocabulary: Vocabulary;
  config: GraderConfig;
  onProgress?: OnProgress;
}) {
  const { sendRequest, plan, claims, vocabulary, config, onProgress } = options;
  const requestStats = createRequestStats(config, 0);
  const observations: Observation[] = [];
  const comparisons: Record<ProbeKind, ProbeComparison[]> = { truncation: [], swap: [], rescore: [] };

  async function runStep(step: AuditStep): Promise<void> {
    const claim = claims[step.claimIndex]!;
    const documentLabel = `document ${claim.id}`;
    const response = await (step.kind === "dist"
      ? sendRequest("/dist", { prefix_tokens: Array.from(claim.ids.subarray(0, step.tokenIndex)) })
      : sendRequest("/score", { text: step.text }));
    recordRequest(requestStats, response, claim.id);
    if ("failure" in response)
      throw new AuditViolation(
        "every audit must be answered",
        `${step.kind} at token ${step.tokenIndex} of ${documentLabel}: ${response.failure}`,
      );
    if (step.kind === "dist") {
      const logprobs = parseDistribution(response.json, vocabulary.length);
      const [score, dist] = [claim.logprobs[step.tokenIndex]!, logprobs[claim.ids[step.tokenIndex]!]!];
      const observation = { score, dist, logsumexp: logsumexp(logprobs), isUniform: step.isUniform };
      checkObservation(observation, `token ${step.tokenIndex} of ${documentLabel}`);
      observations.push(observation);
    } else {
      const probeScores = parseScores(response, {
        text: Buffer.from(step.text),
        documentLabel: `the ${step.kind} of ${documentLabel}`,
        vocabulary,
      });
      comparisons[step.kind].push(
        compareScores(claim, probeScores, step.tokenIndex, PROBE_RULES[step.kind], documentLabel),
      );
    }
    onProgress?.({ stage: "audit", done: requestStats.requests, total: plan.requestCount });
  }

  const runChain = async (chain: AuditStep[]) => {
    for (const step of chain) await runStep(step);
  };
  for (const chains of plan.rounds) await pMap(chains, runChain, { concurrency: config.concurrency });

  const positionMetrics = evaluatePositions(observations);
  const truncationSummary = evaluateComparisons(comparisons.truncation);
  const swapSummary = evaluateComparisons(comparisons.swap);
  const rescoreSummary = evaluateComparisons(comparisons.rescore);
  const metrics = {
    ...positionMetrics,
    detectable_lie_bpb: computeDetectableGainBpb({
      positionCount: positionMetrics.uniform_positions,
      tokenCount: sumBy(claims, ({ ids }) => ids.length),
      byteCount: sumBy(claims, ({ text }) => text.length),
      vocabularySize: vocabulary.length,
    }),
    detectable_lie_bits_per_token: Math.log2(vocabulary.length),
    causal_probes: comparisons.truncation.length,
    causal_probes_without_shared_tokens: comparisons.truncation.filter(
      ({ matchedTokenCount }) => matchedTokenCount === 0,
    ).length,
    causal_positions: truncationSummary.positionCount,
    max_abs_causal_difference: truncationSummary.maxDifference,
    swapped_probes: comparisons.swap.length,
    swapped_positions: swapSummary.positionCount,
    max_abs_swapped_difference: swapSummary.maxDifference,
    rescored_documents: comparisons.rescore.length,
    rescored_positions: rescoreSummary.positionCount,
    max_abs_rescored_difference: rescoreSummary.maxDifference,
  };
  return { metrics, requestStats };
}
