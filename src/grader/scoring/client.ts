import { addAbortListener } from "node:events";
import type { RequestOptions } from "node:http";
import { connect } from "node:net";
import { RunClock } from "../../base/clock/run-clock.ts";
import { hasErrorCode } from "../../base/faults.ts";
import { sleep } from "../../base/timers.ts";
import type { GraderConfig } from "../config.ts";

/** A server's address. `path` is the prefix of every route. */
export type Endpoint = Pick<RequestOptions, "protocol" | "hostname" | "port" | "socketPath" | "path">;

const MAX_RESPONSE_BYTES = 16 << 20;

/** These strings are keys of `failed_requests.*.reasons` in `result.json`. */
export type RequestFailure =
  "timeout" | "connection error" | "status other than 200" | "reply over 16 MiB" | "not JSON";

export type RequestResult = { retried: boolean } & ({ json: unknown; source: string } | { failure: RequestFailure });

/**
 * Retries until the response is JSON, or the attempts or `timeoutSeconds` are exhausted. Rejects only on abort or a
 * harness failure.
 */
export type SendRequest = (route: string, body?: unknown, timeoutSeconds?: number) => Promise<RequestResult>;

/** `serverClock` watches the server's processes. Without it, only this process's stalls extend a timeout. */
export function createRequestClient(
  endpoint: Endpoint,
  config: GraderConfig,
  signal: AbortSignal,
  serverClock?: RunClock,
): SendRequest {
  return async (route, body, timeoutSeconds = config.request_timeout_seconds) => {
    using ownClock = serverClock ? undefined : new RunClock();
    const clock = serverClock ?? ownClock!;
    const deadlineMs = clock.getElapsedMs() + timeoutSeconds * 1000;
    const payload = body === undefined ? undefined : stringifyAsciiJson(body);
    for (let attempt = 0; ;) {
      const initialPausedMs = clock.getStalls().pausedMs;
      const timeoutMs = deadlineMs - clock.getElapsedMs();
      const responseBody = await sendHttpRequest(endpoint, route, { payload, timeoutMs, signal, clock });
      const result = {
        retried: attempt > 0,
        ...(typeof responseBody === "string" ? { failure: responseBody } : parseResponseBody(responseBody)),
      };
      if ("json" in result || result.failure === "timeout") return result;
      // A server may drop a connection that was idle during a pause, so that attempt does not count.
      if (clock.getStalls().pausedMs > initialPausedMs) continue;
      const backoffMs = (config.retry_backoff_seconds[attempt++] ?? Number.POSITIVE_INFINITY) * 1000;
      if (clock.getElapsedMs() + backoffMs >= deadlineMs) return result;
      await sleep(backoffMs, signal);
    }
  };
}

/** Sends one request on a new connection. Resolves to the body of a 200 response, or to the failure reason. */
export async function sendHttpRequest(
  endpoint: Endpoint,
  route: string,
  { payload, timeoutMs, signal, clock }: { payload?: string; timeoutMs: number; signal: AbortSignal; clock?: RunClock },
): Promise<Buffer | RequestFailure> {
  signal.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers<Buffer | RequestFailure>();
  const { protocol, socketPath } = endpoint;
  // A static import would load TLS and WebSocket, which a sandboxed server never needs.
  const http = protocol === "https:" ? process.getBuiltinModule("node:https") : process.getBuiltinModule("node:http");
  const request = http.request({
    ...endpoint,
    path: `${endpoint.path ?? ""}${route}`,
    method: payload === undefined ? "GET" : "POST",
    headers: payload === undefined ? {} : { "content-type": "application/json" },
    // A per-request agent and the request's `signal` option would make an audit about 50% slower.
    ...(socketPath ? { createConnection: () => connect(socketPath), defaultPort: 80 } : { agent: false }),
    // Accepts bare LF line endings, as Python's client does. Connections are never reused, so responses cannot be
    // mismatched.
    insecureHTTPParser: true,
  });
  using _abortListener = addAbortListener(signal, () => reject(signal.reason));
  using ownClock = clock ? undefined : new RunClock();
  using _timer = (clock ?? ownClock!).setTimeout(timeoutMs, (stall) => (stall ? reject(stall) : resolve("timeout")));
  // File descriptor exhaustion is a harness failure, not a server failure.
  const handleError = (error: Error) =>
    hasErrorCode(error, "EMFILE", "ENFILE") ? reject(error) : resolve("connection error");
  request.on("error", handleError).on("close", () => setImmediate(resolve, "connection error"));
  request.on("response", (response) => {
    if (response.statusCode !== 200) resolve("status other than 200");
    const chunks: Buffer[] = [];
    let byteCount = 0;
    response.on("error", handleError).on("end", () => resolve(Buffer.concat(chunks)));
    response.on("data", (chunk: Buffer) => {
      byteCount += chunk.length;
      if (byteCount > MAX_RESPONSE_BYTES) resolve("reply over 16 MiB");
      else chunks.push(chunk);
    });
  });
  request.end(payload);
  try {
    const responseBody = await promise;
    signal.throwIfAborted();
    return responseBody;
  } finally {
    request.destroy();
  }
}

/**
 * Escapes non-ASCII characters as Python's encoder does, so a server may decode the body per chunk or in any encoding.
 */
function stringifyAsciiJson(body: unknown): string {
  const escapeCodeUnit = (codeUnit: string) => `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(body).replace(/[^ -~]/g, escapeCodeUnit);
}

/** A valid JSON number that represents a bare `NaN` during parsing. */
const NAN_PLACEHOLDER = "9e99909";

/** Accepts `Infinity` and `NaN`, which Python's JSON encoder emits and the original grader's parser accepts. */
function parseResponseBody(responseBody: Buffer): { json: unknown; source: string } | { failure: RequestFailure } {
  const source = new TextDecoder().decode(responseBody);
  const restoreNaN = (_key: string, value: unknown, context?: { source?: string }) => {
    if (typeof value === "string") return value.replaceAll(` ${NAN_PLACEHOLDER}`, "NaN");
    return context?.source === NAN_PLACEHOLDER ? Number.NaN : value;
  };
  // The space keeps `-NaN` a syntax error.
  const standardJson = source.replaceAll("Infinity", "1e999").replaceAll("NaN", ` ${NAN_PLACEHOLDER}`);
  try {
    return { source, json: JSON.parse(standardJson, source.includes("NaN") ? restoreNaN : undefined) };
  } catch {
    return { failure: "not JSON" };
  }
}
