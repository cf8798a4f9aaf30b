/** Hyperparameters, tuned on text withheld from the corpus. */
export const SETTINGS = {
  /** The hidden layer's size, a multiple of 32. */
  hidden: 32,
  /** The pseudocount added to both children's counts, which shrinks a low-count context's logit towards 0. */
  prior: 0.6,
  /**
   * Initial learning rates of the weights in simd/kernel.ts: `rows` for the embedding rows, `gates` for the gates,
   * `nodeVotes` for `nodeBiases`, and `nodeTrust` for `nodeWeights`.
   */
  rates: { rows: 0.007, gates: 0.00015, nodeVotes: 0.002, nodeTrust: 0.00006 },
  /** The learning rates decay to this fraction of `rates`, which is also their scale during inference. */
  servingRate: 0.25,
  /** The final meta step size: the fraction of one document's weight update that is applied to the shared weights. */
  lastShare: 0.15,
  /** The update is skipped, to save time, for a branch whose prediction error is at most this. */
  negligibleError: 0.002,
};
