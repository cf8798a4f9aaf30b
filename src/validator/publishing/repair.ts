// Rewrites missing or corrupt records from the database. A line that the validator signed is never replaced.

import { existsSync } from "node:fs";
import { mkdir, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { getArenaPaths } from "../../arena/config.ts";
import { HarnessFault, InputError } from "../../base/faults.ts";
import { writeFileAtomic } from "../../base/files/atomic.ts";
import { computeSha256 } from "../../base/hash.ts";
import { readFileStats } from "../../blobs/integrity.ts";
import { formatCanonicalJson } from "../../records/json.ts";
import * as layout from "../../records/layout.ts";
import { ignoreCorruptRecord, readStore } from "../../records/reader.ts";
import { type IndexLine, indexLineSchema } from "../../records/schemas.ts";
import type { RecordSigner } from "../../records/signing.ts";
import { createIndexLine, formatEvent, publishCompetitions } from "../../records/writer.ts";
import type { CompetitionContext } from "../context.ts";
import { PoolRegistry } from "../pool/registry.ts";
import { syncRetiredPools } from "../pool/retired.ts";
import { CorruptDatabaseError } from "../state/database.ts";
import { publishEntries, publishRules } from "./publish.ts";
import { isSignedBy, parseJson, readIfExists } from "./signed-files.ts";

type RepairContext = Pick<CompetitionContext, "state" | "blobs" | "config" | "log">;

const getStoreDirectory = ({ config, state }: RepairContext) =>
  join(getArenaPaths(config.dir).records, state.competition);

/** Returns a function that repairs an open store, and reads no content if no file has changed since its last call. */
export function createRecordRepairer(context: CompetitionContext, signer: RecordSigner): () => Promise<void> {
  const { store, state, config } = context;
  const directory = getStoreDirectory(context);
  let checkedFingerprint = "";
  return async () => {
    const competitionNames = config.competitions.map(({ plugin }) => plugin.rules.name);
    await publishCompetitions(getArenaPaths(config.dir).records, competitionNames);
    const stats = (await listStoreFiles(directory)).map((path) => readFileStats(join(directory, path)));
    const fingerprint = computeSha256(stats.map((file) => [file?.ino, file?.size, file?.ctimeNs]).join());
    if (fingerprint === checkedFingerprint) return;
    await store.repair(() => repairStore(context, signer, store.getHead()));
    state.entries.markAllUnpublished();
    await publishRules(context);
    await publishEntries(context);
    checkedFingerprint = fingerprint;
  };
}

/**
 * Restores the index, events, pools, traces and clips, and deletes the corrupt records that publishing would read. The caller
 * then publishes the mutable records again. `knownHead` defaults to the content of `head.json`.
 */
export async function repairStore(
  context: RepairContext,
  signer: RecordSigner,
  knownHead?: { seq: number; hash?: string | null | undefined },
): Promise<void> {
  const { state, blobs, log } = context;
  const directory = getStoreDirectory(context);
  const paths = await listStoreFiles(directory);
  const store = readStore(directory);
  const rewriteFile = async (path: string, content: string | Buffer) => {
    await writeFileAtomic(join(directory, path), content);
    log.warn({ path }, "a missing or corrupt record was rewritten");
  };
  const hasDigest = async (path: string, digest: string) =>
    computeSha256((await readIfExists(join(directory, path))) ?? "") === digest;

  const isFileSignedBy = async (address: string, path: string) =>
    isSignedBy(address, state.competition, path, String(await readIfExists(join(directory, path))));

  const manifest = await store.manifest().catch(ignoreCorruptRecord);
  const hasManifest = manifest !== undefined && (await isFileSignedBy(manifest.signer, layout.MANIFEST_PATH));
  if (hasManifest && manifest.signer !== signer.address && state.getLastSeq() > 0)
    throw new InputError(
      `${directory} contains ${state.competition} events signed by ${manifest.signer}; cannot append ${state.competition} events signed by ${signer.address}`,
    );
  const head = knownHead ?? (await store.head().catch(ignoreCorruptRecord));
  const indexTexts = new Map<string, string>();
  for (const path of paths.filter((path) => path.endsWith(".jsonl")))
    indexTexts.set(path, String(await readIfExists(join(directory, path))));
  let isSignerConfirmed = false;
  for (const path of [layout.MANIFEST_PATH, layout.CHAMPIONS_PATH, layout.QUEUE_PATH])
    isSignerConfirmed ||= await isFileSignedBy(signer.address, path);
  // `head.json` is unsigned. With the same key and the same published event, a different `hash` is corruption.
  const headEvent = head && head.seq > 0 && head.seq <= state.getLastSeq() ? state.getEvent(head.seq) : undefined;
  const isHeadConfirmed =
    isSignerConfirmed &&
    headEvent !== undefined &&
    (await hasDigest(layout.getEventPath(headEvent.event_id), computeSha256(formatEvent(headEvent))));
  const lines = rebuildIndex(context, signer, [...indexTexts.values()], head, isHeadConfirmed);
  // Nothing shows that `signer` is the key that signed the existing index.
  if (lines.length === 0 && !hasManifest && !isSignerConfirmed && indexTexts.values().some(Boolean))
    throw createForkError(directory, 1);

  await syncRetiredPools(new PoolRegistry(context.config.dir, state.competition), signer);
  if (!hasManifest) await rm(join(directory, layout.MANIFEST_PATH), { force: true });
  for (const path of paths.filter((path) => /^(entries|hotkeys)\//.test(path)))
    if (!(await isFileSignedBy(signer.address, path))) await rm(join(directory, path), { force: true });
  // Publishing rewrites only the current reports; one that a readmission superseded would stay corrupt.
  for (const path of paths.filter((path) => path.startsWith("reports/")))
    if (!(await hasDigest(path, basename(path, ".json")))) await rm(join(directory, path), { force: true });
  // A killed `writeFileAtomic` leaves its temporary file. No write to the store is in progress during a repair.
  for (const path of await readdir(directory, { recursive: true }))
    if (/^\..+\.[0-9a-f-]{36}\.tmp$/.test(basename(path))) await rm(join(directory, path), { force: true });

  let lostFileCount = 0;
  for (const { line } of lines) {
    const event = state.getEvent(line.seq);
    const digestsByPath = new Map(event.units.flatMap(layout.listUnitFiles).map((file) => [file.path, file.digest]));
    for (const [path, digest] of digestsByPath) {
      // A file whose blob was evicted cannot be rewritten, so it is not hashed.
      if (!(await blobs.verify(digest))) lostFileCount += Number(!existsSync(join(directory, path)));
      else if (!(await hasDigest(path, digest))) await rewriteFile(path, await blobs.read(digest));
    }
    if (await hasDigest(layout.getEventPath(line.event_id), line.event_sha256)) continue;
    if (computeSha256(formatEvent(event)) !== line.event_sha256) throw createForkError(directory, line.seq);
    await rewriteFile(layout.getEventPath(line.event_id), formatEvent(event));
  }
  if (lostFileCount > 0)
    log.error({ files: lostFileCount }, "published traces or clips are missing; restore the records from a backup");

  const linesByPath = Map.groupBy(lines, ({ line }) => getLinePath(line.seq));
  for (const [path, fileLines] of linesByPath) {
    const text = fileLines.map(({ text }) => `${text}\n`).join("");
    if (indexTexts.get(path) !== text) await rewriteFile(path, text);
  }
  for (const path of indexTexts.keys()) if (!linesByPath.has(path)) await rm(join(directory, path));
}

/** Keeps each authentic line, and signs the others again up to the last one known to be published. */
function rebuildIndex(
  context: RepairContext,
  signer: RecordSigner,
  indexTexts: string[],
  unsignedHead: Parameters<typeof repairStore>[2],
  isHeadConfirmed: boolean,
): { line: IndexLine; text: string }[] {
  const { state } = context;
  const directory = getStoreDirectory(context);
  const authenticLines = new Map<number, { line: IndexLine; text: string }>();
  // Newest first: an authentic line's `previous` authenticates its predecessor without a signature check.
  let authenticHash: string | null = null;
  const texts = indexTexts.flatMap((text) => text.split("\n"));
  for (const text of texts.toReversed()) {
    const line = indexLineSchema.safeParse(parseJson(text)).data;
    if (!line || formatCanonicalJson(parseJson(text)) !== text) continue;
    const isLinked = computeSha256(text) === authenticHash;
    if (!isLinked && !isSignedBy(signer.address, state.competition, getLinePath(line.seq), text)) continue;
    authenticLines.set(line.seq, { line, text });
    authenticHash = line.previous;
  }
  // A head that names no line, or an authentic one, adds no information, and its `seq` may be corrupt.
  const isHeadRedundant =
    unsignedHead?.hash === null ||
    authenticLines.values().some(({ text }) => computeSha256(text) === unsignedHead?.hash);
  const head = isHeadRedundant ? undefined : unsignedHead;
  const publishedCount = authenticLines.keys().reduce((a, b) => Math.max(a, b), head?.seq ?? 0);
  if (publishedCount > state.getLastSeq())
    throw new CorruptDatabaseError(
      state.database.path,
      `it contains ${state.getLastSeq()} ${state.competition} events, but ${publishedCount} are published`,
    );

  const lines = [];
  let previous: string | null = null;
  for (let seq = 1; seq <= publishedCount; seq++) {
    const authentic = authenticLines.get(seq);
    const line: IndexLine =
      authentic?.line ?? createIndexLine(signer, state.competition, seq, state.getEvent(seq), previous);
    const text = authentic?.text ?? formatCanonicalJson(line);
    const contradictsHead = !authentic && !isHeadConfirmed && seq === head?.seq && head.hash !== computeSha256(text);
    if (line.previous !== previous || contradictsHead) throw createForkError(directory, seq);
    lines.push({ line, text });
    previous = computeSha256(text);
  }
  return lines;
}

const getLinePath = (seq: number) => layout.getIndexPath(layout.getIndexFileNumber(seq));

function createForkError(directory: string, seq: number): HarnessFault {
  return new HarnessFault(
    `${directory}: the database and signing key do not reproduce the published events up to seq ${seq}; restore the records or the key from a backup`,
  );
}

async function listStoreFiles(directory: string): Promise<string[]> {
  await mkdir(directory, { recursive: true });
  const paths = await readdir(directory, { recursive: true });
  return paths.filter((path) => layout.isPublishedPath(path) && path !== layout.RUNNING_PATH).sort();
}
