import { join, resolve } from "node:path";
import { readDocuments } from "../../datasets/documents.ts";
import { MIN_CONFIRM_UNIT_COUNT } from "../../ladder/decision/crown-rule.ts";
import type { DataOptions } from "../../ladder/plugin.ts";

/** Audit sizes for the demo's 40 short documents. */
const DEMO_GRADER_CONFIG = {
  control_seconds: 0,
  audit_positions: 50,
  audit_total_positions: 100,
  causal_documents: 4,
  swapped_documents: 2,
  rescored_documents: 2,
};

/** Returns the demo's `[babylm]` table. Without `corpus` and `documents`, writes the bundled data to the arena. */
export async function createDemoTable(arenaDirectory: string, { corpus, documents, trainSeconds }: DataOptions) {
  // The demo's entries are trusted, and a review would spend the user's API credit.
  const review = false;
  if (corpus && documents) {
    const table = {
      corpus: resolve(corpus),
      documents: resolve(documents),
      train_seconds: trainSeconds ?? 120,
      review,
    };
    const canConfirm = (await readDocuments(documents)).length >= MIN_CONFIRM_UNIT_COUNT;
    return canConfirm ? table : { ...table, rule: "margin" };
  }
  await (await import("../../datasets/demo.ts")).writeDemoData(join(arenaDirectory, "data"));
  return {
    corpus: "data/corpus",
    documents: "data/private/heldout.jsonl",
    public_documents: "data/validation.jsonl",
    train_seconds: trainSeconds ?? 120,
    review,
    grader: DEMO_GRADER_CONFIG,
  };
}
