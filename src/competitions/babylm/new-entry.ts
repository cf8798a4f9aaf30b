import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";
import { requireEmptyDirectory } from "../../base/files/directories.ts";
import { packageRoot } from "../../base/paths.ts";
import type { OnProgress } from "../../base/progress.ts";
import { createPortableBundle } from "../../toolchain/portable.ts";
import { DEFAULT_RECIPE, RECIPES, type Recipe, type RecipeName } from "./recipes.ts";

/** A relative path in `from "…"`, `import "…"`, `import("…")` or `new URL("…", import.meta.url)`. */
const RELATIVE_IMPORT_PATTERN = /\b(?:from |import\s*\(?\s*|new URL\(\s*)"(\.\.?\/[^"]+\.\w+)"/g;

/** Writes a self-contained `babylm` entry. `dir` must be nonexistent or contain only hidden files. */
export async function writeBabylmEntry(options: {
  dir: string;
  recipe?: RecipeName;
  /** Adds Node and the tensor binding, which the official grading image lacks. */
  portable?: boolean;
  onProgress?: OnProgress;
}): Promise<{ dir: string; recipe: RecipeName; files: string[]; warnings: string[] }> {
  const { recipe = DEFAULT_RECIPE, onProgress } = options;
  const portable = Boolean(options.portable) && !("interpreter" in RECIPES[recipe]);
  const directory = resolve(options.dir);
  const files = new Map<string, string | Buffer>(await createEntryFiles(recipe, portable));
  await requireEmptyDirectory(directory);
  const portableBundle = portable
    ? await createPortableBundle({ withBinding: files.has("src/tensor/binding.ts"), onProgress })
    : undefined;
  for (const [name, content] of portableBundle?.files ?? []) files.set(`portable/${name}`, content);
  for (const [path, content] of files) {
    await mkdir(dirname(join(directory, path)), { recursive: true });
    await writeFile(join(directory, path), content, { flag: "wx", mode: path.endsWith(".sh") ? 0o755 : 0o644 });
  }
  return { dir: directory, recipe, files: [...files.keys()].sort(), warnings: portableBundle?.warnings ?? [] };
}

async function createEntryFiles(name: RecipeName, portable: boolean): Promise<Map<string, string>> {
  const recipe: Recipe = RECIPES[name];
  const { interpreter = "node", extraFiles = [] } = recipe;
  const trainingSources = await readImportClosure([recipe.train, ...extraFiles]);
  const servingSources = await readImportClosure([recipe.serve, ...extraFiles]);
  const activationPaths = portable ? ["portable/activate.sh"] : [];
  const sourceCommands = activationPaths.map((path) => `source "$(dirname "$0")/${path}"\n`).join("");
  const formatScript = (program: string) =>
    `#!/bin/bash\nset -euo pipefail\n${sourceCommands}exec ${interpreter} "$(dirname "$0")/${program}"\n`;
  const formatJson = (value: unknown) => `${JSON.stringify(value, null, 2)}\n`;
  const files = new Map([...trainingSources, ...servingSources]);
  if (interpreter === "node") files.set("package.json", formatJson({ private: true, type: "module" }));
  const architecture = {
    base_model: "none",
    base_revision: "from-scratch",
    description: recipe.summary,
    training_data: "The files in CORPUS_DIR (for the official task, BabyLM-community/BabyLM-2026-Strict-Small)",
    training_evidence_files: ["train.sh", ...activationPaths, ...trainingSources.keys()],
    inference_evidence_files: ["serve.sh", ...activationPaths, ...servingSources.keys()],
  };
  return files
    .set("train.sh", formatScript(recipe.train))
    .set("serve.sh", formatScript(recipe.serve))
    .set("architecture.json", formatJson(architecture))
    .set("README.md", formatReadme(name, recipe));
}

/** Returns the source of `paths` and of their transitive relative imports, keyed by path. */
async function readImportClosure(paths: string[]): Promise<Map<string, string>> {
  const sources = new Map<string, string>();
  const pendingPaths = new Set(paths);
  for (const path of pendingPaths) {
    const text = await readFile(join(packageRoot, path), "utf8");
    sources.set(path, text);
    for (const [, specifier] of text.matchAll(RELATIVE_IMPORT_PATTERN))
      pendingPaths.add(posix.join(posix.dirname(path), specifier!));
  }
  return sources;
}

function formatReadme(name: string, recipe: Recipe): string {
  return `# A babylm entry: ${name}

${recipe.summary}

\`\`\`sh
tiltyard grade . --corpus CORPUS_DIR --documents DOCUMENTS.jsonl --out ../result --train-seconds 60
\`\`\`

- \`train.sh\` trains on \`$CORPUS_DIR\` and writes to \`$OUTPUT_DIR\`, within \`$TRAIN_BUDGET_SECONDS\`.
- \`serve.sh\` loads \`$WEIGHTS_DIR\` and serves \`/health\`, \`/vocab\`, \`/score\` and \`/dist\` on \`$HOST:$PORT\`.
- \`architecture.json\` lists the files that the reviewer reads. Add each new source file to it.

You can edit any file. Start with \`${recipe.mainFile}\`.
Tune hyperparameters on a validation split of the corpus. Do not store weights or corpus statistics in this directory.
`;
}
