// Reads and authenticates the copies of a store that a restore may adopt.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import pMap from "p-map";
import type { z } from "zod";
import { hasValidSignature } from "../../arena/record-signature.ts";
import { InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { computeFileSha256, computeSha256 } from "../../base/hash.ts";
import { findHubToken } from "../../hub/token.ts";
import { formatPrettyJson } from "../../records/json.ts";
import * as layout from "../../records/layout.ts";
import { CorruptRecordError, parseRecord, readStore, type StoreReader } from "../../records/reader.ts";
import * as schemas from "../../records/schemas.ts";
import { getKingAfterEvent } from "../../records/summary.ts";

const DOWNLOAD_CONCURRENCY = 8;

export type StoreSource = Pick<StoreReader, "location" | "bytes">;

export interface PublishedStore {
  source: StoreSource;
  manifest: schemas.Manifest | undefined;
  lines: (schemas.IndexLine & { hash: string })[];
  entries: schemas.Entry[];
  /** The verified bytes of each signed file, by path. */
  signedFiles: Map<string, Buffer>;
}

export async function openMirrorSource(dataset: string, hubUrl: string, signal: AbortSignal): Promise<StoreSource> {
  const { createHubConnection } = await import("../../hub/connection.ts");
  const { http, callHub, requireToken } = createHubConnection({ url: hubUrl, token: findHubToken(hubUrl) });
  const location = `${hubUrl.replace(/\/+$/, "")}/datasets/${dataset}`;
  async function readBytes(path: string) {
    const bytes = await callHub(signal, async () =>
      buffer(await http.streamFile(`${location}/resolve/main/${path}`, signal)),
    );
    return bytes === "not-found" ? undefined : bytes;
  }
  // Without a token, a private dataset is indistinguishable from an empty one.
  if (!(await readBytes(layout.MANIFEST_PATH))) requireToken();
  return { location, bytes: readBytes };
}

/** Reads the signed files of `source`. Throws unless `signer` signed each, and the index is a hash chain. */
export async function readPublishedStore(
  source: StoreSource,
  { signer, competition }: Pick<schemas.Manifest, "signer" | "competition">,
): Promise<PublishedStore> {
  const signedFiles = new Map<string, Buffer>();
  const createError = (path: string, problem: string) => new CorruptRecordError(`${source.location}/${path}`, problem);
  function parseSigned<Schema extends z.ZodType>(schema: Schema, path: string, text: string) {
    const record = parseRecord(schema, text, `${source.location}/${path}`);
    const isValid = hasValidSignature({ signer, competition }, path, JSON.parse(text));
    if (!isValid) throw createError(path, `the signature is invalid for this arena's signer ${signer}`);
    return record;
  }
  async function readSigned<Schema extends z.ZodType>(schema: Schema, path: string) {
    const bytes = await source.bytes(path);
    if (bytes) signedFiles.set(path, bytes);
    return bytes && parseSigned(schema, path, bytes.toString());
  }

  // Reads in the reverse of the validator's write order, so that every reference resolves.
  await readSigned(schemas.championsSchema, layout.CHAMPIONS_PATH);
  await readSigned(schemas.queueSchema, layout.QUEUE_PATH);
  const entryCount = (await readSigned(schemas.entryCountSchema, layout.ENTRY_COUNT_PATH))?.count ?? 0;
  const entries: schemas.Entry[] = [];
  for (let pageNumber = 0; ; pageNumber++) {
    const page = await readSigned(schemas.entryPageSchema, layout.getEntryPagePath(pageNumber));
    if (!page) break;
    entries.push(...page.entries);
  }
  if (entries.length < entryCount || entries.some(({ id }, index) => id !== index + 1))
    throw createError("entries", `some of the ${entryCount} published entries are missing`);
  const hotkeys = new Set(entries.map(({ hotkey }) => hotkey));
  await pMap(hotkeys, (hotkey) => readSigned(schemas.hotkeySchema, layout.getHotkeyPath(hotkey)), {
    concurrency: DOWNLOAD_CONCURRENCY,
  });

  const headText = (await source.bytes(layout.HEAD_PATH))?.toString();
  const headSeq = headText
    ? parseRecord(schemas.headSchema, headText, `${source.location}/${layout.HEAD_PATH}`).seq
    : 0;
  const lines: PublishedStore["lines"] = [];
  for (let fileNumber = 0; lines.length === fileNumber * layout.EVENTS_PER_INDEX_FILE; fileNumber++) {
    const path = layout.getIndexPath(fileNumber);
    const bytes = await source.bytes(path);
    if (!bytes) break;
    const completeLines = bytes.subarray(0, bytes.lastIndexOf("\n") + 1);
    signedFiles.set(path, completeLines);
    for (const text of completeLines.toString().split("\n").slice(0, -1)) {
      const line = parseSigned(schemas.indexLineSchema, path, text);
      if (line.seq !== lines.length + 1 || line.previous !== (lines.at(-1)?.hash ?? null))
        throw createError(path, `the hash chain is broken at event ${lines.length + 1}`);
      lines.push({ ...line, hash: computeSha256(text) });
    }
  }
  const eventIds = new Set(lines.map((line) => line.event_id));
  if (lines.length < headSeq || entries.some(({ event_id }) => event_id && !eventIds.has(event_id)))
    throw createError(
      layout.getIndexPath(0),
      `the index ends at event ${lines.length}, but later events were published`,
    );
  const manifest = await readSigned(schemas.manifestSchema, layout.MANIFEST_PATH);
  for (const path of (manifest?.retired_pools ?? []).map(layout.getPoolPath))
    if (!(await readSigned(schemas.retiredPoolSchema, path))) throw createError(path, "the file is missing");
  return { source, manifest, lines, entries, signedFiles };
}

/** Returns the most recent copy, or the last of equally recent ones. Throws if two copies have different events. */
export function selectNewestStore(stores: PublishedStore[]): PublishedStore {
  const getUpdateTimeMs = ({ entries }: PublishedStore) =>
    entries.reduce((latestMs, entry) => Math.max(latestMs, Date.parse(entry.updated_at)), 0);
  const getRulesBlock = ({ manifest }: PublishedStore) => (manifest ? (manifest.rules_block ?? 0) : -1);
  const newest = stores
    .toSorted(
      (a, b) =>
        a.lines.length - b.lines.length ||
        a.entries.length - b.entries.length ||
        getUpdateTimeMs(a) - getUpdateTimeMs(b) ||
        getRulesBlock(a) - getRulesBlock(b),
    )
    .at(-1)!;
  for (const { source, lines } of stores) {
    const forkedLine = lines.find(({ hash }, index) => hash !== newest.lines[index]!.hash);
    if (forkedLine)
      throw new InputError(
        `${source.location} and ${newest.source.location} have different events at seq ${forkedLine.seq}; restore with only the copy that was published`,
      );
  }
  return newest;
}

/** Updates the store in `directory` to `store`, checking each copied file against the digest that references it. */
export async function copyStore({ source, lines, entries, signedFiles }: PublishedStore, directory: string) {
  async function copyFile(path: string, digest: string): Promise<void> {
    const targetPath = join(directory, path);
    if (existsSync(targetPath) && (await computeFileSha256(targetPath)) === digest) return;
    const bytes = await source.bytes(path);
    if (!bytes || computeSha256(bytes) !== digest)
      throw new CorruptRecordError(
        `${source.location}/${path}`,
        `the file is missing, or its SHA-256 is not ${digest}`,
      );
    await writeFileAtomic(targetPath, bytes);
  }
  const digestsByPath = new Map<string, string>();
  for (const { event_id, event_sha256 } of lines) {
    await copyFile(layout.getEventPath(event_id), event_sha256);
    for (const { path, digest } of (await readStore(directory).event(event_id))!.units.flatMap(layout.listUnitFiles))
      digestsByPath.set(path, digest);
  }
  for (const { report_sha256: digest } of entries) if (digest) digestsByPath.set(layout.getReportPath(digest), digest);
  // `stopOnError: false` waits for every copy, so that none outlives the staging directory.
  await pMap(digestsByPath, ([path, digest]) => copyFile(path, digest), {
    concurrency: DOWNLOAD_CONCURRENCY,
    stopOnError: false,
  }).catch((error: AggregateError) => {
    throw error.errors[0];
  });
  for (const [path, bytes] of signedFiles) await writeFileAtomic(join(directory, path), bytes);
  const lastLine = lines.at(-1);
  if (!lastLine) return;
  const { seq, block, hash } = lastLine;
  const head = { seq, block, king: getKingAfterEvent(lastLine), hash };
  await writeFileAtomic(join(directory, layout.HEAD_PATH), formatPrettyJson(head));
}
