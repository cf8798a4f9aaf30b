import type { Scaffold } from "../../ladder/plugin.ts";
import type { Checkpoint } from "./new-entry.ts";

export const scaffold: Scaffold<{ checkpoint?: Checkpoint }> = {
  summary: "Write a robot-policy entry: trained weights for tabletop_v1",
  example: "tiltyard miner new vector my-policy --checkpoint early",
  options: [
    {
      flags: "--checkpoint <name>",
      description: "the initial weights",
      choices: ["early", "best"],
      defaultValue: "best",
    },
  ],
  async writeEntry(directory, options) {
    const { writeVectorEntry } = await import("./new-entry.ts");
    const {
      dir: entryDirectory,
      checkpoint,
      files,
    } = await writeVectorEntry({ dir: directory, checkpoint: options.checkpoint });
    const text = `Wrote the ${checkpoint} checkpoint to ${entryDirectory}. Its README.md says how to score it and train it further.`;
    return { json: { dir: entryDirectory, checkpoint, files }, text };
  },
};
