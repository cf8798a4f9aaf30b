/** The reference model: the organiser's recipe on a GPU, and a small GPT-2 with the same schedule on a CPU. */
export const SETTINGS = {
  // `rows` is the batch size in sequences, and `rate` is the peak learning rate.
  cuda: {
    shape: { vocabulary: 16384, context: 512, layers: 12, heads: 12, width: 768 },
    rows: 64,
    rate: 6e-4,
    dropout: 0.1,
  },
  cpu: {
    shape: { vocabulary: 8192, context: 256, layers: 4, heads: 3, width: 192 },
    rows: 8,
    rate: 2e-3,
    dropout: 0,
  },
  seed: 1,
  /** Training ends after this many epochs or at the deadline, whichever comes first. */
  epochs: 10,
  weightDecay: 0.1,
  warmUp: 0.02,
  finalRateShare: 0.1,
};
