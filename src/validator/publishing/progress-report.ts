import { describeProgress, type Progress } from "../../base/progress.ts";
import type { DuelProgress } from "../../duel/runner.ts";
import type { Ref } from "../../ladder/ids.ts";
import { formatTimestamp, type ProgressRecord } from "../../records/schemas.ts";
import { pickRefFields } from "../../records/summary.ts";
import type { CompetitionContext } from "../context.ts";
import type { AdmissionProgress } from "../queue/admission.ts";

const MIN_WRITE_INTERVAL_MS = 500;
const HEARTBEAT_INTERVAL_MS = 30_000;
const WITHHELD_PROGRESS = {
  phase: "evaluating",
  side: null,
  step: null,
  message: "progress on the private pool is not published",
  progress: { units: 0, demonstrations: 0, challenger: 0, king: 0 },
} as const;

type RunningState = Omit<ProgressRecord, "schema" | "phase_started_at">;

/** Updates `running.json` and the operator's progress line during one challenge. */
export class ProgressReporter {
  private readonly context: CompetitionContext;
  private running: RunningState;
  private lastWriteAtMs = -Infinity;
  private pendingWrite: Promise<void> = Promise.resolve();
  /** Set while progress is withheld. */
  private heartbeat: NodeJS.Timeout | undefined;

  constructor(context: CompetitionContext, entry: Ref, king: Ref | undefined) {
    const now = formatTimestamp(new Date(context.clock.nowMs()));
    this.context = context;
    this.running = {
      event_id: null,
      kind: king ? "duel" : "genesis",
      king: king ? pickRefFields(king) : null,
      challenger: pickRefFields(entry),
      phase: "fetching",
      side: null,
      current: null,
      message: null,
      started_at: now,
      updated_at: now,
      progress: { units: 0, demonstrations: 0, challenger: 0, king: 0 },
      outcome: null,
    };
  }

  readonly admissionProgress: AdmissionProgress = {
    onFetchProgress: (progress) => this.reportJobProgress("fetching", progress),
    onCheckProgress: (progress) => this.reportJobProgress("checking", progress),
  };

  readonly onDuelProgress = ({ stage, player, done = 0, total = 0, message, job }: DuelProgress): void => {
    const side = (player ?? null) as RunningState["side"];
    const progress = { ...this.running.progress };
    if (stage === "materializing")
      Object.assign(progress, { units: total, demonstrations: done, king: 0, challenger: 0 });
    if (side) Object.assign(progress, { units: Math.max(progress.units, total), [side]: done });
    const step = stage === "publishing" ? { done, total } : toStepProgress(job);
    this.update(
      { phase: stage as RunningState["phase"], side, progress, step, message: message ?? null },
      { done, total },
    );
  };

  setEventId(eventId: string): void {
    this.running.event_id = eventId;
  }

  /** Until `finish`, only a timer writes `running.json`: an entry that has read the pool controls its progress. */
  withholdProgress(): void {
    this.update(WITHHELD_PROGRESS, {});
    const running = this.running;
    const writeHeartbeat = () =>
      this.write({ ...running, updated_at: formatTimestamp(new Date(this.context.clock.nowMs())) });
    this.heartbeat ??= setInterval(writeHeartbeat, HEARTBEAT_INTERVAL_MS).unref();
  }

  async finish(phase: "done" | "failed", outcome: string): Promise<void> {
    if (this.heartbeat) this.running.progress = WITHHELD_PROGRESS.progress;
    clearInterval(this.heartbeat);
    this.heartbeat = undefined;
    this.update({ phase, outcome, side: null, message: null, step: null }, {});
    await this.pendingWrite;
  }

  private reportJobProgress(phase: RunningState["phase"], progress: Progress): void {
    this.update(
      { phase, step: toStepProgress(progress), message: progress.stage === phase ? null : describeProgress(progress) },
      {},
    );
  }

  private update(change: Partial<RunningState>, counts: Pick<Progress, "done" | "total">): void {
    const { clock, rulebook, onProgress } = this.context;
    const previous = this.running;
    const nowMs = clock.getMonotonicMs();
    this.running = { ...previous, ...change, updated_at: formatTimestamp(new Date(clock.nowMs())) };
    const { phase, side, challenger, message, outcome } = this.running;
    const stage = `${rulebook.competition} ${challenger?.repo}: ${outcome ?? phase}${side && previous.king ? ` ${side}` : ""}`;
    onProgress({ stage, ...counts, ...(message && { message }) });
    if (this.heartbeat) return;
    if (phase === previous.phase && side === previous.side && nowMs - this.lastWriteAtMs < MIN_WRITE_INTERVAL_MS)
      return;
    this.lastWriteAtMs = nowMs;
    this.write(this.running);
  }

  private write(running: RunningState): void {
    const { store, log } = this.context;
    // A failed write must not abort the duel.
    this.pendingWrite = store
      .publishRunning(running)
      .catch((error) => log.warn({ err: error }, "running.json was not written"));
  }
}

function toStepProgress({ done, total }: Partial<Progress> = {}): RunningState["step"] {
  return done !== undefined && total !== undefined ? { done, total } : null;
}
