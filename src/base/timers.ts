import { setTimeout } from "node:timers/promises";

/** Node fires a timer immediately if its delay exceeds this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Rejects with `signal.reason` on abort. Node's own timer wraps the reason in an `AbortError`, losing its blame. */
export function sleep(durationMs: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(durationMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
}
