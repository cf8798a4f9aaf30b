/** A progress report from a long-running operation. */
export interface Progress {
  stage: string;
  done?: number;
  total?: number;
  message?: string;
}

export type OnProgress = (progress: Progress) => void;

export function describeProgress({ stage, done, total, message }: Progress): string {
  const count = [done, total]
    .filter((number) => number !== undefined)
    .map(Math.round)
    .join("/");
  return [stage, count, message].filter(Boolean).join(" ");
}

/** Forwards the first report of each stage immediately, and later ones at most once per `intervalMs`. */
export function throttleProgress(onProgress: OnProgress, intervalMs = 5000): OnProgress {
  let lastReport = { stage: "", timeMs: 0 };
  return (progress) => {
    if (progress.stage === lastReport.stage && Date.now() - lastReport.timeMs < intervalMs) return;
    lastReport = { stage: progress.stage, timeMs: Date.now() };
    onProgress(progress);
  };
}
