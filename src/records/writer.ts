import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import pMap from "p-map";
import { HarnessFault, InputError } from "../base/faults.ts";
import { writeFileAtomic } from "../base/files/atomic.ts";
import { computeFileSha256, computeSha256 } from "../base/hash.ts";
import { Mutex } from "../base/mutex.ts";
import type { Report } from "../ladder/competition.ts";
import { getPoolKey, toPublicRulebook } from "../ladder/pool/settings.ts";
import { appendIndexLine, type HashedIndexLine, readIndexLine, recoverIndex } from "./index-file.ts";
import { formatPrettyJson } from "./json.ts";
import * as layout from "./layout.ts";
import { readStore } from "./reader.ts";
import * as schemas from "./schemas.ts";
import { type RecordSigner, signRecord } from "./signing.ts";
import { listPoolIds } from "./snapshot.ts";
import { getKingAfterEvent, summarizeEvent } from "./summary.ts";

/** An entry's current state. Pass `report` on every call: omitting it resets `report_sha256` to null. */
export type EntryState = Omit<schemas.Entry, "report_sha256" | "spent"> & {
  spent?: boolean | number;
  report?: Report | null | undefined;
};

/** Resolves a digest to the local path of its blob. */
export type GetBlobPath = (digest: string) => string | Promise<string>;

/**
 * Publishes one competition's store. Calls are serialised in order and idempotent: one interrupted at any write can be
 * retried, and unchanged content is not rewritten. The caller must ensure a single writer per store.
 */
export interface StoreWriter {
  /** The last published event; `seq` is 0 and `hash` is null in an empty store. */
  getHead(): schemas.Head;
  /** Omits `rules.settings.private`, and adds `retired_pools`. */
  publishManifest(manifest: Pick<schemas.Manifest, "rules" | "rules_block" | "chain" | "hub">): Promise<void>;
  /** `seq` must be the next sequence number, or that of an identical published event. */
  publishEvent(seq: number, event: schemas.LadderEvent, getBlobPath: GetBlobPath): Promise<void>;
  /** Copies the event's traces and clips ahead of `publishEvent`, which then needs no blob. */
  publishEvidence(event: schemas.LadderEvent, getBlobPath: GetBlobPath): Promise<void>;
  /** Runs `rewriteFiles` while nothing else writes, then reads the index again and rewrites the head. */
  repair(rewriteFiles: () => Promise<void>): Promise<void>;
  /** `entries` need contain only the changed entries. */
  publishEntries(entries: EntryState[]): Promise<void>;
  publishQueue(queue: schemas.Queue): Promise<void>;
  /** The champions' ranks after the last published event. */
  publishChampions(champions: Omit<schemas.Champions, "schema" | "seq">): Promise<void>;
  /** Neither signed nor flushed, so it is cheap to call several times a second. */
  publishRunning(running: Omit<schemas.ProgressRecord, "schema" | "phase_started_at">): Promise<void>;
}

const COPY_CONCURRENCY = 16;

export async function openStoreWriter(
  directory: string,
  { signer, competition }: { signer: RecordSigner; competition: string },
): Promise<StoreWriter> {
  await mkdir(directory, { recursive: true });
  const store = readStore(directory);
  let lastLine = await recoverIndex(directory);
  let hasAppendFailed = false;
  let phase = { key: "", startedAt: "" };
  const manifest = await store.manifest();
  if (lastLine && manifest && (manifest.signer !== signer.address || manifest.competition !== competition)) {
    throw new InputError(
      `${directory} contains ${manifest.competition} events signed by ${manifest.signer}; cannot append ${competition} events signed by ${signer.address}`,
    );
  }

  const signValue = <Value extends object>(path: string, value: Value) => signRecord(signer, competition, path, value);
  const writeRecord = (path: string, value: object) => writeIfChanged(directory, path, formatPrettyJson(value));
  const writeSignedRecord = (path: string, value: object) => writeRecord(path, signValue(path, value));
  // Updated only after head.json is written, so that a caller retries a call whose write failed.
  let head = buildHead(lastLine);

  async function publishEvent(seq: number, event: schemas.LadderEvent, getBlobPath: GetBlobPath) {
    if (hasAppendFailed) lastLine = await recoverIndex(directory);
    hasAppendFailed = false;
    const text = formatEvent(event);
    const nextSeq = buildHead(lastLine).seq + 1;
    if (seq > nextSeq)
      throw new HarnessFault(`cannot publish event ${seq} to ${directory}: the next seq is ${nextSeq}`);
    if (seq < nextSeq && (await readIndexLine(directory, seq)).line.event_sha256 !== computeSha256(text)) {
      throw new InputError(`${directory} already contains a different event ${seq}; published events are immutable`);
    }
    if (seq === nextSeq) {
      await copyEventBlobs(directory, event, getBlobPath);
      await writeIfChanged(directory, layout.getEventPath(event.event_id), text);
      const line = createIndexLine(signer, competition, seq, event, lastLine?.hash ?? null);
      hasAppendFailed = true;
      lastLine = await appendIndexLine(directory, line);
      hasAppendFailed = false;
    }
    await writeRecord(layout.HEAD_PATH, buildHead(lastLine));
    head = buildHead(lastLine);
  }

  async function publishEntries(states: EntryState[]) {
    const entries: schemas.Entry[] = [];
    for (const { report, ...state } of states) {
      // The JSON round trip converts non-finite numbers to null.
      const text = report && formatPrettyJson(JSON.parse(JSON.stringify(report)));
      if (text) await writeIfChanged(directory, layout.getReportPath(computeSha256(text)), text);
      entries.push(schemas.entrySchema.parse({ ...state, report_sha256: text ? computeSha256(text) : null }));
    }
    for (const [pageNumber, changedEntries] of Map.groupBy(entries, (entry) => layout.getEntryPageNumber(entry.id))) {
      const publishedEntries =
        (await store.json(layout.getEntryPagePath(pageNumber), schemas.entryPageSchema))?.entries ?? [];
      const entriesById = new Map([...publishedEntries, ...changedEntries].map((entry) => [entry.id, entry]));
      await writeSignedRecord(layout.getEntryPagePath(pageNumber), {
        entries: [...entriesById.values()].sort((a, b) => a.id - b.id),
      });
    }
    for (const [hotkey, hotkeyEntries] of Map.groupBy(entries, (entry) => entry.hotkey)) {
      const publishedIds = (await store.json(layout.getHotkeyPath(hotkey), schemas.hotkeySchema))?.entries ?? [];
      const ids = new Set([...publishedIds, ...hotkeyEntries.map((entry) => entry.id)]);
      await writeSignedRecord(layout.getHotkeyPath(hotkey), { hotkey, entries: [...ids].sort((a, b) => a - b) });
    }
    const publishedCount = (await store.json(layout.ENTRY_COUNT_PATH, schemas.entryCountSchema))?.count ?? 0;
    await writeSignedRecord(layout.ENTRY_COUNT_PATH, {
      count: entries.reduce((maxId, entry) => Math.max(maxId, entry.id), publishedCount),
    });
  }

  async function publishRunning(running: Parameters<StoreWriter["publishRunning"]>[0]) {
    const phaseKey = [
      running.started_at,
      running.event_id,
      running.phase,
      running.step && [running.side, running.step.total],
    ].join();
    if (phaseKey !== phase.key) phase = { key: phaseKey, startedAt: running.updated_at };
    const text = formatPrettyJson({ ...running, schema: 1, phase_started_at: phase.startedAt });
    await writeFileAtomic(join(directory, layout.RUNNING_PATH), text, { durable: false });
  }

  const mutex = new Mutex();
  await writeRecord(layout.HEAD_PATH, head);
  const identity = {
    schema: schemas.SCHEMA_VERSION,
    format: schemas.FORMAT_VERSION,
    competition,
    signer: signer.address,
  };
  return {
    getHead: () => head,
    publishManifest: (fields) =>
      mutex.runExclusive(async () => {
        const retiredIds = await listPoolIds(join(directory, layout.POOLS_PATH));
        const poolFields = {
          rules: toPublicRulebook(fields.rules),
          retired_pools: retiredIds.length ? retiredIds : undefined,
        };
        await writeSignedRecord(
          layout.MANIFEST_PATH,
          schemas.manifestSchema.parse({ ...fields, ...poolFields, ...identity }),
        );
      }),
    publishEvent: (seq, event, getBlobPath) => mutex.runExclusive(() => publishEvent(seq, event, getBlobPath)),
    publishEvidence: (event, getBlobPath) => mutex.runExclusive(() => copyEventBlobs(directory, event, getBlobPath)),
    repair: (rewriteFiles) =>
      mutex.runExclusive(async () => {
        await rewriteFiles();
        lastLine = await recoverIndex(directory);
        await writeRecord(layout.HEAD_PATH, buildHead(lastLine));
        head = buildHead(lastLine);
      }),
    publishEntries: (entries) => mutex.runExclusive(() => publishEntries(entries)),
    publishQueue: (queue) =>
      mutex.runExclusive(() => writeSignedRecord(layout.QUEUE_PATH, schemas.queueSchema.parse(queue))),
    publishChampions: (champions) =>
      mutex.runExclusive(() =>
        writeSignedRecord(
          layout.CHAMPIONS_PATH,
          schemas.championsSchema.parse({ ...champions, schema: 1, seq: head.seq }),
        ),
      ),
    publishRunning: (running) => mutex.runExclusive(() => publishRunning(running)),
  };
}

/** Writes the list of stores in `recordsDirectory`, each a subdirectory named after its competition. */
export function publishCompetitions(recordsDirectory: string, competitions: string[]): Promise<void> {
  return writeIfChanged(recordsDirectory, layout.COMPETITIONS_PATH, formatPrettyJson({ competitions }));
}

export function formatEvent(event: schemas.LadderEvent): string {
  if (getPoolKey(event.rules.settings) !== undefined)
    throw new Error("cannot publish an event with private settings; call sealEvent");
  return formatPrettyJson(schemas.eventSchema.parse(event));
}

/** Deterministic, as both signature schemes are, so a lost line can be reproduced. */
export function createIndexLine(
  signer: RecordSigner,
  competition: string,
  seq: number,
  event: schemas.LadderEvent,
  previous: string | null,
): schemas.IndexLine {
  const line = { ...summarizeEvent(seq, event), event_sha256: computeSha256(formatEvent(event)), previous };
  return signRecord(signer, competition, layout.getIndexPath(layout.getIndexFileNumber(seq)), line);
}

function buildHead(lastLine: HashedIndexLine | null): schemas.Head {
  if (!lastLine) return { seq: 0, block: 0, king: null, hash: null };
  return {
    seq: lastLine.line.seq,
    block: lastLine.line.block,
    king: getKingAfterEvent(lastLine.line),
    hash: lastLine.hash,
  };
}

async function writeIfChanged(directory: string, path: string, text: string): Promise<void> {
  if ((await readStore(directory).bytes(path))?.toString() !== text) await writeFileAtomic(join(directory, path), text);
}

async function copyEventBlobs(directory: string, event: schemas.LadderEvent, getBlobPath: GetBlobPath): Promise<void> {
  const digests = new Map(event.units.flatMap(layout.listUnitFiles).map((file) => [file.path, file.digest]));
  const copyFile = async ([path, digest]: [string, string]) => {
    if ((await computeFileSha256(join(directory, path)).catch(() => null)) === digest) return;
    const bytes = await readFile(await getBlobPath(digest));
    if (computeSha256(bytes) !== digest)
      throw new HarnessFault(`blob ${digest} is corrupt (SHA-256 mismatch); its event was not published`);
    await writeFileAtomic(join(directory, path), bytes);
  };
  // `stopOnError: false` waits for every copy, so that none outlives a failed call and races with the retry.
  await pMap(digests, copyFile, { concurrency: COPY_CONCURRENCY, stopOnError: false }).catch(
    (error: AggregateError) => {
      throw error.errors[0];
    },
  );
}
