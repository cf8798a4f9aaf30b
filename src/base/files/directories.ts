import { readdir } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { hasErrorCode, InputError } from "../faults.ts";

/** Throws if `directory` contains anything but hidden files, so that no user file is overwritten. */
export async function requireEmptyDirectory(directory: string): Promise<void> {
  const names = await readdir(directory).catch((error) => {
    if (hasErrorCode(error, "ENOENT")) return [];
    throw hasErrorCode(error, "ENOTDIR")
      ? new InputError(
          `output directory ${directory} is a file, or is under one; pass an empty or nonexistent directory`,
        )
      : error;
  });
  const existingName = names.find((name) => !name.startsWith("."));
  if (existingName)
    throw new InputError(
      `output directory ${directory} is not empty (contains ${existingName}); pass an empty or nonexistent directory`,
    );
}

/** The `/`-separated paths of the regular files under `directory`, sorted. Symbolic links are not followed. */
export async function listFilesRecursively(directory: string): Promise<string[]> {
  const entries = await readdir(directory, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile())
    .map((entry) => relative(directory, join(entry.parentPath, entry.name)).replaceAll(sep, "/"))
    .sort();
}
