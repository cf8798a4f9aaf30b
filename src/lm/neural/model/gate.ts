import {
  adamW,
  grad,
  linear,
  noGrad,
  op,
  Parameters,
  Random,
  scope,
  type Tensor,
  tensor,
} from "../../../tensor/index.ts";
import { FEATURE_COUNT } from "./binary-decisions.ts";

const HIDDEN_SIZE = 48;
const INITIAL_WEIGHTS = { network: 0.35, mixer: 0.65 };
const BATCH_SIZE = 512;
const PEAK_LEARNING_RATE = 0.004;
const MAX_EPOCHS = 4;

/**
 * An MLP that predicts a binary decision as a weighted sum of the ensemble's and the mixer's logits (features 0 and 1).
 * `INITIAL_WEIGHTS` favours the mixer, which is the better model under a short budget.
 */
export class Gate {
  readonly parameters = new Parameters();
  readonly #inputLayer = linear(this.parameters, "first", { inputs: FEATURE_COUNT, outputs: HIDDEN_SIZE });
  readonly #hiddenLayer = linear(this.parameters, "second", { inputs: HIDDEN_SIZE, outputs: HIDDEN_SIZE });
  readonly #outputLayer = linear(this.parameters, "last", { inputs: HIDDEN_SIZE, outputs: 3, initial: 0 });

  #computeLogits(features: Tensor): Tensor {
    const hidden = this.#inputLayer(op("asinh", features)).silu();
    const [networkWeight, mixerWeight, bias] = this.#outputLayer(this.#hiddenLayer(hidden).silu().add(hidden)).unbind(
      1,
    ) as [Tensor, Tensor, Tensor];
    return networkWeight
      .add(INITIAL_WEIGHTS.network)
      .mul(features.select(1, 0))
      .add(mixerWeight.add(INITIAL_WEIGHTS.mixer).mul(features.select(1, 1)))
      .add(bias);
  }

  /** For each row of `features`, the logit that the branch is taken. */
  predictLogits(features: Float32Array): Float32Array {
    return scope(() =>
      noGrad(() =>
        this.#computeLogits(tensor(features, [features.length / FEATURE_COUNT, FEATURE_COUNT])).toFloat32Array(),
      ),
    );
  }

  /** Trains on `examples`, which must come from text that neither model was trained on. */
  fit(examples: { features: Float32Array; labels: Uint8Array }, deadlineMs: number): void {
    const exampleCount = examples.labels.length;
    const random = new Random(1);
    using optimizer = adamW(this.parameters.all, { betas: [0.9, 0.99], weightDecay: 0.05 });
    using features = tensor(examples.features, [exampleCount, FEATURE_COUNT]);
    using labels = tensor(examples.labels, [exampleCount], { dtype: "float32" });
    const startMs = Date.now();
    for (let step = 0; exampleCount; step++) {
      const progress = Math.max(
        (step * BATCH_SIZE) / exampleCount / MAX_EPOCHS,
        (Date.now() - startMs) / Math.max(deadlineMs - startMs, 1e-9),
      );
      if (progress >= 1) break;
      scope(() => {
        const rowIndices = tensor(Int32Array.from({ length: BATCH_SIZE }, () => random.nextInt(exampleCount)));
        const loss = op(
          "binary_cross_entropy_with_logits",
          this.#computeLogits(features.indexSelect(0, rowIndices)),
          labels.indexSelect(0, rowIndices),
        );
        optimizer.step(grad(loss, this.parameters.all), PEAK_LEARNING_RATE * Math.min(step / 50, 1 - progress));
      });
    }
  }
}
