// A backup is an uncompressed tar file. Tar has no content checksum, so the last member lists each other member's
// SHA-256, and has its own SHA-256 in the `comment` record of its pax header.
import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { link, mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { extract, type Pack, pack } from "tar-stream";
import { z } from "zod";
import { blameOf, getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../../base/faults.ts";
import { flushToDisk } from "../../base/files/atomic.ts";
import { computeSha256 } from "../../base/hash.ts";
import type { OnProgress } from "../../base/progress.ts";

const LISTING_PATH = "tiltyard-backup.json";
const FORMAT_VERSION = 1;
const CHUNK_BYTES = 1 << 20;
/** Keeps secrets private if `tar` extracts the backup. The listing has the original modes. */
const MEMBER_MODE = 0o600;

const isSafePath = (path: string) => path.split(/[/\\]/).every((segment) => !["", ".", ".."].includes(segment));

const listingSchema = z.object({
  files: z.array(z.object({ path: z.string().refine(isSafePath), mode: z.int(), sha256: z.string() })),
  /** Describes each dependency of the arena that the backup does not contain. */
  excluded: z.array(z.string()),
});

type Listing = z.output<typeof listingSchema>;

export interface TaskControl {
  signal: AbortSignal;
  onProgress: OnProgress;
}

export interface ArchiveMember {
  /** Relative to the arena, and `/`-separated. */
  path: string;
  /** The bytes, or the path of a file that contains them. */
  content: Buffer | string;
  /** Defaults to the mode of the file, or to 0644 for bytes. */
  mode?: number;
}

/** Creates `outputPath` atomically with mode 0600, and never replaces a file. Returns the number of members. */
export async function writeArchive(
  outputPath: string,
  members: AsyncIterable<ArchiveMember>,
  excluded: string[],
  { signal, onProgress }: TaskControl,
): Promise<number> {
  const requireAbsentOutput = () => {
    if (existsSync(outputPath)) throw new InputError(`${outputPath} already exists; pass a new file name to --out`);
  };
  const files: Listing["files"] = [];
  async function packMembers(archive: Pack): Promise<void> {
    for await (const member of members) {
      onProgress({ stage: "archiving", done: files.length, message: "files" });
      files.push(await packMember(archive, member));
    }
    const listing = Buffer.from(JSON.stringify({ version: FORMAT_VERSION, files, excluded }));
    await packMember(archive, { path: LISTING_PATH, content: listing }, { comment: computeSha256(listing) });
    archive.finalize();
  }

  requireAbsentOutput();
  await mkdir(dirname(outputPath), { recursive: true });
  const temporaryPath = join(dirname(outputPath), `.${basename(outputPath)}.${randomUUID()}.tmp`);
  try {
    const archive = pack();
    const output = createWriteStream(temporaryPath, { flags: "wx", mode: 0o600, flush: true });
    const packing = packMembers(archive).catch((error) => archive.destroy(error));
    await pipeline(archive, output, { signal }).finally(() => packing);
    // Unlike `rename`, `link` fails if the target exists. Some filesystems, such as exFAT, have no hard links.
    await link(temporaryPath, outputPath).catch(() => {
      requireAbsentOutput();
      return rename(temporaryPath, outputPath);
    });
    await flushToDisk(dirname(outputPath));
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    await rm(temporaryPath, { force: true });
  }
  return files.length;
}

/** A tar header states the size first, so a file that grows is archived up to the size that it had when opened. */
async function packMember(archive: Pack, { path, content, mode }: ArchiveMember, pax?: Record<string, string>) {
  await using file = typeof content === "string" ? await open(content) : undefined;
  const stats = (await file?.stat()) ?? { size: content.length, mode: 0o644 };
  const { size } = stats;
  const hash = createHash("sha256");
  async function* readChunks() {
    if (size === 0) return;
    let byteCount = 0;
    const options = { end: size - 1, highWaterMark: CHUNK_BYTES, autoClose: false };
    for await (const chunk of file?.createReadStream(options) ?? [content]) {
      hash.update(chunk);
      byteCount += chunk.length;
      yield chunk;
    }
    if (byteCount < size)
      throw new HarnessFault(`${path} shrank from ${size} to ${byteCount} bytes during the backup; retry`);
  }
  await pipeline(readChunks(), archive.entry({ name: path, size, mode: MEMBER_MODE, pax }));
  return { path, mode: (mode ?? stats.mode) & 0o777, sha256: hash.digest("hex") };
}

/** Checks every member's path and SHA-256, and returns the listing. Writes nothing. */
export function checkArchive(archivePath: string, { signal, onProgress }: TaskControl): Promise<Listing> {
  return withArchiveErrors(archivePath, signal, async () => {
    const members: { path: string; sha256: string }[] = [];
    let listingBytes: Buffer | undefined;
    for await (const { header, chunks } of readMembers(archivePath, signal)) {
      onProgress({ stage: "checking", done: members.length, message: "files" });
      if (header.name !== LISTING_PATH) {
        members.push({ path: header.name, sha256: await hashChunks(chunks) });
        continue;
      }
      listingBytes = await buffer(chunks);
      requireDigest(LISTING_PATH, computeSha256(listingBytes), (header.pax as { comment?: string } | null)?.comment);
    }
    if (!listingBytes) throw new Error(`it has no member ${LISTING_PATH}`);
    const document = JSON.parse(listingBytes.toString());
    if (document.version > FORMAT_VERSION)
      throw new InputError(
        `${archivePath} has format version ${document.version}, but this release supports up to ${FORMAT_VERSION}; upgrade Tiltyard`,
      );
    const listing = listingSchema.parse(document);
    for (const [index, { path, sha256 }] of listing.files.entries()) {
      if (members[index]?.path !== path) throw new Error(`member ${index + 1} is not ${path}`);
      requireDigest(path, members[index].sha256, sha256);
    }
    if (members.length > listing.files.length) throw new Error(`${members.at(-1)!.path} is not in ${LISTING_PATH}`);
    return listing;
  });
}

/** Takes paths and modes only from `checkArchive`'s listing, and checks each SHA-256 again. */
export function extractArchive(
  archivePath: string,
  { files }: Listing,
  outputDirectory: string,
  { signal, onProgress }: TaskControl,
): Promise<void> {
  return withArchiveErrors(archivePath, signal, async () => {
    let fileCount = 0;
    for await (const { chunks } of readMembers(archivePath, signal)) {
      if (fileCount === files.length) return;
      onProgress({ stage: "extracting", done: fileCount, total: files.length });
      const { path, mode, sha256 } = files[fileCount++]!;
      await using output = await createOutputFile(join(outputDirectory, path), mode);
      requireDigest(path, await hashChunks(chunks, (chunk) => output.writeFile(chunk)), sha256);
      await output.sync();
    }
    throw new Error(`it ends after ${fileCount} members, without ${LISTING_PATH}`);
  });
}

/** The caller must consume each member's `chunks` before it requests the next member. */
async function* readMembers(archivePath: string, signal: AbortSignal) {
  const members = extract();
  const reading = pipeline(createReadStream(archivePath, { highWaterMark: CHUNK_BYTES }), members, { signal });
  // A read error also rejects the iterator, and an early exit from the loop rejects `reading`.
  reading.catch(() => {});
  for await (const member of members) yield { header: member.header, chunks: member as AsyncIterable<Buffer> };
  await reading;
}

async function hashChunks(chunks: AsyncIterable<Buffer>, writeChunk?: (chunk: Buffer) => Promise<void>) {
  const hash = createHash("sha256");
  for await (const chunk of chunks) {
    hash.update(chunk);
    await writeChunk?.(chunk);
  }
  return hash.digest("hex");
}

function requireDigest(path: string, digest: string, expectedDigest: string | undefined): void {
  if (digest !== expectedDigest) throw new Error(`the SHA-256 of ${path} is ${digest}; expected ${expectedDigest}`);
}

async function withArchiveErrors<Result>(archivePath: string, signal: AbortSignal, read: () => Promise<Result>) {
  try {
    return await read();
  } catch (error) {
    signal.throwIfAborted();
    if (hasErrorCode(error, "ENOENT", "EISDIR")) throw new InputError(`${archivePath} is not a file; pass a backup`);
    if (blameOf(error) !== "bug") throw error;
    throw new InputError(`${archivePath} is truncated, damaged or not a Tiltyard backup: ${getErrorMessage(error)}`);
  }
}

async function createOutputFile(path: string, mode: number) {
  await mkdir(dirname(path), { recursive: true });
  return open(path, "wx", mode & 0o777);
}
