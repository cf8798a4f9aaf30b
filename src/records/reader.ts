import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import type { z } from "zod";
import { getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../base/faults.ts";
import { parseInput } from "../base/schema.ts";
import { formatBytes } from "../base/text.ts";
import {
  getEntryPageNumber,
  getEntryPagePath,
  getEventPath,
  getHotkeyPath,
  getIndexPath,
  getVolumeName,
  HEAD_PATH,
  isContentAddressed,
  MANIFEST_PATH,
  QUEUE_PATH,
  RUNNING_PATH,
} from "./layout.ts";
import * as schemas from "./schemas.ts";

export const MAX_FILE_BYTES = 64 << 20;
const MAX_VOLUME_COUNT = 100;
const TIMEOUT_MS = 120_000;

/** A store file exists but is invalid, or a record that the store references is missing. */
export class CorruptRecordError extends InputError {
  override name = "CorruptRecordError";
  readonly location: string;
  readonly problem: string;

  constructor(location: string, problem: string) {
    super(`${location}: ${problem}`);
    this.location = location;
    this.problem = problem;
  }
}

/** A `catch` handler that treats a corrupt record as a missing one. */
export function ignoreCorruptRecord(error: unknown): undefined {
  if (!(error instanceof CorruptRecordError)) throw error;
}

export type StoreReader = ReturnType<typeof readStore>;

/** Reads one competition's store from a directory or an HTTP(S) URL. Methods return undefined for a missing file. */
export function readStore(location: string) {
  const readBytes = (path: string) =>
    isUrl(location) ? downloadStoreFile(location.replace(/\/+$/, ""), path) : readLocalFile(join(location, path));

  async function readJson<Schema extends z.ZodType>(
    path: string,
    schema: Schema,
  ): Promise<z.output<Schema> | undefined> {
    const content = await readBytes(path);
    return content && parseRecord(schema, content.toString(), path);
  }

  return {
    location,
    bytes: readBytes,
    json: readJson,
    manifest: () => readJson(MANIFEST_PATH, schemas.manifestSchema),
    head: () => readJson(HEAD_PATH, schemas.headSchema),
    queue: () => readJson(QUEUE_PATH, schemas.queueSchema),
    running: () => readJson(RUNNING_PATH, schemas.progressRecordSchema),
    event: (eventId: string) => readJson(getEventPath(eventId), schemas.eventSchema),

    /** Reads an index file's complete lines. `torn` is the text after the last newline: an incomplete append. */
    async index(fileNumber: number): Promise<{ lines: string[]; torn: string } | undefined> {
      const lines = (await readBytes(getIndexPath(fileNumber)))?.toString().split("\n");
      return lines && { torn: lines.pop()!, lines };
    },

    /** A hotkey's entries, oldest first. */
    async entriesOf(hotkey: string): Promise<schemas.Entry[]> {
      const ids = (await readJson(getHotkeyPath(encodeURIComponent(hotkey)), schemas.hotkeySchema))?.entries ?? [];
      const pages = await Promise.all(
        [...new Set(ids.map(getEntryPageNumber))].map((pageNumber) =>
          readJson(getEntryPagePath(pageNumber), schemas.entryPageSchema),
        ),
      );
      return pages.flatMap((page) => page?.entries.filter((entry) => entry.hotkey === hotkey) ?? []);
    },
  };
}

export function isUrl(location: string): boolean {
  return /^https?:\/\//i.test(location);
}

export function parseRecord<Schema extends z.ZodType>(
  schema: Schema,
  text: string,
  location: string,
): z.output<Schema> {
  try {
    return parseInput(schema, JSON.parse(text), location);
  } catch (error) {
    throw new CorruptRecordError(
      location,
      error instanceof SyntaxError
        ? `not JSON (${error.message})`
        : getErrorMessage(error).replace(`${location}: `, ""),
    );
  }
}

async function readLocalFile(path: string): Promise<Buffer | undefined> {
  try {
    const stats = await stat(path);
    if (!stats.isFile()) return undefined;
    if (stats.size > MAX_FILE_BYTES) throw createSizeLimitError(path);
    return await readFile(path);
  } catch (error) {
    if (hasErrorCode(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

/** A full mirror continues in further datasets, each of which has a `.gitattributes` like every Hub repository. */
async function downloadStoreFile(storeUrl: string, path: string): Promise<Buffer | undefined> {
  let bytes = await downloadFile(`${storeUrl}/${path}`);
  const datasetUrl = /^(.*\/datasets\/[^/]+\/[^/]+)\/resolve\/[^/]+$/.exec(storeUrl)?.[1];
  if (!datasetUrl || !isContentAddressed(path)) return bytes;
  for (let volumeNumber = 2; !bytes && volumeNumber <= MAX_VOLUME_COUNT; volumeNumber++) {
    const volumeUrl = `${getVolumeName(datasetUrl, volumeNumber)}/resolve/main`;
    // The Hub answers 401 for a repository that does not exist.
    if (!(await downloadFile(`${volumeUrl}/.gitattributes`).catch(() => undefined))) break;
    bytes = await downloadFile(`${volumeUrl}/${path}`);
  }
  return bytes;
}

async function downloadFile(url: string): Promise<Buffer | undefined> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) {
      await response.body?.cancel();
      // A bucket without list permission returns 403 for a missing file.
      if (response.status === 404 || response.status === 403) return undefined;
      throw new Error(`HTTP status ${response.status}`);
    }
    const chunks: Uint8Array[] = [];
    let byteCount = 0;
    for await (const chunk of response.body ?? []) {
      byteCount += chunk.length;
      if (byteCount > MAX_FILE_BYTES) throw createSizeLimitError(url);
      chunks.push(chunk);
    }
    const bytes = Buffer.concat(chunks);
    // Some static hosts return `index.html` for every unknown path; a store contains no HTML.
    const isHtml =
      response.headers.get("content-type")?.includes("html") && /^\s*</.test(bytes.toString("utf8", 0, 256));
    return isHtml ? undefined : bytes;
  } catch (error) {
    if (error instanceof CorruptRecordError) throw error;
    throw new HarnessFault(`cannot fetch ${url}: ${getErrorMessage((error as Error).cause ?? error)}`);
  }
}

function createSizeLimitError(location: string): CorruptRecordError {
  return new CorruptRecordError(location, `file size exceeds the limit of ${formatBytes(MAX_FILE_BYTES)}`);
}
