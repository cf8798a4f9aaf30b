import { once } from "node:events";
import { createReadStream, readFileSync, statSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { getErrorMessage, HarnessFault, hasErrorCode, InputError } from "../base/faults.ts";
import { createBlobFault } from "./integrity.ts";
import type { BlobStore } from "./store.ts";
import { derivePreSharedKey, STREAMING_THRESHOLD_BYTES, TLS_PSK_OPTIONS } from "./transport.ts";

/** The address and credential of a validator's blob server. */
export interface BlobEndpoint {
  /** `host:port`. */
  address: string;
  token: string;
}

/** The validator is down or unreachable. Callers retry with backoff. */
export class ValidatorUnreachableError extends HarnessFault {
  override name = "ValidatorUnreachableError";
}

const IDLE_TIMEOUT_MS = 300_000;

interface RequestOptions {
  method: string;
  resource: string;
  signal: AbortSignal;
  body?: Buffer | Readable;
}

/** The client of `serveBlobs`. No method retries. */
export class BlobClient implements Disposable {
  private readonly address: string;
  private readonly agent: Agent;

  constructor({ address, token }: BlobEndpoint) {
    if (!/^([\w.-]+|\[[\da-f:.]+\]):\d+$/i.test(address) || !URL.canParse(`https://${address}`))
      throw new InputError("invalid validator address; expected HOST:PORT, such as 10.0.0.5:8471");
    this.address = address;
    this.agent = new Agent({
      ...TLS_PSK_OPTIONS,
      keepAlive: true,
      timeout: IDLE_TIMEOUT_MS,
      pskCallback: () => ({ psk: derivePreSharedKey(token), identity: "worker" }),
      // The pre-shared key already authenticates the server.
      checkServerIdentity: () => undefined,
    });
  }

  fetchHandshake(signal: AbortSignal): Promise<unknown> {
    return this.sendRequest({ method: "GET", resource: "welcome", signal }, json);
  }

  async download(digest: string, store: BlobStore, signal: AbortSignal): Promise<void> {
    await this.sendRequest({ method: "GET", resource: digest, signal }, async (response) => {
      if (response.statusCode === 404)
        throw createBlobFault(digest, "is missing from the validator's store, or corrupt");
      await store.putStream(response, digest);
    });
  }

  async upload(digest: string, store: BlobStore, signal: AbortSignal): Promise<void> {
    const path = await store.path(digest);
    const readBlobExists = async (response: IncomingMessage) =>
      (await once(response.resume(), "end")) && response.statusCode !== 404;
    const isSmall = statSync(path).size < STREAMING_THRESHOLD_BYTES;
    if (!isSmall && (await this.sendRequest({ method: "HEAD", resource: digest, signal }, readBlobExists))) return;
    const body = isSmall ? readFileSync(path) : createReadStream(path, { highWaterMark: STREAMING_THRESHOLD_BYTES });
    await this.sendRequest({ method: "PUT", resource: digest, signal, body }, readBlobExists);
  }

  [Symbol.dispose](): void {
    this.agent.destroy();
  }

  private async sendRequest<Result>(
    { method, resource, signal, body }: RequestOptions,
    readResponse: (response: IncomingMessage) => Promise<Result>,
  ): Promise<Result> {
    const clientRequest = request(`https://${this.address}/${resource}`, { method, agent: this.agent, signal });
    const bodyStream = body instanceof Readable ? body : undefined;
    let connectionError: Error | undefined;
    const onConnectionError = (error: Error) => {
      connectionError ??= error;
    };
    clientRequest
      .on("error", onConnectionError)
      .on("timeout", () => clientRequest.destroy(new Error(`idle timeout after ${IDLE_TIMEOUT_MS / 1000} s`)));
    if (bodyStream) bodyStream.on("error", (error) => clientRequest.destroy(error)).pipe(clientRequest);
    else clientRequest.end(body);
    try {
      const [response] = (await once(clientRequest, "response")) as [IncomingMessage];
      response.on("error", onConnectionError);
      if (response.statusCode! >= 500)
        throw new ValidatorUnreachableError(
          `the validator returned HTTP ${response.statusCode} for ${method} /${resource}; see its log`,
        );
      return await readResponse(response);
    } catch (error) {
      const isConnectionLost = error === connectionError || hasErrorCode(error, "ECONNRESET");
      clientRequest.destroy();
      signal.throwIfAborted();
      if (!isConnectionLost || bodyStream?.errored) throw error;
      if (hasErrorCode(error, "EPROTO") || (error as Error & { library?: string }).library)
        throw new InputError(
          `TLS handshake with ${this.address} failed; check the validator's address and the worker token`,
        );
      const reason = (error as NodeJS.ErrnoException).code ?? getErrorMessage(error);
      throw new ValidatorUnreachableError(`the validator at ${this.address} cannot be reached (${reason})`);
    } finally {
      bodyStream?.destroy();
    }
  }
}
