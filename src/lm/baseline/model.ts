import { bestDevice, noGrad, Parameters, restoreTensors, scope, type Tensor, tensor } from "../../tensor/index.ts";
import type { LanguageModel } from "../server.ts";
import { createByteTokenStrings } from "../transformer/bpe.ts";
import { generateSlidingWindows, type Window } from "../transformer/windows.ts";
import { loadBaselineCheckpoint } from "./checkpoint.ts";
import { createGpt2 } from "./gpt2.ts";
import { createEncoder } from "./tokenizer.ts";

/** Loads the checkpoint for float32 inference with sliding windows, at a stride of half the context length. */
export function loadBaseline(directory: string): LanguageModel {
  const { shape, merges, tensors } = loadBaselineCheckpoint(directory);
  const device = bestDevice();
  const parameters = new Parameters({ device });
  const network = createGpt2(parameters, shape);
  restoreTensors(parameters.named, tensors);
  const encode = createEncoder(merges);
  const windowing = { context: shape.context, stride: shape.context / 2 };
  const predictLogprobs = ({ inputs, start, from, to }: Window): Tensor =>
    noGrad(() => network(tensor(inputs, [1, inputs.length], { device })))
      .slice(0, from - start, to - start)
      .logSoftmax();

  return {
    vocabulary: [...createByteTokenStrings(), ...merges.map(({ tokenString }) => tokenString)].map((tokenString) =>
      Buffer.from(tokenString, "latin1"),
    ),
    score(text) {
      const tokens = encode(text);
      const logprobs = [...generateSlidingWindows(tokens, tokens.length, windowing)].flatMap((window) =>
        scope(() => {
          const targets = tensor(tokens.slice(window.from, window.to), undefined, { dtype: "int64", device });
          return predictLogprobs(window).gather(1, targets.unsqueeze(1)).toArray();
        }),
      );
      return { tokens, logprobs };
    },
    dist(prefix) {
      const lastWindow = [...generateSlidingWindows(prefix, prefix.length + 1, windowing)].at(-1)!;
      return scope(() => predictLogprobs(lastWindow).select(0, -1).toFloat32Array());
    },
  };
}
