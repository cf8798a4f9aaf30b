import type { RunClock } from "../base/clock/run-clock.ts";
import { MAX_TIMER_MS } from "../base/timers.ts";

/**
 * Returns a signal that aborts with `reason` after `timeoutSeconds` or on disposal, and also when `parent` aborts. A
 * `reason` that blames the entry requires a `clock`, so that the host's stalls do not count.
 */
export function createDeadline(
  timeoutSeconds: number,
  reason: Error,
  parent?: AbortSignal,
  clock?: RunClock,
): { signal: AbortSignal } & Disposable {
  const controller = new AbortController();
  const timeoutMs = Math.min(Math.max(timeoutSeconds, 0) * 1000, MAX_TIMER_MS);
  const abort = (stall?: Error) => controller.abort(stall ?? reason);
  const timer = clock ? clock.setTimeout(timeoutMs, abort) : setTimeout(abort, timeoutMs);
  return {
    signal: combineSignals(controller.signal, parent),
    [Symbol.dispose]() {
      timer[Symbol.dispose]();
      controller.abort(reason);
    },
  };
}

export function combineSignals(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}

/** Returns a function that gives the elapsed seconds, rounded to milliseconds. With a `clock`, excludes stalls. */
export function startStopwatch(clock?: RunClock): () => number {
  const getNowMs = () => clock?.getElapsedMs() ?? performance.now();
  const startMs = getNowMs();
  return () => Math.max(0, Math.round(getNowMs() - startMs)) / 1000;
}
