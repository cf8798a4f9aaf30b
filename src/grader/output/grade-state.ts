import type { Stage } from "../faults.ts";
import { ReceiptStore } from "../review/index.ts";
import type { StageTracker } from "../stages.ts";
import type { OutputDirectory } from "./output-directory.ts";

/** The mutable state of one `grade` run. Changes of stage and receipt are written to the output directory. */
export class GradeState implements StageTracker {
  stage: Stage = "preflight";
  /** The submission digest; undefined until the snapshot stage completes. */
  digest?: string;
  readonly receiptStore: ReceiptStore;
  readonly #outputDirectory: OutputDirectory;

  constructor(outputDirectory: OutputDirectory) {
    this.#outputDirectory = outputDirectory;
    this.receiptStore = new ReceiptStore((receipt) => outputDirectory.writeFile("architecture-review.json", receipt));
    outputDirectory.recordStage(this.stage);
  }

  enterStage(stage: Stage): void {
    if (stage === this.stage) return;
    this.stage = stage;
    this.#outputDirectory.recordStage(stage);
  }
}
