import {
  arange,
  attention,
  dropout,
  embedding,
  layerNorm,
  linear,
  op,
  type Parameters,
  type Tensor,
} from "../../tensor/index.ts";

export interface Gpt2Config {
  vocabulary: number;
  context: number;
  layers: number;
  heads: number;
  width: number;
}

/** GPT-2, from tokens [batchSize, positionCount] to logits [batchSize × positionCount, vocabulary]. */
export function createGpt2(
  parameters: Parameters,
  shape: Gpt2Config,
): (inputs: Tensor, dropoutRate?: number) => Tensor {
  const { vocabulary, context, layers, heads, width } = shape;
  const initial = { normal: 0.02 };
  const residual = { normal: 0.02 / Math.sqrt(2 * layers) };
  const tokenEmbedding = parameters.add("tokens.weight", [vocabulary, width], initial);
  const positionEmbedding = embedding(parameters, "places", { count: context, width, initial });
  const blocks = Array.from({ length: layers }, (_, layer) => ({
    attentionNorm: layerNorm(parameters, `blocks.${layer}.attention_norm`, width),
    qkv: linear(parameters, `blocks.${layer}.qkv`, { inputs: width, outputs: 3 * width, initial }),
    merge: linear(parameters, `blocks.${layer}.merge`, { inputs: width, outputs: width, initial: residual }),
    mlpNorm: layerNorm(parameters, `blocks.${layer}.mlp_norm`, width),
    up: linear(parameters, `blocks.${layer}.up`, { inputs: width, outputs: 4 * width, initial }),
    down: linear(parameters, `blocks.${layer}.down`, { inputs: 4 * width, outputs: width, initial: residual }),
  }));
  const finalNorm = layerNorm(parameters, "final_norm", width);

  return (inputs, dropoutRate = 0) => {
    const [batchSize, positionCount] = inputs.shape as [number, number];
    let x = dropout(
      op("embedding", tokenEmbedding, inputs).add(
        positionEmbedding(arange(positionCount, { device: parameters.device })),
      ),
      dropoutRate,
    );
    for (const block of blocks) {
      const [query, key, value] = block
        .qkv(block.attentionNorm(x))
        .chunk(3, -1)
        .map((part) => part.view([batchSize, positionCount, heads, -1]).transpose(1, 2)) as [Tensor, Tensor, Tensor];
      const attended = attention(query, key, value, { causal: true, dropout: dropoutRate });
      x = x.add(dropout(block.merge(attended.transpose(1, 2).flatten(2)), dropoutRate));
      x = x.add(dropout(block.down(block.up(block.mlpNorm(x)).gelu()), dropoutRate));
    }
    return op("linear", finalNorm(x).flatten(0, 1), tokenEmbedding);
  };
}
