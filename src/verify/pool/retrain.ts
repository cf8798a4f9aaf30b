// `verify --retrain`, the only check that runs an entrant's code. It always uses the sandbox.
import { EntryMismatchError } from "../../arena/entry-cache.ts";
import { openStandaloneExecutor } from "../../arena/executors/standalone.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { admitDirectory } from "../../duel/admit.ts";
import type { ExecutionContext } from "../../duel/jobs.ts";
import { createMemoryJournal } from "../../duel/journal.ts";
import { UnitRunner } from "../../duel/runner.ts";
import { isRefusal, type Refusal, type Unit } from "../../ladder/competition.ts";
import type { CompetitionPlugin } from "../../ladder/plugin.ts";
import { listPoolDocuments } from "../../ladder/pool/settings.ts";
import { createUnitRecord, SIDES } from "../../ladder/units.ts";
import { estimateScore } from "../../ladder/verdict.ts";
import { getEventPath } from "../../records/layout.ts";
import type { EventSide, RetiredPool } from "../../records/schemas.ts";
import { getKingAfterEvent } from "../../records/summary.ts";
import type { JobControl } from "../../work/work.ts";
import type { IndexLine } from "../checks/index-lines.ts";
import { readEvent, type VerificationContext } from "../checks/records.ts";
import { type EntryOptions, openEntryCache } from "../evidence/entries.ts";
import { assertRecord, VerificationError } from "../findings.ts";
import { revealEvent } from "./retired.ts";

/** The default margin. Training under a time budget is not reproducible, so scores cannot be compared exactly. */
const DEFAULT_TOLERANCE_POINTS = 3;

type Job = ExecutionContext & JobControl;

export async function checkRetraining(
  context: VerificationContext,
  plugin: CompetitionPlugin,
  options: EntryOptions & { corpus?: string | undefined; tolerance?: number | undefined },
  { lines, retiredPools }: { lines: IndexLine[]; retiredPools: RetiredPool[] },
): Promise<void> {
  const { store, manifest, findings, signal, onProgress } = context;
  const { corpus, tolerance = DEFAULT_TOLERANCE_POINTS } = options;
  await using scratch = await createTemporaryDirectory();
  const entryCache = await openEntryCache(context, plugin, options, scratch.path);
  await using executor = await openStandaloneExecutor(plugin, {
    host: {},
    threads: 1,
    rules: async () => manifest!.rules,
  });
  const textDigests = new Set<string>();
  for (const { text } of retiredPools.flatMap(({ documents }) => documents))
    if (text !== undefined) textDigests.add(await executor.blobs.put(Buffer.from(text)));
  if (textDigests.size > 0) await plugin.setUp({}, onProgress);

  const artifacts = new Map<string, string | Refusal>();
  async function trainEntry(job: Job, side: EventSide, location: string): Promise<string | Refusal> {
    const lookup = await entryCache.find(side, job.rulebook.settings).catch((error) => {
      throw error instanceof EntryMismatchError ? new VerificationError(location, error.message) : error;
    });
    if ("absent" in lookup) return { refused: lookup.absent };
    const admission = await admitDirectory(job, executor.blobs, { directory: lookup.dir }, job);
    return isRefusal(admission) ? admission : admission.artifact;
  }

  const differences: number[] = [];
  for (const line of lines) {
    const location = getEventPath(line.summary.event_id);
    const event = revealEvent(plugin.rules, await readEvent(store, line), retiredPools, location);
    if (!event || !listPoolDocuments(event.rules.settings).every(({ sha256 }) => textDigests.has(sha256))) {
      findings.notChecked.add("the scores of events whose pool is live, or was retired without its text");
      continue;
    }
    const publishedSettings = plugin.rules.settings.parse(event.rules.settings);
    const settings = await plugin.createRetrainingSettings!(publishedSettings, corpus!, executor.blobs);
    // `isVoid` tests for the key `void`, which a record always has.
    const units = event.units.flatMap(({ void: isVoid, ...unit }) => (isVoid ? [] : unit));
    for (const sideName of SIDES) {
      const side = event[sideName];
      if (!side || side.forfeit !== null || units.length === 0) continue;
      const job: Job = {
        ...executor,
        rulebook: { ...event.rules, settings },
        signal,
        onProgress: (progress) => onProgress({ ...progress, stage: `retraining ${side.repo}: ${progress.stage}` }),
      };
      const cacheKey = JSON.stringify([side.weights_sha256, executor.competition.basis?.(settings)]);
      const artifact = artifacts.get(cacheKey) ?? (await trainEntry(job, side, location));
      artifacts.set(cacheKey, artifact);
      const points = typeof artifact === "string" ? await scoreArtifact(job, artifact, units) : artifact;
      if (typeof points !== "number") {
        findings.cannotCheck.add(`the score of ${side.repo}, which was not retrained and scored: ${points.refused}`);
        continue;
      }
      const publishedPoints = 100 * event.scores[sideName]!.average!;
      differences.push(Math.abs(points - publishedPoints));
      assertRecord(
        differences.at(-1)! <= tolerance,
        location,
        `${side.repo} scored ${publishedPoints.toFixed(2)} points, but ${points.toFixed(2)} after retraining, exceeding --tolerance ${tolerance}; if its training is limited by time, use a machine like the validator's`,
      );
    }
    await entryCache.evictAllExcept(getKingAfterEvent(event));
  }
  if (differences.length > 0)
    findings.checked.add(
      `${differences.length} scores by retraining, within a tolerance of ${tolerance} points (largest difference: ${Math.max(...differences).toFixed(2)})`,
    );
  else
    findings.cannotCheck.add(
      "any score by retraining, which requires a pool retired with --publish-text, and its entries",
    );
}

/** Returns the score in points. */
async function scoreArtifact(job: Job, artifact: string, units: Unit[]): Promise<number | Refusal> {
  const { rules } = job.competition;
  const runner = new UnitRunner({ ...job, journal: createMemoryJournal() });
  const outcomes = await runner.play("entry", artifact, units, { voidCount: 0, unitCount: units.length });
  const forfeit = runner.getForfeitReason("entry");
  if (forfeit !== null) return { refused: forfeit };
  const records = units.map((unit, index) =>
    createUnitRecord(rules, { round: 0, dealtUnit: unit, preparedUnit: unit, king: outcomes[index] }),
  );
  return 100 * estimateScore(rules, records, "king")!.mean;
}
