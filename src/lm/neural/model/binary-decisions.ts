// A token is encoded as a path in the vocabulary trie. At each node, the branches are tested one at a time in
// descending order of probability, each as a binary decision, until one is taken. The token probabilities therefore sum
// to 1 for any gate output.

import { sum } from "../../sum.ts";

/** The information available at a trie node before its branch is observed. */
export interface TrieNodeState {
  /** The child tokens, and `node` itself, which represents ending the token here. */
  branches: number[];
  /** Each branch's unnormalised probability under the ensemble, and under the context mixer. */
  networkWeights: number[];
  mixerWeights: number[];
  /** The number of times that the document has taken each branch. */
  visitCounts: number[];
  /** The node's token id, or -1 at the root. */
  node: number;
  /** `CONTEXT_FEATURE_COUNT` features of the preceding text. */
  contextFeatures: number[];
}

const CONTEXT_FEATURE_COUNT = 6;
export const FEATURE_COUNT = 13 + CONTEXT_FEATURE_COUNT;

/** The probability floor of a branch, which bounds each model's logit so that it cannot override the other's. */
const MIN_PROBABILITY = 1e-7;

function normalizeWeights(weights: number[]): { probabilities: number[]; entropy: number } {
  let total = Number.MIN_VALUE;
  for (const weight of weights) total += weight;
  let entropy = 0;
  const probabilities = weights.map((weight) => {
    const probability = weight / total;
    if (probability > 1e-3) entropy -= probability * Math.log(probability);
    return (probability + MIN_PROBABILITY) / (1 + MIN_PROBABILITY * weights.length);
  });
  return { probabilities, entropy };
}

/** A growable matrix of gate inputs, with one row per binary decision. */
export class GateFeatures {
  rowCount = 0;
  #features = new Float32Array(1024 * FEATURE_COUNT);

  get features(): Float32Array {
    return this.#features.subarray(0, this.rowCount * FEATURE_COUNT);
  }

  /**
   * Appends a row for each branch in turn, stopping after `targetBranch` if provided. The last remaining branch is
   * implied, and gets no row. Returns the branches in the order tested.
   */
  addDecisions(nodeState: TrieNodeState, targetBranch?: number): number[] {
    const { branches, visitCounts } = nodeState;
    const network = normalizeWeights(nodeState.networkWeights);
    const mixer = normalizeWeights(nodeState.mixerWeights);
    let [networkRemaining, mixerRemaining, visitsRemaining] = [
      sum(network.probabilities),
      sum(mixer.probabilities),
      sum(visitCounts),
    ];
    const order: number[] = [];
    while (order.length < branches.length && (targetBranch === undefined || order.at(-1) !== targetBranch)) {
      // Orders by the mixer only: it is deterministic, whereas GPU rounding could swap two nearly equal branches.
      let branchIndex = 0;
      for (let otherIndex = 1; otherIndex < branches.length; otherIndex++)
        if (mixer.probabilities[otherIndex]! > mixer.probabilities[branchIndex]!) branchIndex = otherIndex;
      const [networkProbability, mixerProbability] = [
        network.probabilities[branchIndex]!,
        mixer.probabilities[branchIndex]!,
      ];
      mixer.probabilities[branchIndex] = -1;
      networkRemaining -= networkProbability;
      mixerRemaining -= mixerProbability;
      visitsRemaining -= visitCounts[branchIndex]!;
      if (order.push(branches[branchIndex]!) === branches.length) break;
      const networkLogit = Math.log(networkProbability / networkRemaining);
      const mixerLogit = Math.log(mixerProbability / mixerRemaining);
      this.#appendRow([
        networkLogit,
        mixerLogit,
        networkLogit - mixerLogit,
        Math.log(networkProbability + networkRemaining),
        Math.log(mixerProbability + mixerRemaining),
        network.entropy,
        mixer.entropy,
        Math.log(order.length),
        Math.log(branches.length) / 2,
        Number(branches[branchIndex] === nodeState.node),
        Number(nodeState.node < 0),
        Math.log1p(visitCounts[branchIndex]!),
        Math.log1p(visitsRemaining),
        ...nodeState.contextFeatures,
      ]);
    }
    return order;
  }

  #appendRow(row: number[]): void {
    if ((this.rowCount + 1) * FEATURE_COUNT > this.#features.length) {
      const grownFeatures = new Float32Array(2 * this.#features.length);
      grownFeatures.set(this.#features);
      this.#features = grownFeatures;
    }
    this.#features.set(row, this.rowCount++ * FEATURE_COUNT);
  }
}
