import {
  adamW,
  autocast,
  clipGradients,
  crossEntropy,
  grad,
  type Parameters,
  type Precision,
  type Tensor,
} from "../../tensor/index.ts";
import type { Batch } from "../transformer/batches.ts";
import { createGpt2, type Gpt2Config } from "./gpt2.ts";
import { SETTINGS } from "./settings.ts";

/**
 * Creates the network in `parameters`, and returns a function that runs one AdamW step and returns the loss in nats.
 */
export function createTrainingStep(
  parameters: Parameters,
  { shape, dropout, precision }: { shape: Gpt2Config; dropout: number; precision: Precision },
): (getBatch: Batch, learningRate: number) => Tensor {
  const network = createGpt2(parameters, shape);
  const matrices = parameters.all.filter((parameter) => parameter.shape.length > 1);
  const vectors = parameters.all.filter((parameter) => parameter.shape.length === 1);
  const matrixOptimizer = adamW(matrices, { betas: [0.9, 0.95], weightDecay: SETTINGS.weightDecay });
  const vectorOptimizer = adamW(vectors, { betas: [0.9, 0.95] });
  return ({ inputs, targets }, learningRate) => {
    const loss = autocast(parameters.device, precision === "bfloat16", () =>
      crossEntropy(network(inputs, dropout), targets),
    );
    const gradients = clipGradients(grad(loss, [...matrices, ...vectors]), 1);
    matrixOptimizer.step(gradients.slice(0, matrices.length), learningRate);
    vectorOptimizer.step(gradients.slice(matrices.length), learningRate);
    return loss;
  };
}
