import { mkdir, readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse, TomlError } from "smol-toml";
import { findArenaRelativePath } from "../../arena/relative-path.ts";
import { InputError } from "../../base/faults.ts";
import { flushToDisk, writeFileAtomic } from "../../base/files/atomic.ts";
import { computeSha256 } from "../../base/hash.ts";
import { readUserText } from "../../base/text.ts";

const DOCUMENTS_VALUE_PATTERN = /(\bdocuments["']?\s*=\s*)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')/g;
const MAX_CONFIG_BYTES = 1 << 20;

export interface PoolInstallation {
  /** The new value of `documents`, relative to the arena. */
  path: string;
  /** Copies the file into the arena if it is outside, and then atomically replaces the config file. */
  installPool(): Promise<void>;
}

/** Writes nothing. Throws if the config file cannot be edited. */
export async function prepareInstallation(
  paths: { arena: string; config: string; documents: string },
  competition: string,
): Promise<PoolInstallation> {
  const content = await readFile(paths.documents);
  const relativePath = findArenaRelativePath(paths.arena, paths.documents);
  const path = relativePath ?? `pools/${computeSha256(content).slice(0, 12)}.jsonl`;
  const configPath = await realpath(paths.config);
  const configText = replaceDocumentsValue(await readUserText(configPath, MAX_CONFIG_BYTES), competition, path);
  if (configText === undefined)
    throw new InputError(
      `${paths.config} has no line \`documents = "PATH"\` in [${competition}]; write the key in that form`,
    );
  async function installPool(): Promise<void> {
    if (relativePath === undefined) {
      await mkdir(dirname(join(paths.arena, path)), { recursive: true, mode: 0o700 });
      await writeFileAtomic(join(paths.arena, path), content);
      await flushToDisk(paths.arena);
    }
    // Preserves the mode, since the file may contain a database password.
    await writeFile(`${configPath}.tmp`, configText!, { mode: (await stat(configPath)).mode, flush: true });
    await rename(`${configPath}.tmp`, configPath);
    await flushToDisk(dirname(configPath));
  }
  return { path, installPool };
}

/** Edits the text, which preserves comments, and parses the result to confirm that only the intended key changed. */
function replaceDocumentsValue(text: string, competition: string, path: string): string | undefined {
  const expected = parse(text);
  Object.assign(expected[competition]!, { documents: path });
  for (const { 0: match, 1: prefix, index } of text.matchAll(DOCUMENTS_VALUE_PATTERN)) {
    const candidate = text.slice(0, index) + prefix + JSON.stringify(path) + text.slice(index + match.length);
    try {
      if (isDeepStrictEqual(parse(candidate), expected)) return candidate;
    } catch (error) {
      if (!(error instanceof TomlError)) throw error;
    }
  }
  return undefined;
}
