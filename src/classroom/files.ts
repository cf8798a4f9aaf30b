// Lists directories and zips as flat file arrays, so that paths and sizes are validated before extraction.
// The reasons and `Fault` messages here are hashed into `StoredUpload.content`, so their text is a stored format.
import { isUtf8 } from "node:buffer";
import { createReadStream, lstatSync, readdirSync } from "node:fs";
import { crc32 } from "node:zlib";
import yauzl, { type Entry, type ExtraField, type ZipFile } from "yauzl";
import { blameOf, getErrorMessage, InputError } from "../base/faults.ts";
import { isExcludedFromUpload } from "../hub/validation.ts";

export interface UploadFile {
  /** `/`-separated, with a trailing `/` for a directory. Not yet validated, so it may be unsafe to write. */
  path: string;
  size: number;
  modifiedMs: number;
  /** The file system path. Undefined for a member of a zip. */
  location?: Buffer;
  unreadableReason?: string | undefined;
  read(): AsyncIterable<Uint8Array>;
}

export interface ZipOptions {
  name: string;
  maxFileCount: number;
  /** The error class thrown if the zip is corrupt or exceeds `maxFileCount`, which determines the blame. */
  Fault: new (
    message: string,
  ) => Error;
}

const UTF8_FLAG = 0x800;
const FILE_TYPE_MASK = 0o170000;
const SYMLINK_FILE_TYPE = 0o120000;
const IRREGULAR_FILE_REASON = "is a link or special file; submit the file itself";

export const isDirectory = ({ path }: UploadFile) => path.endsWith("/");
export const isZip = ({ path }: Pick<UploadFile, "path">) => /\.zip$/i.test(path);

/** Lists `path` recursively. Symbolic links are not followed. */
export function listDirectory(path: string, maxFileCount: number): UploadFile[] {
  const files: UploadFile[] = [];
  function walkDirectory(directory: Buffer, prefix: string): void {
    for (const rawName of readdirSync(directory, "buffer")) {
      const name = decodeName(rawName);
      if (isIgnoredPath(name)) continue;
      if (files.length === maxFileCount)
        throw new InputError(`${path} exceeds the limit of ${maxFileCount} files; split the export`);
      const location = Buffer.concat([directory, Buffer.from("/"), rawName]);
      const stats = lstatSync(location);
      const file = { location, modifiedMs: stats.mtimeMs, read: () => createReadStream(location) };
      if (stats.isDirectory()) {
        files.push({ ...file, path: `${prefix}${name}/`, size: 0 });
        walkDirectory(location, `${prefix}${name}/`);
      } else {
        files.push({
          ...file,
          path: prefix + name,
          size: stats.size,
          unreadableReason: stats.isFile() ? undefined : IRREGULAR_FILE_REASON,
        });
      }
    }
  }
  walkDirectory(Buffer.from(path), "");
  return files;
}

/** Reads only the central directory. A member's `read()` throws as soon as it exceeds the declared size. */
export async function openZip(
  location: string | Buffer,
  { name, maxFileCount, Fault }: ZipOptions,
): Promise<{ files: UploadFile[] } & Disposable> {
  const toCorruptZipError = (error: unknown) =>
    blameOf(error) === "bug" ? new Fault(`${name} is damaged, or is not a zip (${getErrorMessage(error)})`) : error;

  async function* readZipEntry(zip: ZipFile, entry: Entry, path: string) {
    try {
      let checksum = 0;
      for await (const chunk of await zip.openReadStreamPromise(entry)) {
        checksum = crc32(chunk, checksum);
        yield chunk;
      }
      if (checksum !== entry.crc32) throw new Error(`${path} fails its checksum`);
    } catch (error) {
      throw toCorruptZipError(error);
    }
  }

  using disposables = new DisposableStack();
  const files: UploadFile[] = [];
  try {
    const zip = await yauzl.openPromise(location as string, { autoClose: false, decodeStrings: false });
    disposables.defer(() => zip.close());
    if (zip.entryCount > maxFileCount)
      throw new Fault(`${name} contains ${zip.entryCount} files; the limit is ${maxFileCount}`);
    for await (const entry of zip.eachEntry()) {
      const path = decodeName(entry.fileNameRaw, entry.extraFields).replace(/^(\.\/)+/, "");
      if (path === "" || isIgnoredPath(path)) continue;
      const modifiedMs = entry.getLastModDate().getTime();
      const unreadableReason = getUnreadableReason(entry);
      files.push({
        path,
        size: entry.uncompressedSize,
        modifiedMs,
        unreadableReason,
        read: () => readZipEntry(zip, entry, path),
      });
    }
  } catch (error) {
    throw toCorruptZipError(error);
  }
  const movedDisposables = disposables.move();
  return { files, [Symbol.dispose]: () => movedDisposables.dispose() };
}

/** Returns the files under `directory` (empty, or ending in `/`), with paths relative to it. */
export function getFilesUnder(files: UploadFile[], directory: string): UploadFile[] {
  return files
    .filter(({ path }) => path.startsWith(directory) && path !== directory)
    .map((file) => ({ ...file, path: file.path.slice(directory.length) }));
}

function getUnreadableReason(entry: Entry): string | undefined {
  if (((entry.externalFileAttributes >>> 16) & FILE_TYPE_MASK) === SYMLINK_FILE_TYPE) return IRREGULAR_FILE_REASON;
  if (entry.isEncrypted()) return "is protected by a password";
  return entry.canDecodeFileData() ? undefined : "is compressed by an unusual method; zip it with Deflate";
}

/** macOS writes UTF-8 names without setting `UTF8_FLAG`. Other names use the zip format's code page 437. */
function decodeName(rawName: Buffer, extraFields: ExtraField[] = []): string {
  return yauzl.getFileNameLowLevel(isUtf8(rawName) ? UTF8_FLAG : 0, rawName, extraFields, false);
}

function isIgnoredPath(path: string): boolean {
  return path.split("/").some(isExcludedFromUpload);
}
