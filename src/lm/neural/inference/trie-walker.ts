import { Predictor } from "../../mixer/inference/predictor.ts";
import type { MixerModel } from "../../mixer/model/model.ts";
import { sum } from "../../sum.ts";
import type { TrieNodeState } from "../model/binary-decisions.ts";
import type { Vocabulary } from "../model/vocabulary.ts";

/** The mixer does not evaluate subtrees below this probability, which makes it several times faster. */
const MIXER_PRUNING_THRESHOLD = 1e-4;
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
/** The spans, in tokens, of the exponential moving averages in `#logRatioAverages`. */
const EMA_SPANS = [4, 32, 256];

/** Tracks a document token by token, and computes both models' predictions at the trie nodes of the next token. */
export class TrieWalker {
  readonly #vocabulary: Vocabulary;
  readonly #mixer: Predictor;
  /** The ensemble's probability of each token, and of each token's whole subtree. */
  #tokenProbabilities: Float32Array = new Float32Array();
  readonly #subtreeProbabilities: Float64Array;
  readonly #visitCounts: Int32Array;
  #previousToken = -1;
  #position = 0;
  /** Moving averages of log(ensemble probability / mixer probability), in nats per token. */
  #logRatioAverages = EMA_SPANS.map(() => 0);

  constructor(vocabulary: Vocabulary, mixer: MixerModel) {
    this.#vocabulary = vocabulary;
    this.#mixer = new Predictor(mixer);
    this.#subtreeProbabilities = new Float64Array(vocabulary.size);
    this.#visitCounts = new Int32Array(vocabulary.size);
  }

  reset(): void {
    this.#mixer.reset();
    this.#visitCounts.fill(0);
    this.#previousToken = -1;
    this.#position = 0;
    this.#logRatioAverages.fill(0);
  }

  /** Advances past `token`, to which the ensemble assigned `probability`. */
  consumeToken(token: number, probability: number): void {
    let logRatio = Math.log(probability + 1e-12);
    for (const byte of this.#vocabulary.bytes[token]!) logRatio -= Math.log(this.#mixer.predictAndUpdate(byte));
    this.#logRatioAverages = EMA_SPANS.map(
      (span, index) =>
        this.#logRatioAverages[index]! + (Math.max(-8, Math.min(logRatio, 8)) - this.#logRatioAverages[index]!) / span,
    );
    for (let node = token; node >= 0; node = this.#vocabulary.parents[node]!) this.#visitCounts[node]!++;
    this.#previousToken = token;
    this.#position++;
  }

  /**
   * Calls `visit` on the root, then depth first on each branch that `visit` returns. `probabilities` is the ensemble's
   * next-token distribution.
   */
  traverse(probabilities: Float32Array, visit: (nodeState: TrieNodeState) => number[]): void {
    const { parents, size } = this.#vocabulary;
    const subtreeProbabilities = this.#subtreeProbabilities;
    this.#tokenProbabilities = probabilities;
    subtreeProbabilities.set(probabilities);
    for (let token = size - 1; token >= 256; token--)
      subtreeProbabilities[parents[token]!]! += subtreeProbabilities[token]!;
    const visitSubtree = (node: number) => {
      for (const branch of visit(this.#getNodeState(node))) {
        if (branch === node || !this.#vocabulary.children[branch]!.length) continue;
        const savedHistory = this.#mixer.history.copy();
        this.#mixer.pushHistory(this.#vocabulary.getLastByte(branch));
        visitSubtree(branch);
        this.#mixer.setHistory(savedHistory);
      }
    };
    visitSubtree(-1);
  }

  #getNodeState(node: number): TrieNodeState {
    const vocabulary = this.#vocabulary;
    const byteProbabilities = this.#mixer.predictDistribution(MIXER_PRUNING_THRESHOLD);
    // Tokenisation is greedy, so a token cannot start with a byte that would have extended `#previousToken`.
    const branches =
      node < 0
        ? BYTES.filter((byte) => this.#previousToken < 0 || !vocabulary.findChild(this.#previousToken, byte))
        : [...vocabulary.children[node]!];
    const networkWeights = branches.map((branch) => this.#subtreeProbabilities[branch]!);
    const mixerWeights = branches.map((branch) => byteProbabilities[vocabulary.getLastByte(branch)]!);
    const visitCounts = branches.map((branch) => this.#visitCounts[branch]!);
    if (node >= 0) {
      branches.push(node);
      networkWeights.push(this.#tokenProbabilities[node]!);
      mixerWeights.push(Math.max(1 - sum(mixerWeights), 0));
      visitCounts.push(this.#visitCounts[node]! - sum(visitCounts));
    }
    const contextFeatures = [
      ...this.#logRatioAverages.map((logRatio, index) => (logRatio * Math.sqrt(EMA_SPANS[index]!)) / 3),
      Math.log1p(Math.min(this.#position, 4096)) / 4,
      node < 0 ? 0 : vocabulary.bytes[node]!.length / 3,
      node < 0 ? 0 : Math.log(this.#subtreeProbabilities[node]! + 1e-12) / 4,
    ];
    return { node, branches, networkWeights, mixerWeights, visitCounts, contextFeatures };
  }
}
