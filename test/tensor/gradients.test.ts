import { expect, test } from "vitest";
import { createGpt2 } from "../../src/lm/baseline/gpt2.ts";
import { createTransformer } from "../../src/lm/neural/model/network.ts";
import {
  attention,
  conv2d,
  crossEntropy,
  embedding,
  grad,
  layerNorm,
  linear,
  noGrad,
  Parameters,
  Random,
  scope,
  setThreads,
  tensor,
} from "../../src/tensor/index.ts";

setThreads(1);
const random = new Random(7);
const createNoise = (shape, scale = 1) =>
  tensor(
    Array.from({ length: shape.reduce((a, b) => a * b) }, () => scale * random.normal()),
    shape,
  );
const tokens = tensor([3, 1, 4, 1, 5, 0, 2, 6], [2, 4], { dtype: "int64" });

const MODELS = {
  "linear and layer norm": (parameters) => {
    const [layer, norm, input] = [
      linear(parameters, "a", { inputs: 3, outputs: 5 }),
      layerNorm(parameters, "b", 5),
      createNoise([4, 3]),
    ];
    return () => norm(layer(input)).gelu().mean();
  },
  convolution: (parameters) => {
    const [layer, input] = [
      conv2d(parameters, "a", { inputs: 2, outputs: 3, kernel: 3, stride: 2, padding: 1 }),
      createNoise([1, 2, 5, 5]),
    ];
    return () => layer(input).tanh().mean();
  },
  "embedding and attention": (parameters) => {
    const layer = embedding(parameters, "a", { count: 7, width: 6 });
    return () => {
      const x = layer(tokens).unsqueeze(1);
      return attention(x, x, x, { causal: true }).square().mean();
    };
  },
  "GPT-2": (parameters) => {
    const network = createGpt2(parameters, { vocabulary: 7, context: 4, layers: 2, heads: 2, width: 8 });
    return () => crossEntropy(network(tokens), tokens.flatten());
  },
  "the neural recipe's transformer": (parameters) => {
    const shape = {
      vocabulary: 7,
      context: 4,
      layers: 2,
      width: 64,
      pairRows: 16,
      tokenShift: true,
      valueResidual: true,
      logitCap: 15,
    };
    const network = createTransformer(parameters, shape);
    return () => crossEntropy(network(tokens, { precision: "float32" }), tokens.flatten());
  },
};

test.each(Object.keys(MODELS))("every gradient of %s matches a central difference", (name) => {
  using parameters = new Parameters({ seed: 1 });
  const computeLoss = MODELS[name](parameters);
  // Zero-initialised weights would make upstream gradients zero.
  noGrad(() => parameters.all.map((parameter) => parameter.add_(createNoise(parameter.shape, 0.15))));
  const gradients = grad(computeLoss(), parameters.all);
  for (const [index, [label, weight]] of Object.entries(parameters.named).entries())
    scope(() => {
      // Perturbs along the gradient plus noise, to detect both a wrong magnitude and a missing component.
      const norm = gradients[index].square().sum().sqrt().item();
      const jitter = createNoise(weight.shape);
      const direction = gradients[index].div(norm).add(jitter.div(jitter.square().sum().sqrt()), 0.5);
      const step = 0.01;
      const computeLossAfterShift = (shift) => noGrad(() => weight.add_(direction, shift) && computeLoss().item());
      const [above, below] = [
        computeLossAfterShift(step),
        computeLossAfterShift(-2 * step),
        computeLossAfterShift(step),
      ];
      const expected = gradients[index].mul(direction).sum().item();
      expect(Math.abs((above - below) / (2 * step) - expected), label).toBeLessThan(0.02 * norm + 5e-5);
    });
});
