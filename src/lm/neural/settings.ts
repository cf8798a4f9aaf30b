/** The main hyperparameters. training/plan.ts derives those that depend on the device and the budget. */
export const SETTINGS = {
  seed: 1,

  // Training settings.

  /** Train the context mixer and combine it with the transformers. */
  mixer: true,
  /** Train transformers, if the budget allows. */
  transformer: true,
  /** Optimise the matrices with Muon; if false, with AdamW. */
  muon: true,
  /** Add a hashed embedding of each token bigram. */
  pairEmbedding: true,
  /** Add the previous position's activations to the input of each attention and MLP layer. */
  tokenShift: true,
  /** Add the first layer's attention values to every later layer's. It gave no gain at the measured model size. */
  valueResidual: false,
  /** Soft-cap logits to ±`logitCap`; 0 disables it. At the measured model size, it cost more than it gained. */
  logitCap: 0,
  /** When the budget allows many epochs, enable dropout, increase weight decay and disable `pairEmbedding`. */
  regularise: true,
  /** The maximum number of transformers. Budget beyond what one can use trains additional ones. */
  maxEnsembleSize: 8,
  /** Overrides the planned model size, such as `{ layers: 6, width: 384 }`. `width` must be a multiple of 64. */
  size: undefined as { layers: number; width: number } | undefined,

  // Inference settings, which `tiltyard grade --trained` evaluates without retraining.

  /** Overlap the windows, so that every token has a long context. */
  slidingWindow: true,
  /** Dynamic evaluation: take a gradient step on each window after scoring it. */
  adaptation: true,
  /** Combine the ensemble and the mixer with the learned gate; if false, with fixed weights. */
  gate: true,
};

export type Settings = typeof SETTINGS;
