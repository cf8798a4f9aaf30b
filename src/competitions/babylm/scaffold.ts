import type { Scaffold } from "../../ladder/plugin.ts";
import { DEFAULT_RECIPE, RECIPES, type RecipeName } from "./recipes.ts";

export const scaffold: Scaffold<{ recipe?: RecipeName; portable?: boolean }> = {
  summary: "Write a language-model entry: readable source, train.sh and serve.sh",
  example: "tiltyard miner new babylm my-entry --recipe ngram",
  options: [
    {
      flags: "--recipe <name>",
      description: "the model template",
      choices: Object.keys(RECIPES),
      defaultValue: DEFAULT_RECIPE,
    },
    { flags: "--portable", description: "add Node and the tensor binding, which the official grading image lacks" },
  ],
  async writeEntry(directory, options, onProgress) {
    const { writeBabylmEntry } = await import("./new-entry.ts");
    const {
      dir: entryDirectory,
      recipe,
      files,
      warnings,
    } = await writeBabylmEntry({
      dir: directory,
      recipe: options.recipe,
      portable: options.portable,
      onProgress,
    });
    const summary = `Wrote the ${recipe} entry to ${entryDirectory} (${files.length} files). Its README.md says how to grade and change it.`;
    return { json: { dir: entryDirectory, recipe, files, warnings }, text: [summary, ...warnings].join("\n") };
  },
};
