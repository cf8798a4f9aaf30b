import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { requireEmptyDirectory } from "../../base/files/directories.ts";
import { packageRoot } from "../../base/paths.ts";
import { ARCHITECTURE, WEIGHTS_FILE } from "../../policy/architecture.ts";

export type Checkpoint = "early" | "best";

/** Writes a `vector` entry from one of the checkpoints that Tiltyard ships. */
export async function writeVectorEntry(options: {
  dir: string;
  checkpoint?: Checkpoint;
}): Promise<{ dir: string; checkpoint: Checkpoint; files: string[] }> {
  const { checkpoint = "best" } = options;
  const directory = resolve(options.dir);
  const files = {
    "README.md": formatReadme(checkpoint),
    [WEIGHTS_FILE]: await readFile(join(packageRoot, "assets/checkpoints", checkpoint, WEIGHTS_FILE)),
  };
  await requireEmptyDirectory(directory);
  await mkdir(directory, { recursive: true });
  for (const [name, content] of Object.entries(files)) await writeFile(join(directory, name), content, { flag: "wx" });
  return { dir: directory, checkpoint, files: Object.keys(files) };
}

function formatReadme(checkpoint: Checkpoint): string {
  return `# A vector entry

Weights for \`${ARCHITECTURE}\`, from Tiltyard's \`${checkpoint}\` checkpoint.

\`\`\`sh
tiltyard policy eval .
tiltyard policy train --from . --out ../improved
\`\`\`

These weights are public, and an arena refuses duplicates, so train them further before you submit.
`;
}
