import { createZipArchiveSync, ZipEntry } from "node:zlib";
import { onTestFinished } from "vitest";
import { importLmsExport } from "../../src/classroom/import.ts";
import { playStandings } from "../../src/classroom/standings.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory } from "../support/index.ts";
import { createToyArena } from "../support/toy-arena.ts";

/** `files` maps each path to its content, or to `{ symlinkTarget }`. */
export function createZip(files: Record<string, string | Buffer | { symlinkTarget: string }>) {
  const entries = Object.entries(files).map(([path, content]) =>
    typeof content === "object" && "symlinkTarget" in content
      ? ZipEntry.createSymlink(path, content.symlinkTarget)
      : ZipEntry.createSync(path, Buffer.from(content)),
  );
  return Buffer.concat([...createZipArchiveSync(entries)]);
}

/** Returns a copy of `archive` with `mutate` applied to its first central directory record. */
export function mutateIndexRecord(archive, mutate) {
  const copy = Buffer.from(archive);
  mutate(copy.subarray(copy.readUInt32LE(copy.length - 6)));
  return copy;
}

/** `node:zlib` stores small files uncompressed, and yauzl rejects a stored file whose sizes disagree with its flags. */
function mutateDeflatedRecord(archive, mutate) {
  return mutateIndexRecord(archive, (record) => {
    record.writeUInt16LE(8, 10);
    mutate(record);
  });
}

export const withDeclaredSize = (archive, bytes) =>
  mutateDeflatedRecord(archive, (record) => record.writeUInt32LE(bytes, 24));
export const withEncryptionFlag = (archive) => mutateDeflatedRecord(archive, (record) => record.writeUInt16LE(1, 8));

export const formatSkillFile = (value, extraFields = {}) => JSON.stringify({ skill: value, ...extraFields });
export const createEntryZip = (value, extraFields) => createZip({ "skill.json": formatSkillFile(value, extraFields) });

/** A toy arena with import and standings methods. `importUploads` takes an export's path, or a map of its files. */
export function createToyClassroom(toy = {}, document = {}) {
  const arena = createToyArena(createFastTestDirectory(), { toy, ...document });
  onTestFinished(() => arena[Symbol.asyncDispose]());
  return Object.assign(arena, {
    importUploads: async (files, options) =>
      importLmsExport(await arena.open(), {
        path: typeof files === "string" ? files : createTestDirectory(files),
        ...options,
      }),
    importAndListOutcomes: async (files, options) =>
      (await arena.importUploads(files, options)).hand_ins.map(({ outcome }) => outcome),
    playStandings: async (options) => playStandings((await arena.open()).contexts[0], options),
    /** Returns `[name, rounded points]` for each entrant, or `[name, status]` if unranked. */
    computeScores: async () =>
      (await arena.playStandings()).standings.map(({ name, points, status }) => [
        name,
        points === null ? status : Math.round(points),
      ]),
  });
}
