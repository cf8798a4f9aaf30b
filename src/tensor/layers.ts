// Parameter names follow PyTorch's modules, so weights files are interchangeable with PyTorch.
import type { Initialiser, Parameters } from "./parameters.ts";
import { op, type Tensor } from "./tensor.ts";

export type Layer = (input: Tensor) => Tensor;

/** [..., inputs] to [..., outputs]. */
export function linear(
  parameters: Parameters,
  name: string,
  options: { inputs: number; outputs: number; bias?: boolean; initial?: Initialiser },
): Layer {
  const { inputs, outputs, initial = { uniform: inputs ** -0.5 } } = options;
  const weight = parameters.add(`${name}.weight`, [outputs, inputs], initial);
  const bias = options.bias === false ? null : parameters.add(`${name}.bias`, [outputs], 0);
  return (input) => op("linear", input, weight, bias);
}

/** Integer indices [...] to [..., width]. */
export function embedding(
  parameters: Parameters,
  name: string,
  { count, width, initial = { normal: 1 } }: { count: number; width: number; initial?: Initialiser },
): Layer {
  const weight = parameters.add(`${name}.weight`, [count, width], initial);
  return (indices) => op("embedding", weight, indices);
}

export function layerNorm(parameters: Parameters, name: string, width: number): Layer {
  const weight = parameters.add(`${name}.weight`, [width], 1);
  const bias = parameters.add(`${name}.bias`, [width], 0);
  return (input) => op("layer_norm", input, [width], weight, bias);
}

/** [batch, inputs, height, width] to [batch, outputs, height', width']. */
export function conv2d(
  parameters: Parameters,
  name: string,
  options: { inputs: number; outputs: number; kernel: number; stride?: number; padding?: number },
): Layer {
  const { inputs, outputs, kernel, stride = 1, padding = 0 } = options;
  const initial = { uniform: (inputs * kernel ** 2) ** -0.5 };
  const weight = parameters.add(`${name}.weight`, [outputs, inputs, kernel, kernel], initial);
  const bias = parameters.add(`${name}.bias`, [outputs], 0);
  return (input) => op("conv2d", input, weight, bias, [stride, stride], [padding, padding]);
}

/** Scaled dot-product attention over [batch, heads, positions, width]. In a boolean `mask`, true allows attention. */
export function attention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  options: { causal?: boolean; mask?: Tensor; dropout?: number; scale?: number } = {},
): Tensor {
  return op(
    "scaled_dot_product_attention",
    query,
    key,
    value,
    options.mask,
    options.dropout,
    options.causal,
    options.scale,
  );
}

export function dropout(input: Tensor, rate: number): Tensor {
  return rate ? op("dropout", input, rate, true) : input;
}

/** The mean loss in nats of logits [count, classes] against int64 targets [count]. Targets of -100 are ignored. */
export function crossEntropy(logits: Tensor, targets: Tensor): Tensor {
  return op("cross_entropy_loss", logits, targets);
}
