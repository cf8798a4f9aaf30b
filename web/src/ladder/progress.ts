import type { ProgressRecord } from "../../../src/records/schemas.ts";
import { getElapsedSeconds } from "../format.ts";

/** The completed fraction (0 to 1) of `step`, or else of the phase. Undefined if the phase has no counter. */
export function computePhaseFraction({ phase, kind, progress, step }: ProgressRecord): number | undefined {
  if (step?.total) return Math.min(1, step.done / step.total);
  if (!progress.units || (phase !== "materializing" && phase !== "evaluating")) return undefined;
  if (phase === "materializing") return progress.demonstrations / progress.units;
  return (progress.king + progress.challenger) / (progress.units * (kind === "duel" ? 2 : 1));
}

/** Extrapolates the remaining time of the step or phase from its mean rate so far. */
export function estimateRemainingSeconds(running: ProgressRecord, nowMs: number): number | undefined {
  const fraction = computePhaseFraction(running);
  const elapsedSeconds = getElapsedSeconds(running.phase_started_at ?? running.started_at, running.updated_at);
  if (!fraction || fraction >= 1 || elapsedSeconds < 2) return undefined;
  const remainingSeconds =
    (elapsedSeconds * (1 - fraction)) / fraction - Math.max(0, getElapsedSeconds(running.updated_at, nowMs));
  return remainingSeconds > 0 ? remainingSeconds : undefined;
}
