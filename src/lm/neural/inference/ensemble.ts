import { countElements } from "../../../tensor/dtypes.ts";
import {
  crossEntropy,
  type Device,
  grad,
  noGrad,
  op,
  Parameters,
  type Precision,
  restoreTensors,
  type StoredTensor,
  scope,
  stack,
  type Tensor,
  tensor,
} from "../../../tensor/index.ts";
import { sumBy } from "../../sum.ts";
import { generateSlidingWindows, type Window } from "../../transformer/windows.ts";
import {
  createTransformer,
  getWeightKind,
  type Network,
  type TransformerConfig,
  type WeightKind,
} from "../model/network.ts";

export interface StoredMember {
  weights: Record<string, StoredTensor>;
  /** Each weight's RMS gradient at the end of training, which normalises its adaptation steps. */
  gradientSizes: Record<string, StoredTensor>;
}

/** Sliding-window and adaptation (dynamic evaluation) parameters. */
export interface InferenceOptions {
  /** The number of new tokens that each window scores. */
  stride: number;
  /** The learning rate of the gradient step after each window is scored; 0 disables adaptation. */
  adaptationRate: number;
}

/** Multipliers of `adaptationRate`. Most of the gain from adaptation comes from a document's token frequencies. */
const RATE_MULTIPLIERS: Record<WeightKind, number> = { matrix: 1, gain: 1, head: 5, table: 100 };
/** In multiples of the RMS gradient. Without clipping, a script absent from the corpus makes the updates overshoot. */
const MAX_NORMALIZED_GRADIENT = 100;

const copyTensors = (from: Tensor[], to: Tensor[]) => noGrad(() => void op("_foreach_copy_", to, from));

class Member {
  readonly network: Network;
  readonly adaptableWeights: Tensor[];
  readonly #inverseGradientRms: Tensor[];
  readonly #rateMultipliers: number[];

  constructor(shape: TransformerConfig, storedMember: StoredMember, device: Device) {
    const parameters = new Parameters({ device });
    this.network = createTransformer(parameters, shape);
    restoreTensors(parameters.named, storedMember.weights);
    // Excludes the bigram embedding: a window uses few of its rows, but its dense gradient is the size of the table.
    const namedWeights = Object.entries(parameters.named).filter(([name]) => name !== "table.pairs");
    this.adaptableWeights = namedWeights.map(([, weight]) => weight);
    this.#rateMultipliers = namedWeights.map(([name]) => RATE_MULTIPLIERS[getWeightKind(name)]);
    this.#inverseGradientRms = namedWeights.map(([name, weight]) =>
      scope(() => {
        const gradientRms = op("empty_like", weight);
        restoreTensors({ [name]: gradientRms }, storedMember.gradientSizes);
        // Adding the mean bounds the step of a weight whose RMS gradient is near 0.
        return gradientRms.add(gradientRms.mean().add(1e-12)).pow(-1).keep();
      }),
    );
  }

  /** Takes one RMS-normalised gradient step. `loss` is summed over a window, not averaged. */
  adaptWeights(loss: Tensor, learningRate: number): void {
    const steps = op<Tensor[]>("_foreach_mul.List", grad(loss, this.adaptableWeights), this.#inverseGradientRms);
    noGrad(() => {
      for (const [index, step] of steps.entries())
        this.adaptableWeights[index]!.add_(
          op("clamp_", step, -MAX_NORMALIZED_GRADIENT, MAX_NORMALIZED_GRADIENT),
          -learningRate * this.#rateMultipliers[index]!,
        );
    });
  }
}

/** Transformers that score a document together, with their logits averaged. */
export class Ensemble {
  readonly #members: Member[];
  readonly #adaptableWeights: Tensor[];
  readonly #trainedWeights: Tensor[];
  readonly #shape: TransformerConfig;
  readonly #device: Device;
  readonly #precision: Precision;

  constructor(options: {
    shape: TransformerConfig;
    memberLoaders: (() => StoredMember)[];
    device: Device;
    precision: Precision;
  }) {
    const { shape, device } = options;
    this.#members = options.memberLoaders.map((load) => scope(() => new Member(shape, load(), device)));
    this.#adaptableWeights = this.#members.flatMap((member) => member.adaptableWeights);
    this.#trainedWeights = this.copyWeights();
    this.#shape = shape;
    this.#device = device;
    this.#precision = options.precision;
  }

  /** Returns a copy of the adaptable weights. */
  copyWeights(): Tensor[] {
    return noGrad(() => this.#adaptableWeights.map((weight) => weight.clone().keep()));
  }

  get bytesPerCopy(): number {
    return sumBy(this.#adaptableWeights, ({ shape }) => 4 * countElements(shape));
  }

  /**
   * Yields the next-token distribution at each of the first `positionCount` positions. Adapts to a window's tokens only
   * after predicting all of them, and starts each document from the trained weights. With `resume`, continues at
   * `resume.from` from `resume.weights`, and writes the final weights back to them.
   */
  *predictPositions(
    tokens: ArrayLike<number>,
    positionCount: number,
    { stride, adaptationRate }: InferenceOptions,
    resume?: { from: number; weights: Tensor[] },
  ): Generator<Float32Array> {
    const { context, vocabulary } = this.#shape;
    const firstPosition = resume?.from ?? 0;
    copyTensors(resume?.from ? resume.weights : this.#trainedWeights, this.#adaptableWeights);
    for (const window of generateSlidingWindows(tokens, positionCount, { context, stride })) {
      if (window.to <= firstPosition) continue;
      const learningRate = window.to < positionCount ? adaptationRate : 0;
      const probabilities = scope(() => this.#predictWindow(window, tokens, stride, learningRate));
      for (let index = Math.max(firstPosition - window.from, 0); index < window.to - window.from; index++)
        yield probabilities.subarray(index * vocabulary, (index + 1) * vocabulary);
    }
    if (resume) copyTensors(this.#adaptableWeights, resume.weights);
  }

  #predictWindow(
    { inputs, start, from }: Window,
    tokens: ArrayLike<number>,
    stride: number,
    learningRate: number,
  ): Float32Array {
    const device = this.#device;
    const batch = tensor(inputs, [1, inputs.length], { dtype: "int64", device });
    const forwardOptions = { precision: this.#precision, from: from - start };
    const targetTokens = Int32Array.from({ length: stride }, (_, index) => tokens[from + index] ?? 0);
    const targets = tensor(targetTokens, [stride], { dtype: "int64", device });
    const memberLogits = this.#members.map((member) =>
      scope(() => {
        const logits = member.network(batch, forwardOptions).slice(0, 0, stride).to("float32");
        // `logits` is already computed, so this step affects only later windows.
        if (learningRate) member.adaptWeights(crossEntropy(logits, targets).mul(stride), learningRate);
        return logits.detach();
      }),
    );
    return stack(memberLogits).mean(0).softmax().toFloat32Array();
  }
}
