import { EntrantFault, InputError } from "../base/faults.ts";
import type { HubFile, Revision } from "./hub.ts";

/** The Hub writes this file into every repository. */
export const ATTRIBUTES_FILE = ".gitattributes";

/** Tool metadata and files that contain secrets. Every uploaded file becomes public. */
const IGNORED_NAME_PATTERNS = [
  /^(\.git|\.gitignore|\.cache|\.env(\..*)?|__pycache__|\.ipynb_checkpoints)$/,
  /^(\.DS_Store|\._.*|__MACOSX|Icon\r)$/,
  /^(Thumbs\.db|desktop\.ini|.*:Zone\.Identifier)$/i,
];

/** Matches only the last segment of `path`. */
export function isExcludedFromUpload(path: string): boolean {
  const name = path.slice(path.lastIndexOf("/") + 1);
  return IGNORED_NAME_PATTERNS.some((pattern) => pattern.test(name));
}

const MAX_FILE_COUNT = 10_000;

const REPO_PATTERN = /^[A-Za-z0-9][A-Za-z0-9._-]{0,95}\/[A-Za-z0-9][A-Za-z0-9._-]{0,95}$/;

/** The Hub also forbids `--` and `..` in a name, and a trailing `-`, `.` or `.git`. */
export function isRepo(repo: string): boolean {
  return REPO_PATTERN.test(repo) && !/--|\.\.|[-.](\/|$)|\.git$/.test(repo);
}

/** Whether `repo` and `revision` are well-formed. Check this before using them in a path or URL. */
export function isRevision({ repo, revision }: Revision): boolean {
  return isRepo(repo) && /^[0-9a-f]{40}$/.test(revision);
}

export function checkRepo(repo: string): void {
  if (isRepo(repo)) return;
  throw new InputError(
    `${JSON.stringify(repo)} is not a repository name; write OWNER/NAME in letters and digits, joined by single ".", "-" or "_"`,
  );
}

export function checkFileCount(fileCount: number): void {
  if (fileCount > MAX_FILE_COUNT)
    throw new EntrantFault(`the file count exceeds the limit of ${MAX_FILE_COUNT} per repository`);
}

export function compareByPath(a: HubFile, b: HubFile): number {
  return a.path < b.path ? -1 : 1;
}

/** Bounds the requests per probe, so that an entry with thousands of LFS files cannot exhaust the rate limit. */
const MAX_PROBED_OBJECT_COUNT = 32;

/** The largest non-empty LFS files. The selection is deterministic, so that repeated probes agree. */
export function selectProbedFiles(files: readonly HubFile[]): HubFile[] {
  return files
    .filter(({ sha256, size }) => sha256 && size > 0)
    .sort((a, b) => b.size - a.size || compareByPath(a, b))
    .slice(0, MAX_PROBED_OBJECT_COUNT);
}

/**
 * Throws `EntrantFault` for a path that escapes the directory or that a filesystem cannot store, which would otherwise
 * surface as a harness fault.
 */
export function checkPaths(paths: string[]): void {
  // The count includes `ATTRIBUTES_FILE`, which the Hub adds.
  checkFileCount(new Set([ATTRIBUTES_FILE, ...paths]).size);
  const uniquePaths = new Set(paths);
  if (uniquePaths.size < paths.length) throw new EntrantFault("the file list contains a duplicate path");
  for (const path of paths) {
    const parts = path.split("/");
    const isUnsafe =
      Buffer.byteLength(path) > 1024 ||
      /[\\\p{Cc}\p{Cs}]/u.test(path) ||
      parts.some((part) => ["", ".", ".."].includes(part) || Buffer.byteLength(part) > 255) ||
      parts.some((_, depth) => uniquePaths.has(parts.slice(0, depth).join("/")));
    if (isUnsafe) throw new EntrantFault(`a file's path is unsafe to write: ${JSON.stringify(path.slice(0, 200))}`);
  }
}
