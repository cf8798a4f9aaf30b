import { type Config, getArenaPaths, getHubUrl } from "../arena/config.ts";
import { EntrantFault, HarnessFault, InputError } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import { computeSha256 } from "../base/hash.ts";
import type { Signer } from "../chain/chain.ts";
import { toRefusal } from "../duel/jobs.ts";
import { formatCommitment } from "../ladder/commitment.ts";
import { isRefusal, type Refusal } from "../ladder/competition.ts";
import { hasSubmissionLeft } from "../ladder/entry.ts";
import { isSubmission } from "../ladder/lifecycle.ts";
import type { CompetitionContext } from "../validator/context.ts";
import { publishEntries } from "../validator/publishing/publish.ts";
import { ingestCommitments } from "../validator/queue/intake.ts";
import type { Validator } from "../validator/validator.ts";
import { extractEntry, findEntry, type SearchOptions } from "./extract.ts";
import { type LmsName, openExport, type Upload } from "./lms/export.ts";
import { insertUpload, isCounted, listUploadsByHotkey, type StoredUpload } from "./uploads.ts";

export interface ImportOptions {
  /** The export: a directory or one zip. */
  path: string;
  /** By default, the competition whose entry files most uploads contain. */
  competition?: string | undefined;
  system?: LmsName | undefined;
  /** Treats uploads as submitted before `closes_at`, unless the export has a later timestamp or a late flag. */
  onTime?: boolean | undefined;
}

export interface ImportedUpload {
  name: string;
  id: string | null;
  source: string;
  hotkey: string;
  /** `superseded`: previously imported, and since replaced by a later upload. */
  outcome: StoredUpload["outcome"] | "superseded";
  reason: string | null;
  /** False if the upload and its outcome were already stored. */
  changed: boolean;
}

interface ExtractedEntry {
  directory: string;
  paths: string[];
  digest: string;
}

type UploadOutcome = Pick<StoredUpload, "outcome" | "reason" | "entry">;

/** Competition detection stops after this many matches of an upload to a competition. */
const DETECTION_SAMPLE_SIZE = 9;

/** Import signs commitments and publishes files on behalf of entrants, which requires the local chain and hub. */
export function requireLocalArena(config: Config): void {
  if (config.network !== "local" || getHubUrl(config) !== "local")
    throw new InputError('import requires the local chain and hub; set network = "local" and remove hub.url');
}

/** Submits each upload in an export as an entry, or stores the reason for rejecting it. Executes no entrant code. */
export async function importLmsExport(validator: Validator, options: ImportOptions) {
  const { config, onProgress, signal } = validator;
  requireLocalArena(config);
  const entryFiles = config.competitions.flatMap(({ plugin }) => plugin.entryFiles);
  using lmsExport = await openExport({ path: options.path, lms: options.system, entryFiles });
  const context = await selectCompetition(validator, lmsExport.uploads, options.competition);
  await ingestCommitments(context);
  const histories = listUploadsByHotkey(context.state);
  const importedUploads: ImportedUpload[] = [];
  for (const [index, upload] of lmsExport.uploads.entries()) {
    signal.throwIfAborted();
    onProgress({ stage: "importing", done: index, total: lmsExport.uploads.length, message: upload.name });
    // The hotkey is derived from the chain's secret, so it does not identify the student.
    const signer = await context.chain.loadSigner({ name: "class", hotkey: upload.entrantKey });
    const { name, id = null, source } = upload;
    const result = await importUpload(context, upload, {
      ...options,
      signer,
      history: histories.get(signer.address) ?? [],
    });
    importedUploads.push({ name, id, source, hotkey: signer.address, ...result });
  }
  await publishEntries(context);
  return { competition: context.rulebook.competition, hand_ins: importedUploads, ignored: lmsExport.ignored };
}

async function importUpload(
  context: CompetitionContext,
  upload: Upload,
  { signer, history, onTime }: ImportOptions & { signer: Signer; history: StoredUpload[] },
): Promise<Pick<ImportedUpload, "outcome" | "reason" | "changed">> {
  await using temporaryDirectory = await createTemporaryDirectory(getArenaPaths(context.config.dir).scratch);
  const extracted = await extractUpload(temporaryDirectory.path, context, upload).catch(toRefusal);
  const contentDigest = isRefusal(extracted) ? computeSha256(extracted.refused) : extracted.digest;
  const currentUpload = history.findLast(isCounted);
  // A broken upload's digest is that of its refusal message, whose wording can differ between releases.
  const isSameBrokenUpload = (previous: StoredUpload) =>
    isRefusal(extracted) && previous.outcome === "broken" && previous.modifiedMs === upload.modifiedMs;
  const identicalUploads = history.filter(
    (previous) => previous.content === contentDigest || (previous !== currentUpload && isSameBrokenUpload(previous)),
  );
  if (currentUpload?.content === contentDigest)
    return { outcome: currentUpload.outcome, reason: currentUpload.reason, changed: false };
  // Only `modifiedMs` distinguishes a re-imported old export from a student who reverted to an earlier upload.
  if (currentUpload && identicalUploads.some(isCounted) && upload.modifiedMs <= currentUpload.modifiedMs)
    return { outcome: "superseded", reason: "previously imported, and replaced by a later upload", changed: false };

  const lateReason = getLateReason(context, upload, onTime);
  const result: UploadOutcome = lateReason
    ? { outcome: "late", reason: lateReason, entry: null }
    : await submitIfAllowed(context, signer, extracted);
  const { outcome, reason } = result;
  const isChanged = outcome === "entered" || outcome === "broken" || identicalUploads.at(-1)?.reason !== reason;
  const { name, id: studentId = null, modifiedMs } = upload;
  if (isChanged)
    insertUpload(context.state, {
      hotkey: signer.address,
      name,
      studentId,
      content: contentDigest,
      modifiedMs,
      ...result,
    });
  return { outcome, reason, changed: isChanged };
}

async function extractUpload(directory: string, context: CompetitionContext, upload: Upload): Promise<ExtractedEntry> {
  await using entry = await findEntry(upload.files, getSearchOptions(context));
  return {
    directory,
    paths: entry.files.map(({ path }) => path),
    digest: await extractEntry(entry.files, directory, context),
  };
}

function getLateReason(
  { rulebook, clock }: CompetitionContext,
  { submittedAt, isMarkedLate }: Upload,
  onTime = false,
): string | undefined {
  const { closes_at: closesAt } = rulebook;
  if (closesAt === null || (submittedAt?.getTime() ?? clock.nowMs()) <= Date.parse(closesAt)) return undefined;
  const closedMessage = `the competition closed at ${closesAt}`;
  if (submittedAt) return `submitted at ${submittedAt.toISOString()}, and ${closedMessage}`;
  if (isMarkedLate) return `marked late by the course system, and ${closedMessage}`;
  return onTime ? undefined : `imported after ${closedMessage}, without --on-time`;
}

async function submitIfAllowed(
  context: CompetitionContext,
  signer: Signer,
  extracted: ExtractedEntry | Refusal,
): Promise<UploadOutcome> {
  const hotkeyEntries = context.state.entries.listByHotkey(signer.address);
  const existingEntry = isRefusal(extracted)
    ? undefined
    : hotkeyEntries.findLast((entry) => entry.digest === extracted.digest && isSubmission(entry));
  if (existingEntry) return { outcome: "entered", reason: null, entry: existingEntry.id };
  if (!hasSubmissionLeft(context.rulebook, hotkeyEntries)) {
    const reason = `over the limit: submissions_per_hotkey is ${context.rulebook.submissions_per_hotkey}`;
    return {
      outcome: "over-limit",
      reason: isRefusal(extracted) ? `${reason}; also, ${extracted.refused}` : reason,
      entry: null,
    };
  }
  if (isRefusal(extracted)) return { outcome: "broken", reason: extracted.refused, entry: null };
  return { outcome: "entered", reason: null, entry: await submitEntry(context, signer, extracted) };
}

async function submitEntry(
  context: CompetitionContext,
  signer: Signer,
  { directory, paths, digest }: ExtractedEntry,
): Promise<number> {
  const { chain, hub, rulebook, state, signal } = context;
  const repo = `class/${signer.address.slice(1, 13)}`;
  const revision = await hub.upload({ repo, directory, paths, uploaderHotkey: signer.address, signal });
  await hub.publish(repo);
  const commitment = formatCommitment({ competition: rulebook.competition, repo, revision, digest });
  const { block } = await chain.commit(signer, commitment);
  // `closes_at` was already checked against the upload time, so it must not be applied to the block time.
  await ingestCommitments({ ...context, rulebook: { ...rulebook, closes_at: null } });
  const entry = state.entries.listByHotkey(signer.address).find((candidate) => candidate.block === block);
  if (!entry) throw new HarnessFault(`the commitment in block ${block} was not ingested; run the import again`);
  return entry.id;
}

/** Selects one competition for the whole export, so that a student who uploads the wrong files is in its standings. */
async function selectCompetition(
  { contexts }: Validator,
  uploads: Upload[],
  requestedName: string | undefined,
): Promise<CompetitionContext> {
  const candidates = contexts.filter(
    ({ rulebook }) => rulebook.competition === (requestedName ?? rulebook.competition),
  );
  if (candidates.length === 0) throw new InputError(`this arena does not run ${requestedName}`);
  if (candidates.length === 1) return candidates[0]!;
  const matches: CompetitionContext[] = [];
  for (const { files } of uploads) {
    if (matches.length >= DETECTION_SAMPLE_SIZE) break;
    for (const context of candidates) {
      try {
        await using _entry = await findEntry(files, getSearchOptions(context));
        matches.push(context);
      } catch (error) {
        if (!(error instanceof EntrantFault)) throw error;
      }
    }
  }
  const votes = matches.length > 0 ? matches : candidates.filter(({ state }) => listUploadsByHotkey(state).size > 0);
  const [largestGroup, secondGroup] = [...Map.groupBy(votes, (context) => context).values()].sort(
    (a, b) => b.length - a.length,
  );
  if (largestGroup && largestGroup.length > (secondGroup?.length ?? 0)) return largestGroup[0]!;
  const names = candidates.map(({ rulebook }) => rulebook.competition).join(" or ");
  throw new InputError(`cannot detect the competition from the uploads; pass --competition ${names}`);
}

function getSearchOptions({ config, rulebook, signal }: CompetitionContext): SearchOptions {
  const { plugin } = config.competitions.find((competition) => competition.plugin.rules.name === rulebook.competition)!;
  return { entryFiles: plugin.entryFiles, scratchDirectory: getArenaPaths(config.dir).scratch, signal };
}
