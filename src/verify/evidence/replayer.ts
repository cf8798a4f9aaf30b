import { pMapIterable } from "p-map";
import { type EntryCache, EntryMismatchError } from "../../arena/entry-cache.ts";
import { resolveModuleUrl } from "../../base/paths.ts";
import type { OnProgress } from "../../base/progress.ts";
import type { Rules } from "../../ladder/competition.ts";
import { SIDES, type UnitRecord } from "../../ladder/units.ts";
import type { LadderEvent } from "../../records/schemas.ts";
import { getKingAfterEvent } from "../../records/summary.ts";
import { openThreadPool } from "../../work/threads.ts";
import type { Workers } from "../../work/work.ts";
import { formatUnitLocation } from "../checks/event.ts";
import { type Findings, VerificationError } from "../findings.ts";
import type { EvidenceJob } from "./job.ts";

interface ReplayerOptions {
  location: string;
  /** Whether the competition's plugin has an evidence checker. */
  hasTraces: boolean;
  findings: Findings;
  signal: AbortSignal;
  onProgress: OnProgress;
}

/** An event that passed `checkRecords`, with its parsed settings. */
export interface ReplayInput {
  event: LadderEvent;
  settings: unknown;
  location: string;
}

/** Replays published traces on a thread pool. */
export class Replayer implements AsyncDisposable {
  private readonly options: ReplayerOptions;
  private readonly threads: Workers;

  constructor(options: ReplayerOptions) {
    this.options = options;
    this.threads = openThreadPool({
      url: resolveModuleUrl("./job", import.meta.url).href,
      options: { location: options.location },
    });
  }

  /** Checks that each unit matches its dealt unit, and that each trace reproduces the published outcome. */
  async replayEvent(replayInput: ReplayInput, rules: Rules): Promise<void> {
    const { event, settings } = replayInput;
    if (!(await this.canReplay(replayInput, "traces"))) return;
    const sides = SIDES.filter((side) => event[side]);
    const { competition } = event.rules;
    const seed = { duelId: event.duel_id!, entropy: event.seed };
    const deal = Array.from({ length: event.verdict!.rounds }, (_, round) =>
      rules.deal({ ...seed, round }, settings),
    ).flat();
    await this.checkUnits(replayInput, "replaying", (unit, index) => ({
      kind: "replay",
      competition,
      settings,
      unit,
      dealt: deal[index]!,
      sides,
    }));
    this.options.findings.checked.add("every trace, replayed against its outcome");
  }

  /** Checks that each entry's files match its digest, and that its weights produce each trace's actions. */
  async checkWeights(replayInput: ReplayInput, entryCache: EntryCache): Promise<void> {
    const { event, settings, location } = replayInput;
    const { findings } = this.options;
    const { competition } = event.rules;
    for (const side of SIDES) {
      const entry = event[side];
      if (!entry || entry.forfeit !== null) continue;
      const lookup = await entryCache.find(entry, settings).catch((error) => {
        throw error instanceof EntryMismatchError ? new VerificationError(location, error.message) : error;
      });
      if ("absent" in lookup) {
        findings.cannotCheck.add(`the entry ${entry.repo}: ${lookup.absent}`);
        continue;
      }
      findings.checked.add("each entry's files against its digest");
      if (!(await this.canReplay(replayInput, "actions"))) continue;
      const { dir: directory } = lookup;
      await this.checkUnits(replayInput, `checking ${entry.repo}`, (unit) => ({
        kind: "actions",
        competition,
        settings,
        unit,
        side,
        dir: directory,
      }));
      findings.checked.add("the recorded actions against each entry's weights");
    }
    await entryCache.evictAllExcept(getKingAfterEvent(event));
  }

  [Symbol.asyncDispose]() {
    return this.threads[Symbol.asyncDispose]();
  }

  private async canReplay({ event: { rules, benchmark }, settings }: ReplayInput, checkName: string): Promise<boolean> {
    if (!this.options.hasTraces) return false;
    const unsupportedReason = await this.runJob({ kind: "probe", competition: rules.competition, settings, benchmark });
    if (unsupportedReason) this.options.findings.cannotCheck.add(`${checkName}: ${unsupportedReason}`);
    return !unsupportedReason;
  }

  /** Consumes results in unit order, so the error names the first mismatching unit regardless of thread timing. */
  private async checkUnits(
    { event, location }: ReplayInput,
    stagePrefix: string,
    createJob: (unit: UnitRecord, index: number) => EvidenceJob,
  ) {
    const { units } = event;
    const stage = `${stagePrefix} in event ${event.event_id.slice(0, 8)}`;
    const concurrency = this.threads.slots;
    let doneCount = 0;
    for await (const mismatch of pMapIterable(units, (unit, index) => this.runJob(createJob(unit, index)), {
      concurrency,
      backpressure: 8 * concurrency,
    })) {
      if (mismatch) throw new VerificationError(formatUnitLocation(location, units[doneCount]!), mismatch);
      this.options.onProgress({ stage, done: ++doneCount, total: units.length });
    }
  }

  private runJob(input: EvidenceJob) {
    const control = { signal: this.options.signal, onProgress: () => {} };
    return this.threads.run({ input, needs: [], isExclusive: false }, control) as Promise<string | undefined>;
  }
}
