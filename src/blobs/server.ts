import { createReadStream, readFileSync, statSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import { pipeline } from "node:stream/promises";
import { SHA256_HEX } from "../base/hash.ts";
import { startListening } from "../base/listen.ts";
import type { BlobStore } from "./store.ts";
import { derivePreSharedKey, STREAMING_THRESHOLD_BYTES, TLS_PSK_OPTIONS } from "./transport.ts";

export interface BlobServerOptions {
  store: BlobStore;
  token: string;
  host: string;
  port: number;
  /** The JSON value that a worker fetches when it connects. */
  handshake: unknown;
  onError(error: unknown): void;
}

const IDLE_TIMEOUT_MS = 600_000;

/**
 * Serves `GET /welcome` (the handshake) and `GET`, `HEAD` or `PUT /<digest>` to clients that have `token`. The returned
 * `address` is `host:port`.
 */
export async function serveBlobs(options: BlobServerOptions): Promise<{ address: string } & AsyncDisposable> {
  const { store, token, host, port, handshake, onError } = options;

  async function handleRequest(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const digest = request.url!.slice(1);
    if (digest === "welcome") return response.end(JSON.stringify(handshake));
    if (!SHA256_HEX.test(digest)) return response.writeHead(400).end();
    if (request.method === "PUT") {
      await store.putStream(request.iterator({ destroyOnReturn: false }), digest);
      return response.writeHead(204).end();
    }
    if (!(await store.verify(digest))) return response.writeHead(404, { "content-length": 0 }).end();
    const path = await store.path(digest);
    const { size } = statSync(path);
    response.setHeader("content-length", size);
    if (request.method === "HEAD") return response.end();
    if (size < STREAMING_THRESHOLD_BYTES) return response.end(readFileSync(path));
    return pipeline(createReadStream(path, { highWaterMark: STREAMING_THRESHOLD_BYTES }), response);
  }

  const preSharedKey = derivePreSharedKey(token);
  // Only the idle timeout applies, since a large model's upload has no bounded duration.
  const server = createServer(
    { ...TLS_PSK_OPTIONS, pskCallback: () => preSharedKey, requestTimeout: 0 },
    (request, response) => {
      handleRequest(request, response).catch((error) => {
        onError(error);
        if (response.headersSent) response.destroy();
        else response.writeHead(500, { connection: "close" }).end();
      });
    },
  ).setTimeout(IDLE_TIMEOUT_MS);
  const listener = await startListening(server, host, port);
  return { address: listener.url.replace("http://", ""), [Symbol.asyncDispose]: listener[Symbol.asyncDispose] };
}
