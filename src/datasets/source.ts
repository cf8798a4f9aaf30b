import { readdir, realpath, stat } from "node:fs/promises";
import { extname, join } from "node:path";
import { InputError } from "../base/faults.ts";
import { statFollowingLinks } from "../base/files/encoding.ts";
import { computeSha256 } from "../base/hash.ts";
import { sumBy } from "../base/sum.ts";
import { formatBytes, readUserText } from "../base/text.ts";
import { CORPUS_SUFFIX } from "./layout.ts";

export interface Source {
  /** One text per file: NFC, with LF line endings and exactly one trailing newline. */
  texts: { genre: string; text: string }[];
  skipped: { path: string; reason: "not text" | "empty" | "duplicate" }[];
}

const MAX_SOURCE_BYTES = 500 << 20;
const MAX_SOURCE_FILE_COUNT = 100_000;

const TEXT_SUFFIXES = [".txt", ".text", ".md"];

/** Up to this many top-level files are one genre each; above it, they all get the genre "text". */
const MAX_TOP_LEVEL_GENRE_COUNT = 12;

/** Reads the text files under `directory`. Each immediate subdirectory is a genre. */
export async function readSource(directory: string): Promise<Source> {
  if (!(await stat(directory).catch(() => undefined))?.isDirectory())
    throw new InputError(`${directory} is not a directory`);
  const files = await listFiles(directory);
  const isText = ({ path }: { path: string }) => TEXT_SUFFIXES.includes(extname(path).toLowerCase());
  const textFiles = files.filter(isText);
  const bytes = sumBy(textFiles, ({ size }) => size);
  if (bytes > MAX_SOURCE_BYTES)
    throw new InputError(
      `${directory} contains ${formatBytes(bytes)} of text, exceeding the limit of ${formatBytes(MAX_SOURCE_BYTES)}`,
    );

  const skipped: Source["skipped"] = files
    .filter((file) => !isText(file))
    .map(({ path }) => ({ path, reason: "not text" }));
  const fileByDigest = new Map<string, { path: string; text: string }>();
  for (const { path } of textFiles) {
    const text = normalizeText(await readUserText(join(directory, path), MAX_SOURCE_BYTES));
    if (text.includes("\0")) throw new InputError(`${join(directory, path)} is not UTF-8 text; save it as UTF-8`);
    const digest = computeSha256(text);
    if (!/\S/.test(text)) skipped.push({ path, reason: "empty" });
    else if (fileByDigest.has(digest)) skipped.push({ path, reason: "duplicate" });
    else fileByDigest.set(digest, { path, text });
  }
  if (!fileByDigest.size)
    throw new InputError(`${directory} contains no text: only ${TEXT_SUFFIXES.join(", ")} files are read`);

  const topLevelFileCount = [...fileByDigest.values()].filter(({ path }) => !path.includes("/")).length;
  const texts = [...fileByDigest.values()].map(({ path, text }) => {
    if (path.includes("/")) return { genre: toSlug(path.split("/")[0]!), text };
    const suffix = path.endsWith(CORPUS_SUFFIX) ? CORPUS_SUFFIX : extname(path);
    return {
      genre: topLevelFileCount > MAX_TOP_LEVEL_GENRE_COUNT ? "text" : toSlug(path.slice(0, -suffix.length)),
      text,
    };
  });
  return { texts, skipped };
}

/** Lists files recursively, sorted by name and following symlinks. Skips hidden files and `__MACOSX`. */
async function listFiles(root: string): Promise<{ path: string; size: number }[]> {
  const files: { path: string; size: number }[] = [];
  const visitedDirectories = new Set<string>();
  let entryCount = 0;
  async function walkDirectory(prefix: string): Promise<void> {
    const directory = await realpath(join(root, prefix));
    // A symlink may point to an ancestor directory.
    if (visitedDirectories.has(directory)) return;
    visitedDirectories.add(directory);
    const visibleNames = (await readdir(directory)).filter((name) => !name.startsWith(".") && name !== "__MACOSX");
    entryCount += visibleNames.length;
    if (entryCount > MAX_SOURCE_FILE_COUNT)
      throw new InputError(`${root} exceeds the limit of ${MAX_SOURCE_FILE_COUNT} files and directories`);
    for (const name of visibleNames.sort()) {
      const stats = await statFollowingLinks(join(root, prefix, name));
      if (stats.isDirectory()) await walkDirectory(`${prefix}${name}/`);
      else if (stats.isFile()) files.push({ path: prefix + name, size: stats.size });
    }
  }
  await walkDirectory("");
  return files;
}

function normalizeText(text: string): string {
  const lines = text.replace(/\r\n?/g, "\n").normalize();
  return `${lines.trimEnd()}\n`;
}

function toSlug(name: string): string {
  return (
    name
      .normalize()
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu)
      ?.join("_")
      .slice(0, 60) ?? "text"
  );
}
