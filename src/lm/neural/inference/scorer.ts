import { getByteView } from "../../../tensor/dtypes.ts";
import type { Tensor } from "../../../tensor/index.ts";
import { MAX_CACHED_PREFIXES, PrefixCache } from "../../prefix-cache.ts";
import { GateFeatures } from "../model/binary-decisions.ts";
import type { Gate } from "../model/gate.ts";
import type { Ensemble, InferenceOptions } from "./ensemble.ts";
import type { TrieWalker } from "./trie-walker.ts";

/** Computes log-probabilities of base (unpadded) tokens. No call affects the result of another. */
export interface TokenScorer {
  score(tokens: number[], inferenceOptions: InferenceOptions): Float64Array;
  dist(prefix: number[], inferenceOptions: InferenceOptions): Float64Array;
}

/** Scores with the ensemble only, without the context mixer. */
export function createEnsembleScorer(ensemble: Ensemble): TokenScorer {
  return {
    score: (tokens, inferenceOptions) =>
      Float64Array.from(ensemble.predictPositions(tokens, tokens.length, inferenceOptions), (row, index) =>
        Math.log(row[tokens[index]!]! + 1e-40),
      ),
    dist(prefix, inferenceOptions) {
      const lastRow = ensemble.predictPositions(prefix, prefix.length + 1, inferenceOptions).reduce((_, row) => row);
      return Float64Array.from(lastRow, (probability) => Math.log(probability + 1e-40));
    },
  };
}

const logSigmoid = (logit: number) => Math.min(logit, 0) - Math.log1p(Math.exp(-Math.abs(logit)));

/** The binary cross-entropy of each decision, in nats. */
export function computeDecisionLosses(logits: Float32Array, labels: Uint8Array): Float64Array {
  return Float64Array.from(logits, (logit, row) => -logSigmoid(labels[row] ? logit : -logit));
}

/** One row of `features` and one label (1 if the branch was taken) per binary decision. */
export interface GateExamples {
  features: Float32Array;
  labels: Uint8Array;
}

export function concatGateExamples(exampleBatches: GateExamples[]): GateExamples {
  const features = new Uint8Array(Buffer.concat(exampleBatches.map(({ features }) => getByteView(features))));
  return {
    features: new Float32Array(features.buffer),
    labels: Buffer.concat(exampleBatches.map(({ labels }) => labels)),
  };
}

interface GatedScorerComponents {
  ensemble: Ensemble;
  createTrieWalker: () => TrieWalker;
  gate: Gate;
  parents: Int32Array;
}

/** Each prefix cache entry contains a copy of the ensemble's weights, so larger ensembles get fewer entries. */
const PREFIX_CACHE_BYTES = 1 << 30;

/** Combines the ensemble and the context mixer with the gate at each binary decision. */
export class GatedScorer implements TokenScorer {
  readonly #components: GatedScorerComponents;
  readonly #trieWalker: TrieWalker;
  readonly #prefixCache: PrefixCache<{ trieWalker: TrieWalker; weights: Tensor[] }>;

  constructor(components: GatedScorerComponents) {
    const { ensemble, createTrieWalker } = components;
    this.#components = components;
    this.#trieWalker = createTrieWalker();
    this.#prefixCache = new PrefixCache(
      () => ({ trieWalker: createTrieWalker(), weights: ensemble.copyWeights() }),
      Math.min(Math.ceil(PREFIX_CACHE_BYTES / ensemble.bytesPerCopy), MAX_CACHED_PREFIXES),
    );
  }

  /** The binary decisions that encode `tokens`: their features, their labels, and the token position of each. */
  extractGateExamples(tokens: number[], inferenceOptions: InferenceOptions): GateExamples & { positions: number[] } {
    const { ensemble, parents } = this.#components;
    const trieWalker = this.#trieWalker;
    const gateFeatures = new GateFeatures();
    const labels: number[] = [];
    const positions: number[] = [];
    let position = 0;
    trieWalker.reset();
    for (const probabilities of ensemble.predictPositions(tokens, tokens.length, inferenceOptions)) {
      const token = tokens[position]!;
      trieWalker.traverse(probabilities, (nodeState) => {
        let branch = token;
        while (branch !== nodeState.node && parents[branch] !== nodeState.node) branch = parents[branch]!;
        for (const candidate of gateFeatures.addDecisions(nodeState, branch)) {
          if (labels.length === gateFeatures.rowCount) break;
          labels.push(Number(candidate === branch));
          positions.push(position);
        }
        return [branch];
      });
      trieWalker.consumeToken(token, probabilities[token]!);
      position++;
    }
    return { features: gateFeatures.features, labels: Uint8Array.from(labels), positions };
  }

  score(tokens: number[], inferenceOptions: InferenceOptions): Float64Array {
    const { features, labels, positions } = this.extractGateExamples(tokens, inferenceOptions);
    const logprobs = new Float64Array(tokens.length);
    for (const [row, nats] of computeDecisionLosses(this.#components.gate.predictLogits(features), labels).entries())
      logprobs[positions[row]!]! -= nats;
    return logprobs;
  }

  dist(prefix: number[], inferenceOptions: InferenceOptions): Float64Array {
    const { ensemble, gate, parents } = this.#components;
    const { state, cachedLength } = this.#prefixCache.acquire(prefix);
    const { trieWalker, weights } = state;
    const gateFeatures = new GateFeatures();
    const visitedNodes: { node: number; order: number[] }[] = [];
    let position = cachedLength;
    if (cachedLength === 0) trieWalker.reset();
    for (const probabilities of ensemble.predictPositions(prefix, prefix.length + 1, inferenceOptions, {
      from: cachedLength,
      weights,
    })) {
      const token = prefix[position++];
      if (token !== undefined) trieWalker.consumeToken(token, probabilities[token]!);
      else
        trieWalker.traverse(probabilities, (nodeState) => {
          visitedNodes.push({ node: nodeState.node, order: gateFeatures.addDecisions(nodeState) });
          return nodeState.branches;
        });
    }
    const logits = gate.predictLogits(gateFeatures.features);
    // Nodes are in pre-order. Until a node is processed, its entry is the log-probability of its whole subtree.
    const logprobs = new Float64Array(parents.length).fill(Number.NEGATIVE_INFINITY);
    let row = 0;
    for (const { node, order } of visitedNodes) {
      let remainingLogprob = logprobs[node] ?? 0;
      for (const branch of order.slice(0, -1)) {
        logprobs[branch] = remainingLogprob + logSigmoid(logits[row]!);
        remainingLogprob += logSigmoid(-logits[row++]!);
      }
      logprobs[order.at(-1)!] = remainingLogprob;
    }
    return logprobs;
  }
}
