import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";

type Awaitable<Value> = Value | Promise<Value>;

/** The model interface of the replay contract. Log-probabilities are in nats. No call may depend on an earlier one. */
export interface LanguageModel {
  /** Each token's bytes; `null` marks a special token. */
  vocabulary: (Uint8Array | null)[];
  /** Tokenises `text`, and returns each token's log-probability given the preceding tokens. */
  score(text: Uint8Array): Awaitable<{ tokens: ArrayLike<number>; logprobs: ArrayLike<number> }>;
  /** The next-token log-probabilities after `prefix`, over the whole vocabulary. */
  dist(prefix: number[]): Awaitable<ArrayLike<number>>;
}

/** The vocabulary of a byte-level model. */
export const BYTE_VOCABULARY = Array.from({ length: 256 }, (_, byte) => Uint8Array.of(byte));

const MAX_REQUEST_BYTES = 16 << 20;
/** Replaces -Infinity, which JSON cannot represent. */
const MIN_LOGPROB = -1e9;

class RequestError extends Error {
  readonly status: number;
  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Serves `/health`, `/vocab`, `/score` and `/dist`. Resolves once the server is listening. */
export function startServer(
  model: LanguageModel,
  { host = process.env.HOST || "127.0.0.1", port = Number(process.env.PORT || 8000), log = console.log } = {},
): Promise<Server> {
  const server = createServer(async (request, response) => {
    const [status, body] = await handleRequest(model, request).then(
      (result) => [200, result] as const,
      (error) => [error instanceof RequestError ? error.status : 500, { error: String(error.message) }] as const,
    );
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  return new Promise((resolve, reject) => {
    server.once("error", reject).listen(port, host, () => {
      log(`serving on http://${host}:${(server.address() as AddressInfo).port}`);
      resolve(server);
    });
  });
}

async function handleRequest(model: LanguageModel, request: IncomingMessage): Promise<unknown> {
  const route = `${request.method} ${request.url}`;
  switch (route) {
    case "GET /health":
      return { status: "ok" };
    case "GET /vocab":
      return { tokens: model.vocabulary.map((token) => token && Buffer.from(token).toString("hex")) };
    case "POST /score": {
      const text = await readJsonField(request, "text");
      if (typeof text !== "string" || !text.isWellFormed())
        throw new RequestError(400, "text must be a well-formed Unicode string");
      const { tokens, logprobs } = await model.score(new TextEncoder().encode(text));
      return { token_ids: Array.from(tokens), logprobs: clampLogprobs(logprobs) };
    }
    case "POST /dist": {
      const prefix = await readJsonField(request, "prefix_tokens");
      if (!Array.isArray(prefix) || !prefix.every((id) => Number.isInteger(id) && model.vocabulary[id]))
        throw new RequestError(400, "prefix_tokens must be an array of non-special token ids from /vocab");
      return { logprobs: clampLogprobs(await model.dist(prefix)) };
    }
    default:
      throw new RequestError(
        404,
        `unknown route ${route}; expected GET /health, GET /vocab, POST /score or POST /dist`,
      );
  }
}

async function readJsonField(request: IncomingMessage, name: string): Promise<unknown> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of request) {
    byteCount += chunk.length;
    if (byteCount <= MAX_REQUEST_BYTES) chunks.push(chunk);
  }
  if (byteCount > MAX_REQUEST_BYTES)
    throw new RequestError(413, `request body of ${byteCount} bytes exceeds the limit of ${MAX_REQUEST_BYTES} bytes`);
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)))?.[name];
  } catch {
    throw new RequestError(400, "request body is not valid UTF-8 JSON");
  }
}

function clampLogprobs(logprobs: ArrayLike<number>): number[] {
  return Array.from(logprobs, (logprob) => Math.max(logprob, MIN_LOGPROB));
}
