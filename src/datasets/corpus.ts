import { chmod, constants, copyFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { hasErrorCode, InputError } from "../base/faults.ts";
import {
  findEncodingProblem,
  findInvalidUtf8LineInFile,
  readBytes,
  statFollowingLinks,
} from "../base/files/encoding.ts";
import { computeFileSha256 } from "../base/hash.ts";
import { sumBy } from "../base/sum.ts";
import { formatBytes } from "../base/text.ts";
import { createWorldReadableDirectory } from "../sandbox/index.ts";

export interface CorpusFile {
  name: string;
  path: string;
  bytes: number;
}

const MAX_CORPUS_BYTES = 8 * 2 ** 30;
/** Low enough that `corpus_sha256` can list every file within the 1 MiB config limit. */
const MAX_CORPUS_FILE_COUNT = 5000;
const ENCODING_PROBE_BYTES = 1 << 17;

/** Lists the non-hidden files in `directory`, sorted by name. Follows symlinks, which Hub caches use. */
export async function readCorpus(directory: string): Promise<CorpusFile[]> {
  const names = await readdir(directory).catch((error) => {
    if (hasErrorCode(error, "ENOENT")) throw new InputError(`the corpus ${directory} does not exist`);
    throw hasErrorCode(error, "ENOTDIR")
      ? new InputError(`the corpus ${directory} must be a directory of text files`)
      : error;
  });
  const visibleNames = names.filter((name) => !name.startsWith(".")).sort();
  if (visibleNames.length > MAX_CORPUS_FILE_COUNT)
    throw new InputError(
      `the corpus ${directory} has ${visibleNames.length} files, exceeding the limit of ${MAX_CORPUS_FILE_COUNT}; concatenate some of them`,
    );
  const files: CorpusFile[] = [];
  for (const name of visibleNames) {
    const path = join(directory, name);
    const stats = await statFollowingLinks(path);
    if (!stats.isFile()) throw new InputError(`${path} is not a file; a corpus directory must contain only text files`);
    files.push({ name, path, bytes: stats.size });
  }
  const bytes = countCorpusBytes(files);
  if (bytes === 0) throw new InputError(`the corpus ${directory} contains no text`);
  if (bytes > MAX_CORPUS_BYTES)
    throw new InputError(
      `the corpus ${directory} is ${formatBytes(bytes)}, exceeding the limit of ${formatBytes(MAX_CORPUS_BYTES)}`,
    );
  return files;
}

/**
 * Requires plain UTF-8 with LF. An entry receives the corpus byte for byte, so another encoding would silently degrade
 * its model or crash it. Skipped if `pinnedDigests` is defined, since the operator then chose those exact bytes.
 */
export async function checkCorpusText(files: CorpusFile[], pinnedDigests?: Record<string, string>): Promise<void> {
  if (pinnedDigests) return;
  for (const { path } of files) {
    const createEncodingError = (lineNumber: number, cause: string) => {
      const remedy = "save it as plain UTF-8 with LF, or list the files in corpus_sha256 to use them unchanged";
      return new InputError(`${path}, line ${lineNumber}: ${cause}; ${remedy}`);
    };
    const problem = findEncodingProblem(await readBytes(path, 0, ENCODING_PROBE_BYTES));
    if (problem) throw createEncodingError(1, problem);
    const invalidLineNumber = await findInvalidUtf8LineInFile(path);
    if (invalidLineNumber) throw createEncodingError(invalidLineNumber, "it is not UTF-8");
  }
}

export function countCorpusBytes(files: CorpusFile[]): number {
  return sumBy(files, ({ bytes }) => bytes);
}

/** Copies a corpus for the sandbox and hashes the copy, so that the entry reads exactly the verified bytes. */
export async function stageCorpus(
  files: CorpusFile[],
  destination: string,
  expected?: Record<string, string>,
): Promise<Record<string, string>> {
  await createWorldReadableDirectory(destination);
  const digests = new Map<string, string>();
  for (const { name, path } of files) {
    await copyFile(path, join(destination, name), constants.COPYFILE_FICLONE);
    await chmod(join(destination, name), 0o644);
    digests.set(name, await computeFileSha256(join(destination, name)));
  }
  checkCorpusHashes(digests, expected);
  return Object.fromEntries(digests);
}

export function checkCorpusHashes(digests: Map<string, string>, expected?: Record<string, string>): void {
  if (!expected) return;
  const expectedDigests = new Map(Object.entries(expected));
  for (const name of new Set([...expectedDigests.keys(), ...digests.keys()])) {
    if (!digests.has(name)) throw new InputError(`the corpus lacks ${name}, which corpus_sha256 lists`);
    if (!expectedDigests.has(name))
      throw new InputError(`the corpus contains ${name}, which corpus_sha256 does not list`);
    if (digests.get(name) !== expectedDigests.get(name))
      throw new InputError(
        `the corpus file ${name} has SHA-256 ${digests.get(name)}, not ${expectedDigests.get(name)}`,
      );
  }
}

/** Reads up to `maxBytes` from `offset` as NFC text, trimmed to whole lines unless that would drop half of it. */
export async function readExcerpt(file: CorpusFile, offset: number, maxBytes: number): Promise<string> {
  const text = (await readBytes(file.path, offset, maxBytes)).toString();
  const lines = text.slice(offset ? text.indexOf("\n") + 1 : 0, text.lastIndexOf("\n") + 1);
  return (lines.length * 2 > text.length ? lines : text).replaceAll("\uFFFD", "").normalize("NFC");
}

/** Reads `count` excerpts of up to `maxBytes` each, evenly spaced over the corpus. */
export async function readExcerpts(files: CorpusFile[], count: number, maxBytes: number): Promise<string[]> {
  const texts: string[] = [];
  const strideBytes = countCorpusBytes(files) / count;
  let offset = strideBytes / 2;
  for (const file of files) {
    for (; offset < file.bytes; offset += strideBytes)
      texts.push(await readExcerpt(file, Math.max(0, Math.min(Math.floor(offset), file.bytes - maxBytes)), maxBytes));
    offset -= file.bytes;
  }
  return texts.filter(Boolean);
}
