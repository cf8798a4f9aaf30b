import pMap from "p-map";
import { describeProgress, type Progress } from "../base/progress.ts";
import { type Forfeit, isForfeit, isVoid, type Outcome, type Unit, type Void } from "../ladder/competition.ts";
import type { UnitRecord } from "../ladder/units.ts";
import { isMaxVoidExceeded } from "../ladder/verdict.ts";
import { listUnitFiles } from "../records/layout.ts";
import type { JobControl } from "../work/work.ts";
import { type ExecutionContext, runJob } from "./jobs.ts";
import type { Journal } from "./journal.ts";

/** `stage` is `materializing`, `evaluating` or `publishing`; `job` is a running job's own progress. */
export type DuelProgress = Progress & { player?: string; job?: Progress };

export interface RunnerOptions extends ExecutionContext {
  journal: Journal;
  signal: AbortSignal;
  onProgress(progress: DuelProgress): void;
}

const TIMEOUT_VOID: Void = { void: "not played: the duel's work time exceeded duel_seconds" };
const MAX_VOID_EXCEEDED: Void = { void: "not played: the fraction of void units exceeded max_void" };

/** Runs units on workers and journals each result as it arrives. A journaled job is never run again. */
export class UnitRunner {
  private readonly options: RunnerOptions;

  constructor(options: RunnerOptions) {
    this.options = options;
  }

  /** Prepares each unit once for all players. Stops early when the void fraction exceeds `max_void`. */
  async prepare(dealtUnits: Unit[], voidCounts: VoidCounts): Promise<(Unit | Void)[]> {
    if (!this.options.competition.prepare) return dealtUnits;
    const getJournalKey = (unit: Unit) => `ready/${unit.unit_id}`;
    return this.runWithLimits(
      { stage: "materializing" },
      dealtUnits,
      getJournalKey,
      1,
      voidCounts,
      async ([unit], control) => {
        const { value, workMs } = await runJob(this.options, { kind: "prepare", unit: unit! }, control);
        this.options.journal.put([[getJournalKey(unit!), value]], workMs);
      },
    );
  }

  /** Returns one player's outcomes. A player that forfeits, in this call or an earlier one, fails every unit. */
  async play(player: string, artifact: string, units: Unit[], voidCounts: VoidCounts): Promise<(Outcome | Void)[]> {
    const { competition, journal } = this.options;
    const getJournalKey = (unit: Unit) => `${player}/${unit.unit_id}`;
    const batchSize = competition.batch === "all" ? units.length : competition.batch;
    const outcomes = await this.runWithLimits<Unit, Outcome>(
      { stage: "evaluating", player },
      units,
      getJournalKey,
      batchSize,
      voidCounts,
      async (batch, control) => {
        if (this.getForfeitReason(player) !== null) return;
        const request = { kind: "play", artifact, units: batch } as const;
        let result = await runJob(this.options, request, control);
        // A king's forfeit counts only if it repeats in a new job, with a new sandbox and rehashed files.
        if (player === "king" && isForfeit(result.value))
          result = await runJob(this.options, { ...request, isRepeat: true }, control);
        const { value, workMs } = result;
        if (isForfeit(value)) return recordForfeit(journal, player, value.forfeit);
        if (value.length !== batch.length)
          throw new Error(`play returned ${value.length} outcomes for ${batch.length} units`);
        journal.put(
          batch.map((unit, index) => [getJournalKey(unit), value[index]]),
          workMs,
        );
      },
    );
    const forfeit = this.getForfeitReason(player);
    return forfeit === null ? outcomes : units.map((unit) => competition.rules.failed(unit, "forfeit"));
  }

  /** Returns `units` with a clip digest added for each trace. */
  async illustrate(units: UnitRecord[]): Promise<UnitRecord[]> {
    const { competition, journal } = this.options;
    if (!competition.illustrate) return units;
    const getJournalKey = (trace: string) => `clip/${trace}`;
    const listTraces = (unit: UnitRecord) =>
      unit.void ? [] : listUnitFiles(unit).filter(({ field }) => field.endsWith("trace"));
    const traces = new Set(units.flatMap(listTraces).map(({ digest }) => digest));
    await this.runPendingBatches({ stage: "publishing" }, [...traces], getJournalKey, 1, async ([trace], control) => {
      const { value } = await runJob(this.options, { kind: "illustrate", trace: trace! }, control);
      journal.put([[getJournalKey(trace!), value]], 0);
    });
    return units.map((unit) => {
      const clips = listTraces(unit).map(({ field, digest }) => [
        field.replace(/trace$/, "video"),
        journal.get(getJournalKey(digest)),
      ]);
      return { ...unit, ...Object.fromEntries(clips) };
    });
  }

  getForfeitReason(player: string): string | null {
    return this.options.journal.get<Forfeit>(`forfeit/${player}`)?.forfeit ?? null;
  }

  /** `runPendingBatches`, limited by `duel_seconds` and `max_void`. Units skipped because of either limit are void. */
  private async runWithLimits<Item extends Unit, Result extends object>(
    baseProgress: DuelProgress,
    units: Item[],
    getJournalKey: (unit: Item) => string,
    batchSize: number,
    voidCounts: VoidCounts,
    executeBatch: (batch: Item[], control: JobControl) => Promise<void>,
  ): Promise<(Result | Void)[]> {
    const { journal, rulebook } = this.options;
    const countVoids = (batch: Item[]) => batch.filter((unit) => isVoid(journal.get(getJournalKey(unit)) ?? {})).length;
    let voidCount = voidCounts.voidCount + countVoids(units);
    const getStopReason = () => {
      if (isMaxVoidExceeded(voidCount, voidCounts.unitCount, rulebook.max_void)) return MAX_VOID_EXCEEDED;
      return journal.getWorkMs() > rulebook.duel_seconds * 1000 ? TIMEOUT_VOID : undefined;
    };
    await this.runPendingBatches(baseProgress, units, getJournalKey, batchSize, async (batch, control) => {
      if (getStopReason()) return;
      await executeBatch(batch, control);
      voidCount += countVoids(batch);
    });
    return units.map((unit) => journal.get<Result | Void>(getJournalKey(unit)) ?? getStopReason() ?? TIMEOUT_VOID);
  }

  /** Runs the items that are not in the journal. After an error, jobs in flight still finish and are journaled. */
  private async runPendingBatches<Item>(
    baseProgress: DuelProgress,
    items: Item[],
    getJournalKey: (item: Item) => string,
    batchSize: number,
    executeBatch: (batch: Item[], control: JobControl) => Promise<void>,
  ): Promise<void> {
    const { journal, workers, signal, onProgress } = this.options;
    const pendingItems = items.filter((item) => journal.get(getJournalKey(item)) === undefined);
    const batches = [...Map.groupBy(pendingItems, (_, index) => Math.floor(index / batchSize)).values()];
    let doneCount = items.length - pendingItems.length;
    const reportProgress = (job?: Progress) =>
      onProgress({
        ...baseProgress,
        done: doneCount,
        total: items.length,
        ...(job && { job, message: describeProgress(job) }),
      });
    const control = { signal, onProgress: reportProgress };
    const errors: unknown[] = [];
    reportProgress();
    const runBatch = async (batch: Item[]) => {
      if (errors.length > 0) return;
      await executeBatch(batch, control);
      doneCount += batch.length;
      reportProgress();
    };
    await pMap(batches, (batch) => runBatch(batch).catch((error) => errors.push(error)), {
      concurrency: workers.slots,
    });
    if (errors.length > 0) throw errors[0];
  }
}

/** The void units and the dealt units so far, over all rounds. */
export interface VoidCounts {
  voidCount: number;
  unitCount: number;
}

/** A later forfeit does not overwrite the first reason. */
export function recordForfeit(journal: Journal, player: string, reason: string): void {
  if (journal.get(`forfeit/${player}`) === undefined) journal.put([[`forfeit/${player}`, { forfeit: reason }]], 0);
}
