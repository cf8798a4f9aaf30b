import {
  attention,
  dropout,
  op,
  type Parameters,
  type Precision,
  scope,
  type Tensor,
  tensor,
} from "../../../tensor/index.ts";

export interface TransformerConfig {
  vocabulary: number;
  context: number;
  layers: number;
  width: number;
  /** The row count of the hashed token-bigram embedding; 0 disables it. */
  pairRows: number;
  tokenShift: boolean;
  valueResidual: boolean;
  /** Soft-caps logits to ±`logitCap` with tanh; 0 disables the cap. */
  logitCap: number;
}

const HEAD_WIDTH = 64;
const PAIR_WIDTH = 64;

export interface ForwardOptions {
  precision: Precision;
  dropout?: number;
  /** The first position for which logits are computed. */
  from?: number;
}

/** From int64 tokens [batchSize, positionCount] to logits [batchSize × positionCount, vocabulary]. */
export type Network = (inputs: Tensor, pass: ForwardOptions) => Tensor;

/** Each kind has its own learning rate. A parameter's name starts with its kind. */
export type WeightKind = "matrix" | "table" | "head" | "gain";
export const getWeightKind = (name: string) => name.split(".")[0] as WeightKind;

/** Layer norm rather than RMS norm, for which libtorch 2.8 has no fused kernel. */
const norm = (x: Tensor) => op("layer_norm", x, [x.size(-1)]);
/** Shifts `x` right by one position along dimension 1, padding with zeros. */
const shiftRight = (x: Tensor) => op("constant_pad_nd", x, x.shape.length === 2 ? [1, -1] : [0, 0, 1, -1]);

/** A decoder with RoPE, QK normalisation and squared ReLU. Output projections are initialised to zero. */
export function createTransformer(parameters: Parameters, shape: TransformerConfig): Network {
  const { vocabulary, layers, width, pairRows, logitCap } = shape;
  const headCount = width / HEAD_WIDTH;
  const addMatrix = (name: string, outputs: number, inputs: number, scale = 1) =>
    parameters.add(`matrix.${name}`, [outputs, inputs], { uniform: scale * Math.sqrt(3 / inputs) });
  const addGain = (name: string, initial: number) => parameters.add(`gain.${name}`, [width], initial);
  const tokenEmbedding = parameters.add("table.tokens", [vocabulary, width], { uniform: Math.sqrt(3) });
  const bigramEmbedding = pairRows && {
    table: parameters.add("table.pairs", [pairRows, PAIR_WIDTH], 0),
    projection: addMatrix("pairs", width, PAIR_WIDTH),
  };
  const blocks = Array.from({ length: layers }, (_, layer) => ({
    qkv: ["query", "key", "value"].map((name) => addMatrix(`${layer}.${name}`, width, width)),
    merge: addMatrix(`${layer}.merge`, width, width, 0),
    up: addMatrix(`${layer}.up`, 4 * width, width, 0.5),
    down: addMatrix(`${layer}.down`, width, 4 * width, 0),
    shifts: shape.tokenShift && [addGain(`${layer}.attention_shift`, 0.25), addGain(`${layer}.mlp_shift`, 0.25)],
    firstValue: shape.valueResidual && layer > 0 && addGain(`${layer}.first_value`, 0.5),
  }));
  const head = parameters.add("head.weight", [vocabulary, width], { uniform: 0.002 });
  const applyRotary = createRotaryEmbedding(parameters, shape.context);

  return (inputs, { precision, dropout: dropoutRate = 0, from = 0 }) => {
    const [batchSize, positionCount] = inputs.shape as [number, number];
    const linear = (x: Tensor, weight: Tensor) => op("linear", x, weight.to(precision));
    const applyTokenShift = (x: Tensor, shiftGain?: Tensor) =>
      shiftGain ? op("addcmul", x, shiftRight(x), shiftGain.to(precision)) : x;
    const splitHeads = (x: Tensor) => x.view([batchSize, positionCount, headCount, HEAD_WIDTH]);

    // Weights are stored in float32, and activations are computed in `precision`.
    let x = op("embedding", tokenEmbedding, inputs).to(precision);
    if (bigramEmbedding) {
      const hashes = op("remainder.Scalar", shiftRight(inputs).mul(36313).add(inputs, 27191), pairRows - 1);
      x = x.add(linear(op("embedding", bigramEmbedding.table, hashes).to(precision), bigramEmbedding.projection));
    }
    x = dropout(norm(x), dropoutRate);
    let firstValue: Tensor | undefined;
    // A scope per block immediately frees the tensors that the backward pass does not need.
    for (const block of blocks)
      [x, firstValue] = scope(() => {
        const [attentionShift, mlpShift] = block.shifts || [];
        const attentionInput = applyTokenShift(norm(x), attentionShift);
        const [query, key, layerValue] = block.qkv.map((weight) => linear(attentionInput, weight)) as [
          Tensor,
          Tensor,
          Tensor,
        ];
        const value = block.firstValue
          ? op("addcmul", layerValue, firstValue, block.firstValue.to(precision))
          : layerValue;
        const applyNormAndRotary = (projection: Tensor) => applyRotary(norm(splitHeads(projection))).transpose(1, 2);
        const attended = attention(
          applyNormAndRotary(query),
          applyNormAndRotary(key),
          splitHeads(value).transpose(1, 2),
          { causal: true },
        );
        const residual = x.add(dropout(linear(attended.transpose(1, 2).flatten(2), block.merge), dropoutRate));
        const hidden = op("relu_", linear(applyTokenShift(norm(residual), mlpShift), block.up));
        return [residual.add(dropout(linear(hidden.mul(hidden), block.down), dropoutRate)), firstValue ?? layerValue];
      });
    const logits = linear(norm(from ? x.slice(1, from) : x).flatten(0, 1), head);
    return logitCap ? logits.div(logitCap).tanh().mul(logitCap) : logits;
  };
}

/** Rotary position embedding (RoPE) for tensors of shape [batchSize, positionCount, headCount, HEAD_WIDTH]. */
function createRotaryEmbedding(parameters: Parameters, context: number): (x: Tensor) => Tensor {
  const half = HEAD_WIDTH / 2;
  const createTable = (computeValue: (angle: number, sign: number) => number) => {
    const values = Float32Array.from({ length: context * HEAD_WIDTH }, (_, index) =>
      computeValue(
        Math.floor(index / HEAD_WIDTH) * 10_000 ** (-(index % half) / half),
        index % HEAD_WIDTH < half ? -1 : 1,
      ),
    );
    return tensor(values, [context, 1, HEAD_WIDTH], { device: parameters.device }).keep();
  };
  const cosines = createTable(Math.cos);
  const sines = createTable((angle, sign) => sign * Math.sin(angle));
  return (x) => {
    const sliceTable = (values: Tensor) => values.slice(0, 0, x.size(1)).to(x.dtype);
    const swapped = op("flip", x.view([...x.shape.slice(0, -1), 2, half]), [-2]).flatten(-2);
    return op("addcmul", x.mul(sliceTable(cosines)), swapped, sliceTable(sines));
  };
}
