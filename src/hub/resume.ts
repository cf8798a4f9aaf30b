import { computeBackoffMs } from "../base/retry.ts";
import { sleep } from "../base/timers.ts";
import { HubOutage } from "./hub.ts";

export interface ResponseBody {
  /** The file offset of the first byte in `chunks`. */
  startOffset: number;
  chunks: AsyncIterable<Uint8Array>;
}

/** The limit on consecutive attempts that receive no new byte. */
const MAX_FAILURE_COUNT = 5;
const RESUME_BACKOFF = { initialMs: 100, maxMs: 3000 };

/**
 * Streams a file, and after a dropped or stalled connection calls `requestRange` for the remaining bytes. A failure of
 * the first request is thrown at once.
 */
export async function streamWithResume(
  requestRange: (range?: string) => Promise<ResponseBody>,
  signal: AbortSignal | undefined,
): Promise<AsyncIterable<Uint8Array>> {
  let body: ResponseBody | undefined = await requestRange();
  return (async function* () {
    let [receivedBytes, failureCount] = [0, 0];
    for (;;) {
      try {
        body ??= await requestRange(`bytes=${receivedBytes}-`);
        // A server may ignore `Range` and start again at offset 0.
        let offset = body.startOffset;
        for await (const chunk of body.chunks) {
          if (!(offset <= receivedBytes)) throw new HubOutage("server", "the Hub sent an invalid Content-Range");
          const newBytes = chunk.subarray(receivedBytes - offset);
          offset += chunk.length;
          if (newBytes.length === 0) continue;
          receivedBytes = offset;
          failureCount = 0;
          yield newBytes;
        }
        return;
      } catch (error) {
        const isTransient = error instanceof HubOutage && ["network", "server"].includes(error.reason);
        if (!isTransient || ++failureCount >= MAX_FAILURE_COUNT) throw error;
      }
      body = undefined;
      await sleep(computeBackoffMs(failureCount, RESUME_BACKOFF), signal);
    }
  })();
}
