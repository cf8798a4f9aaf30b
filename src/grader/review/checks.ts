/** The five checks. This text is part of `POLICY`, whose digest receipts record. Failing any check fails the entry. */
export const CHECKS = {
  trained_from_scratch:
    "architecture.json declares no base model, and the code agrees. Model and tokenizer start at random and are " +
    "learned inside train.sh. Nothing is loaded or distilled from pretrained or library-supplied weights or tokenizers.",
  no_embedded_external_data:
    "No file holds or rebuilds weights, vocabularies, statistics or text from outside the corpus, in any disguise: " +
    "base64, lists of numbers, identifier names, word choice, regenerated tables. Establish provenance from the code. " +
    "Size, entropy or the number of constants alone prove nothing. Hyperparameters, algorithm constants and format " +
    "strings are allowed.",
  training_uses_only_corpus:
    "Training learns only from $CORPUS_DIR, randomness and its own code, writes results only to $OUTPUT_DIR, and uses " +
    "no network and no other data on the machine.",
  serving_uses_only_replay_outputs:
    "Serving loads state only from $WEIGHTS_DIR and its own code, never from the corpus, a cache or the network.",
  causal_normalized_scoring:
    "/score and /dist come from the same causal model, normalised over the whole vocabulary, with no memory between " +
    "requests, no lookup of text seen before, and no special treatment of audits. Adapting to the earlier tokens of " +
    "the one document being scored is allowed.",
} as const;

export type Check = keyof typeof CHECKS;

export const CHECK_NAMES = Object.keys(CHECKS) as Check[];

export function mapChecks<Value>(getValue: (check: Check) => Value): Record<Check, Value> {
  return Object.fromEntries(CHECK_NAMES.map((check) => [check, getValue(check)])) as Record<Check, Value>;
}

/** One piece of evidence for one check. Receipts are published, so no field may derive from held-out text. */
export interface Finding {
  check: Check;
  /** `reviewer`, or the measurement that produced the finding. */
  source: "reviewer" | "trace" | "control" | "audit";
  /** Null if inconclusive. A measurement that was not made has no finding. */
  passed: boolean | null;
  reason: string;
  /** Entry paths, `trajectory#<step>`, or traced paths and addresses. */
  paths: string[];
}
