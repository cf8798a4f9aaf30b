import { sleep } from "./timers.ts";

const RETRY_BACKOFF = { initialMs: 100, maxMs: 3000 };

/** The delay after `failureCount` consecutive failures: 0 for none, then `initialMs`, doubling up to `maxMs`. */
export function computeBackoffMs(failureCount: number, { initialMs, maxMs }: { initialMs: number; maxMs: number }) {
  return failureCount === 0 ? 0 : Math.min(initialMs * 2 ** (failureCount - 1), maxMs);
}

/** Retries `operation` while it throws an instance of `retryableError`, until `signal` aborts. */
export async function retryWithBackoff<Result>(
  retryableError: new (...args: never[]) => Error,
  operation: () => Promise<Result>,
  { signal, onOutage }: { signal: AbortSignal; onOutage?(error: Error): void },
): Promise<Result> {
  for (let failureCount = 1; ; failureCount++) {
    try {
      return await operation();
    } catch (error) {
      if (!(error instanceof retryableError)) throw error;
      onOutage?.(error);
    }
    await sleep(computeBackoffMs(failureCount, RETRY_BACKOFF), signal);
  }
}
