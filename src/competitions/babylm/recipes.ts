/** A template for a `babylm` entry. Paths are relative to the package root and are preserved in the entry. */
export interface Recipe {
  /** One sentence for the entry's README. */
  summary: string;
  /** The executable that runs `train` and `serve`. Defaults to `node`. */
  interpreter?: string;
  /** The entry points of `train.sh` and `serve.sh`, copied with their transitive imports. */
  train: string;
  serve: string;
  /** Files that the programs need but do not import. */
  extraFiles?: string[];
  /** The file to open first when changing the model. */
  mainFile: string;
}

export const RECIPES = {
  ngram: {
    summary: "A byte n-gram model with Witten-Bell smoothing, as a minimal example.",
    train: "src/lm/ngram/train.ts",
    serve: "src/lm/ngram/serve.ts",
    mainFile: "src/lm/ngram/model.ts",
  },
  mixer: {
    summary:
      "A context mixer: a small network combines next-byte counts for many contexts, from the corpus and the document prefix.",
    train: "src/lm/mixer/train.ts",
    serve: "src/lm/mixer/serve.ts",
    mainFile: "src/lm/mixer/contexts.ts",
  },
  baseline: {
    summary: "The baseline: a standard GPT-2, which on a GPU follows the organiser's recipe.",
    train: "src/lm/baseline/train.ts",
    serve: "src/lm/baseline/serve.ts",
    mainFile: "src/lm/baseline/settings.ts",
  },
  neural: {
    summary:
      "Transformers trained with Muon that adapt within a document, and the context mixer, combined by a learned gate.",
    train: "src/lm/neural/train.ts",
    serve: "src/lm/neural/serve.ts",
    mainFile: "src/lm/neural/settings.ts",
  },
  python: {
    summary:
      "A byte n-gram model in Python's standard library. Pass a Python environment to `tiltyard grade` with `--runtime DIR`.",
    interpreter: "python3",
    train: "assets/recipes/python/train.py",
    serve: "assets/recipes/python/serve.py",
    extraFiles: ["assets/recipes/python/model.py"],
    mainFile: "assets/recipes/python/model.py",
  },
} satisfies Record<string, Recipe>;

export type RecipeName = keyof typeof RECIPES;

export const DEFAULT_RECIPE: RecipeName = "neural";
