import { InputError } from "../base/faults.ts";
import { createTemporaryDirectory } from "../base/files/temporary-directory.ts";
import type { OnProgress } from "../base/progress.ts";
import type { CompetitionPlugin } from "../ladder/plugin.ts";
import { getEventPath, getIndexFileNumber, getIndexPath, MANIFEST_PATH, RUNNING_PATH } from "../records/layout.ts";
import { readStore } from "../records/reader.ts";
import type { Manifest } from "../records/schemas.ts";
import type { IndexLine } from "./checks/index-lines.ts";
import { checkRecords, readEvent, type VerificationContext } from "./checks/records.ts";
import { readManifest } from "./checks/signed-files.ts";
import { assertRecord, type Findings } from "./findings.ts";
import { checkRetiredPools } from "./pool/retired.ts";

/** Supplied by the command line and the library's wrapper, and not part of the public options. */
export interface VerifyHooks {
  /** Returns the plugin for a store's competition name, or throws an InputError. */
  getCompetition(name: string): CompetitionPlugin;
  /** Called before any check if `weights` will run a network, so that the caller can set up libtorch. */
  beforeTensors?: (() => Promise<unknown>) | undefined;
}

export interface StoreOptions extends VerifyHooks {
  /** The address that must have signed the store. */
  signer?: string | undefined;
  /** The hash of an index line that the store must still contain. */
  head?: string | undefined;
  replay?: boolean | undefined;
  weights?: boolean | undefined;
  /** Trains the entries again on `corpus`, and checks their scores to within `tolerance` points. */
  retrain?: boolean | undefined;
  corpus?: string | undefined;
  tolerance?: number | undefined;
  /** A network name, a node URL, or the directory of an arena with a local chain. */
  chain?: string | undefined;
  /** For `weights` and `retrain`: `hub` is a hub URL or an arena directory, and `entries` are local entry directories. */
  hub?: string | undefined;
  entries?: string[] | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: OnProgress | undefined;
}

/** Throws a `VerificationError` or `CorruptRecordError` at the first failed check. */
export async function checkStore(
  location: string,
  options: StoreOptions,
  eventFilter: VerificationContext["eventFilter"],
  findings: Findings,
) {
  const { signer, signal = new AbortController().signal, onProgress = () => {} } = options;
  const store = readStore(location);
  const manifest = await readManifest(store);
  if (signer || options.head)
    assertRecord(
      manifest,
      MANIFEST_PATH,
      "--signer and --head require a signed store, but the manifest is missing or has no signer",
    );
  if (signer)
    assertRecord(
      manifest?.signer === signer,
      MANIFEST_PATH,
      `the store is signed by ${manifest?.signer}, not by ${signer}`,
    );
  const plugin = manifest && findPlugin(options, manifest.competition);
  if (options.weights && hasTraces(plugin)) await options.beforeTensors?.();
  const context: VerificationContext = {
    store,
    manifest,
    rules: plugin?.rules,
    eventFilter,
    findings,
    signal,
    onProgress,
  };
  const lines = await checkRecords(context);
  if (signer) findings.checked.add("that the signer matches --signer");
  if (options.head) checkPinnedHead(options.head, lines, findings);
  const selectedLines = lines.filter(({ summary }) => summary.kind !== "vacate" && eventFilter?.(summary) !== false);
  const retiredPools = await checkRetiredPools(context, selectedLines);
  if (options.chain) await checkChain(context, options.chain, selectedLines);
  if (options.replay || options.weights) {
    if (plugin) await checkEvidence(context, plugin, options, selectedLines);
    else if (!manifest) findings.cannotCheck.add("traces and weights, since Attune publishes no actions");
  }
  if (options.retrain && plugin?.createRetrainingSettings) {
    const { checkRetraining } = await import("./pool/retrain.ts");
    await checkRetraining(context, plugin, options, { lines: selectedLines, retiredPools });
  }
  for (const skippedCheck of listSkippedChecks(manifest, hasTraces(plugin), options))
    findings.notChecked.add(skippedCheck);
  if (eventFilter) findings.notChecked.add("the other events' files, the reward split and the entries");
  return { manifest, lines };
}

/** Undefined if this version or build of Tiltyard has no competition called `name`. */
export function findPlugin(hooks: VerifyHooks, name: string): CompetitionPlugin | undefined {
  try {
    return hooks.getCompetition(name);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

function hasTraces(plugin: CompetitionPlugin | undefined): boolean {
  return plugin?.loadEvidenceChecker !== undefined;
}

function checkPinnedHead(head: string, lines: IndexLine[], findings: Findings): void {
  const seq = lines.findIndex((line) => line.hash === head) + 1;
  const location = getIndexPath(getIndexFileNumber(lines.length + 1));
  assertRecord(
    seq,
    location,
    `the index ends at event ${lines.length} and has no line with hash ${head}: it was truncated or rewritten`,
  );
  findings.checked.add(`that --head is the hash of event ${seq}`);
  if (seq < lines.length) findings.notes.push(`the store has grown by ${lines.length - seq} events since --head`);
}

async function checkChain(
  { store, manifest, findings, onProgress }: VerificationContext,
  chainLocation: string,
  lines: IndexLine[],
): Promise<void> {
  const { checkOnChain, openNamedChain } = await import("./checks/chain.ts");
  await using chain = await openNamedChain(chainLocation, manifest?.chain ?? undefined);
  for (const [index, line] of lines.entries()) {
    onProgress({ stage: "asking the chain", done: index, total: lines.length });
    await checkOnChain(chain, await readEvent(store, line), getEventPath(line.summary.event_id), findings);
  }
}

async function checkEvidence(
  context: VerificationContext,
  plugin: CompetitionPlugin,
  options: StoreOptions,
  lines: IndexLine[],
): Promise<void> {
  const { store, findings, signal, onProgress } = context;
  const { Replayer } = await import("./evidence/replayer.ts");
  const { openEntryCache } = await import("./evidence/entries.ts");
  await using temporaryDirectory = await createTemporaryDirectory();
  await using replayer = new Replayer({
    location: store.location,
    hasTraces: hasTraces(plugin),
    findings,
    signal,
    onProgress,
  });
  const entryCache = options.weights
    ? await openEntryCache(context, plugin, options, temporaryDirectory.path)
    : undefined;
  for (const line of lines) {
    const event = await readEvent(store, line);
    const { success, data: settings } = plugin.rules.settings.safeParse(event.rules.settings);
    // `checkEvent` has already added these settings to `findings.cannotCheck`.
    if (!success) continue;
    const replayInput = { event, location: getEventPath(event.event_id), settings };
    if (options.replay) await replayer.replayEvent(replayInput, plugin.rules);
    if (entryCache) await replayer.checkWeights(replayInput, entryCache);
  }
}

/** Lists the checks that this kind of store does not support, or that the options did not request. */
function listSkippedChecks(
  manifest: Manifest | undefined,
  hasEvidence: boolean,
  { signer, head, chain, replay, weights, retrain }: StoreOptions,
): string[] {
  const skippedChecks: (string | false)[] = [];
  if (manifest) {
    skippedChecks.push(
      !signer && "that the signer is the expected validator (--signer)",
      !head && "that no newer events were removed (--head)",
      manifest.chain?.network === "local" && "that nobody chose the seeds: a local chain's operator makes its blocks",
      manifest.chain === null && "the seed, which the operator of a standalone duel chooses",
      manifest.chain !== null && !chain && "seeds and commitments against the chain (--chain)",
      hasEvidence && !replay && "that the traces reproduce the outcomes (--replay)",
      hasEvidence && !weights && "that the entries produce the recorded actions, or lack of actions (--weights)",
      hasEvidence
        ? "that clips show their traces"
        : !retrain && "each unit's score, which was measured on private text or has no trace",
      "why a unit was void, a side forfeited or an entry was refused",
      manifest.chain !== null && "that every commitment was processed, within the submission limit and the deadline",
      manifest.chain !== null && "the queue's order, and entry fields that appear in no event",
      `${RUNNING_PATH}, which is not signed`,
    );
  } else {
    skippedChecks.push(
      "the store's author and completeness: Attune signs nothing",
      "the outcomes: Attune publishes no actions or demonstration seeds",
      "the rules: Attune's published ones are assumed",
      !chain && "seeds against the chain (--chain)",
    );
  }
  return skippedChecks.filter((skippedCheck) => skippedCheck !== false);
}
