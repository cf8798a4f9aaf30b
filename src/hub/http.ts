import { getErrorMessage, HarnessFault, InputError } from "../base/faults.ts";
import { HubOutage } from "./hub.ts";
import { type ResponseBody, streamWithResume } from "./resume.ts";

/** The Hub responded that the resource does not exist or is not accessible. */
export class HubNotFoundError extends HarnessFault {
  override name = "HubNotFoundError";
}

/** The storage server that the Hub redirected to denied the request: the object was deleted, or the server is faulty. */
export class ObjectDeniedError extends HubOutage {}

export interface HubHttp {
  /**
   * A `fetch` for `@huggingface/hub`, whose own errors omit the headers that distinguish an outage from a not-found.
   */
  createFetch(signal?: AbortSignal): typeof fetch;
  /** Streams the response body, with an idle timeout and no overall timeout. `range` is a `Range` header's value. */
  requestBody(url: string, range: string | undefined, signal?: AbortSignal): Promise<ResponseBody>;
  /** Streams a whole file, and resumes after a dropped or stalled connection. */
  streamFile(url: string, signal?: AbortSignal): Promise<AsyncIterable<Uint8Array>>;
}

/** A request's timeout grows with its body's size at this rate. */
const MIN_UPLOAD_BYTES_PER_MS = 20;

/** Multiplies `timeoutMs` for a commit, which the Hub may process for 60 s before it responds. */
const COMMIT_TIMEOUT_FACTOR = 4;

const NOT_FOUND_CODES = ["RepoNotFound", "RevisionNotFound", "EntryNotFound", "GatedRepo"];

export function createHubHttp({ url, token, timeoutMs }: { url: string; token?: string; timeoutMs: number }): HubHttp {
  const { origin, host } = new URL(url);
  const redactToken = (text: string) => (token ? text.replaceAll(token, "[token]") : text).slice(0, 300);

  /** `withTimeout` covers only network waits, so that a slow disk does not cause a Hub timeout. */
  function createRequestScope(signal: AbortSignal | undefined, idleTimeoutMs: number) {
    const abortController = new AbortController();
    async function withTimeout<Result>(operation: () => Promise<Result>): Promise<Result> {
      const timer = setTimeout(() => abortController.abort(), idleTimeoutMs);
      try {
        return await operation();
      } catch (error) {
        signal?.throwIfAborted();
        if (abortController.signal.aborted)
          throw new HubOutage("network", `${host} timed out after ${idleTimeoutMs / 1000} s without data`);
        const cause = error instanceof Error ? (error.cause ?? error) : error;
        throw new HubOutage("network", `${host} cannot be reached: ${redactToken(getErrorMessage(cause))}`);
      } finally {
        clearTimeout(timer);
      }
    }
    async function sendRequest(target: string, init: RequestInit = {}): Promise<Response> {
      const combinedSignal = AbortSignal.any(
        [abortController.signal, signal, init.signal].filter((candidate) => candidate instanceof AbortSignal),
      );
      const response = await withTimeout(() => fetch(target, { ...init, signal: combinedSignal }));
      if (response.ok) return response;
      await withTimeout(async () => response.body?.cancel());
      throw createResponseError(response, init.method ?? "GET");
    }
    return { withTimeout, sendRequest, abort: () => abortController.abort() };
  }

  function createResponseError({ status, headers, url: responseUrl }: Response, method: string): Error {
    const serverMessage = redactToken(headers.get("x-error-message") ?? "");
    const message = `${host} returned HTTP ${status}${serverMessage && `: ${serverMessage}`}`;
    if (status === 429) return new HubOutage("rate-limit", `${message} (rate limit)`, parseRetryAfterMs(headers));
    // An error from a redirect target (the LFS server) implies nothing about the repository.
    const isFromStorage = new URL(responseUrl).origin !== origin;
    if (isFromStorage && [403, 404, 410].includes(status)) return new ObjectDeniedError("server", message);
    if (status >= 500 || isFromStorage) return new HubOutage("server", message, parseRetryAfterMs(headers));
    if (status === 401 && /invalid credentials|expired/i.test(serverMessage))
      return new HubOutage("token", `${host} rejected the token in HF_TOKEN or from "hf auth login": ${serverMessage}`);
    if (method !== "GET") {
      const isDenied = status >= 401 && status <= 404;
      return new InputError(isDenied ? `${message}; HF_TOKEN must allow writing to this repository` : message);
    }
    if (status === 410) return new ObjectDeniedError("server", message);
    const hasNotFoundCode = NOT_FOUND_CODES.includes(headers.get("x-error-code") ?? "");
    const isWithdrawn = status === 451 || (status === 403 && /disabled/i.test(serverMessage));
    return hasNotFoundCode || isWithdrawn || status === 401 || status === 404
      ? new HubNotFoundError(message)
      : new HubOutage("server", message);
  }

  const http: HubHttp = {
    createFetch: (signal) => async (target, init) => {
      const bodyBytes = init?.body instanceof Blob ? init.body.size : String(init?.body ?? "").length;
      const isCommit = init?.method === "POST" && /\/commit\/[^/]+$/.test(String(target));
      const { sendRequest, withTimeout } = createRequestScope(
        signal,
        timeoutMs * (isCommit ? COMMIT_TIMEOUT_FACTOR : 1) + Math.floor(bodyBytes / MIN_UPLOAD_BYTES_PER_MS),
      );
      const response = await sendRequest(String(target), init);
      const body = await withTimeout(() => response.arrayBuffer());
      return new Response(body.byteLength ? body : null, response);
    },
    async requestBody(target, range, signal) {
      const { sendRequest, withTimeout, abort } = createRequestScope(signal, timeoutMs);
      // `fetch` drops the Authorization header on a cross-origin redirect.
      const response = await sendRequest(target, {
        headers: { ...(token && { authorization: `Bearer ${token}` }), ...(range && { range }) },
      });
      const reader = response.body?.getReader();
      const chunks = (async function* () {
        try {
          while (reader) {
            const { done, value } = await withTimeout(() => reader.read());
            if (done) return;
            yield value;
          }
        } finally {
          abort();
        }
      })();
      const rangeStart = /^bytes (\d+)-/.exec(response.headers.get("content-range") ?? "")?.[1];
      return { startOffset: response.status === 206 ? Number(rangeStart) : 0, chunks };
    },
    streamFile: (target, signal) =>
      streamWithResume(async (range) => {
        try {
          return await http.requestBody(target, range, signal);
        } catch (error) {
          // A stream that has started cannot return `NotFound`; the next download does.
          throw range && error instanceof HubNotFoundError ? new HubOutage("server", error.message) : error;
        }
      }, signal),
  };
  return http;
}

/** `Retry-After` contains seconds or a date; the Hub's `RateLimit` header contains `t=<seconds>`. */
function parseRetryAfterMs(headers: Headers): number | undefined {
  const headerValue = headers.get("retry-after") ?? /\bt=(\d+)/.exec(headers.get("ratelimit") ?? "")?.[1] ?? "";
  const delayMs = /^\d+$/.test(headerValue) ? Number(headerValue) * 1000 : Date.parse(headerValue) - Date.now();
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}
