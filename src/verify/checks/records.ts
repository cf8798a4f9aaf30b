import { pMapIterable } from "p-map";
import { SHA256_HEX } from "../../base/hash.ts";
import type { OnProgress } from "../../base/progress.ts";
import { ATTUNE_SPEC_VERSION, attuneEventSchema, getAttuneRules } from "../../competitions/vector/attune.ts";
import type { Rules } from "../../ladder/competition.ts";
import * as layout from "../../records/layout.ts";
import { parseRecord, type StoreReader } from "../../records/reader.ts";
import * as schemas from "../../records/schemas.ts";
import { summarizeEvent } from "../../records/summary.ts";
import { assertRecord, assertRecordEqual, type Findings } from "../findings.ts";
import { checkChampions } from "./champions.ts";
import { checkEntries, readEntries } from "./entries.ts";
import { checkEvent, checkRedundantFields, formatUnitLocation } from "./event.ts";
import { checkFreshness } from "./freshness.ts";
import { checkHead, countIndexLines, type IndexLine, readVerifiedLines } from "./index-lines.ts";
import { readByDigest, readCanonicalFile, readSignedFile } from "./signed-files.ts";
import { ChallengeHistory, checkSeedBlock, SuccessionChecker } from "./succession.ts";

export interface VerificationContext {
  store: StoreReader;
  /** Undefined for a store that Attune wrote. */
  manifest: schemas.Manifest | undefined;
  /** Undefined for an Attune store, and for a competition that this version does not support. */
  rules: Rules | undefined;
  /** Selects the event to check. If undefined, the whole store is checked. */
  eventFilter: ((summary: schemas.EventSummary) => boolean) | undefined;
  findings: Findings;
  signal: AbortSignal;
  onProgress: OnProgress;
}

type ProvisionalScore = Pick<schemas.EventSide, "repo" | "revision" | "provisional">;

const READ_OPTIONS = { concurrency: 8 };
const MAX_LISTED_ENTRY_COUNT = 5;

/** Runs, in event order, every check that needs only the store. Returns the index lines. */
export async function checkRecords(context: VerificationContext): Promise<IndexLine[]> {
  const { store, manifest, eventFilter, findings, signal, onProgress } = context;
  const mutableRecords = eventFilter ? undefined : await readMutableRecords(context);
  const head = await readCanonicalFile(store, layout.HEAD_PATH, schemas.headSchema);
  const successionChecker = new SuccessionChecker(manifest?.chain === null);
  const challengeHistory = new ChallengeHistory(findings);
  const lines: IndexLine[] = [];
  const verifiedPaths = new Set<string>();
  const provisionalScores: ProvisionalScore[] = [];
  let lastEvent: schemas.LadderEvent | undefined;
  let areAllVerdictsChecked = true;

  // Lines are prefetched, so an index error is deferred until the preceding events have been checked.
  let indexError: unknown;
  async function* readLinesUntilError() {
    try {
      yield* readVerifiedLines(store, manifest, findings);
    } catch (error) {
      indexError = error;
    }
  }
  const fetchLineEvent = async (line: IndexLine) => ({
    line,
    event: eventFilter?.(line.summary) === false ? undefined : await readEvent(store, line),
  });
  for await (const { line, event } of pMapIterable(readLinesUntilError(), fetchLineEvent, READ_OPTIONS)) {
    signal.throwIfAborted();
    lines.push(line);
    successionChecker.addEvent(line.summary, line.location);
    if (!event) continue;
    const location = layout.getEventPath(line.summary.event_id);
    if (!checkEvent(event, manifest ? context.rules : getAttuneRules(event), location, findings))
      areAllVerdictsChecked = false;
    assertRecordEqual(line.location, "its event gives", line.summary, summarizeEvent(line.summary.seq, event));
    if (manifest) {
      assertRecordEqual(
        location,
        "the manifest names",
        event.rules.competition,
        manifest.competition,
        "rules.competition",
      );
      checkRedundantFields(event, location);
    } else if (event.spec_version !== ATTUNE_SPEC_VERSION)
      findings.notChecked.add(`the deal under Attune's spec version ${event.spec_version}`);
    if (manifest?.chain) checkSeedBlock(event, location);
    challengeHistory.addEvent(line.summary.seq, event, location);
    await checkUnitFiles(store, event, location, verifiedPaths);
    // A `vacate` event has no scores.
    if (event.kind !== "vacate") provisionalScores.push(event.king, ...(event.challenger ? [event.challenger] : []));
    lastEvent = event;
    onProgress({ stage: "checking events", done: lines.length, total: Math.max(lines.length, head?.value.seq ?? 0) });
  }
  if (indexError) throw indexError;
  assertRecord(
    manifest || head || lines.length > 0,
    layout.MANIFEST_PATH,
    "the manifest, head and index are all missing",
  );

  if (head) checkHead(head.text, lines, manifest !== undefined);
  if (manifest && lastEvent) challengeHistory.addRules(manifest, layout.MANIFEST_PATH, "the current manifest");
  if (manifest) findings.checked.add("every signature, and the hash chain").add("the digest of each event");
  if (verifiedPaths.size > 0) findings.checked.add(`the digests of ${verifiedPaths.size} clips and traces`);
  findings.checked
    .add(areAllVerdictsChecked ? "ids, the deal, scores and verdicts" : "ids")
    .add("the succession of kings");
  // Events of the first release have no `provisional`, but an upgraded validator publishes it on their entries.
  provisionalScores.push(...(mutableRecords?.signedRecords?.entries.filter(({ event_id }) => event_id) ?? []));
  findings.notes.push(...formatProvisionalNotes(provisionalScores));
  if (!mutableRecords) return lines;
  const { challenges } = challengeHistory;
  const terms = [manifest?.rules, lastEvent?.rules].filter((candidateTerms) => candidateTerms !== undefined);
  if (mutableRecords.champions && terms.length > 0)
    checkChampions(mutableRecords.champions, challenges, lines.length, terms, findings);
  else if (!manifest) findings.notChecked.add(`the reward split, since there is no ${layout.CHAMPIONS_PATH}`);
  if (mutableRecords.signedRecords) checkEntries(mutableRecords.signedRecords.entries, challenges, findings);
  if (mutableRecords.signedRecords && manifest?.chain)
    checkFreshness({ ...mutableRecords.signedRecords, head: head?.value }, lines, challenges, findings);
  return lines;
}

/** Returns one note for each distinct reason. */
function formatProvisionalNotes(scores: ProvisionalScore[]): string[] {
  const scoresByReason = Map.groupBy(scores, ({ provisional }) => provisional);
  return [...scoresByReason].flatMap(([reason, group]) => {
    if (!reason) return [];
    const names = [...new Set(group.map(({ repo, revision }) => `${repo}@${revision.slice(0, 8)}`))];
    const remainder = names.length > MAX_LISTED_ENTRY_COUNT ? ` and ${names.length - MAX_LISTED_ENTRY_COUNT} more` : "";
    return `the scores of ${names.slice(0, MAX_LISTED_ENTRY_COUNT).join(", ")}${remainder} are provisional: ${reason}`;
  });
}

export async function readEvent(
  store: StoreReader,
  { summary, eventSha256, location }: IndexLine,
): Promise<schemas.LadderEvent> {
  const path = layout.getEventPath(summary.event_id);
  if (eventSha256)
    return parseRecord(schemas.eventSchema, (await readByDigest(store, path, eventSha256, location)).toString(), path);
  const event = await store.json(path, attuneEventSchema);
  assertRecord(event, path, `the file is missing, but ${location} references it`);
  return event;
}

/**
 * Reads the champions, queue and entries. A validator may be writing concurrently, so they are read in the reverse of
 * its write order, after the index is counted and before it is checked.
 */
async function readMutableRecords({ store, manifest }: VerificationContext) {
  if (!manifest) return { champions: await store.json(layout.CHAMPIONS_PATH, schemas.championsSchema) };
  const initialEventCount = await countIndexLines(store);
  const champions = await readSignedFile(
    store,
    manifest,
    layout.CHAMPIONS_PATH,
    schemas.championsSchema.required({ seq: true }),
  );
  const queue = await readSignedFile(store, manifest, layout.QUEUE_PATH, schemas.queueSchema);
  return {
    champions,
    signedRecords: { initialEventCount, champions, queue, ...(await readEntries(store, manifest)) },
  };
}

async function checkUnitFiles(
  store: StoreReader,
  event: schemas.LadderEvent,
  location: string,
  verifiedPaths: Set<string>,
) {
  const files = event.units.flatMap((unit) => layout.listUnitFiles(unit).map((file) => ({ ...file, unit })));
  const checkFile = async ({ field, digest, path, unit }: (typeof files)[number]) => {
    assertRecord(SHA256_HEX.test(digest), formatUnitLocation(location, unit), `${field} is not a SHA-256 digest`);
    if (!verifiedPaths.has(path))
      await readByDigest(store, path, digest, `${field} of ${formatUnitLocation(location, unit)}`);
    return path;
  };
  for await (const path of pMapIterable(files, checkFile, READ_OPTIONS)) verifiedPaths.add(path);
}
