import { realpath } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { compress } from "hono/compress";
import { etag } from "hono/etag";
import { getMimeType } from "hono/utils/mime";
import { InputError } from "../base/faults.ts";
import { startListening } from "../base/listen.ts";
import { findStoresByCompetition } from "../records/find.ts";
import { COMPETITIONS_PATH, isContentAddressed, isPublishedPath } from "../records/layout.ts";
import { readStore } from "../records/reader.ts";
import { ensurePageBuilt } from "./page.ts";

const DEFAULT_PORT = 8750;

export interface DashboardOptions {
  /** An arena, its `records` directory or a single store. It may be created later. */
  records: string;
  /** Defaults to `DEFAULT_PORT`, or to an ephemeral port if that is in use. */
  port?: number | undefined;
  host?: string | undefined;
}

export interface Dashboard extends AsyncDisposable {
  url: string;
  /** Settles when the page can be served. A checkout may have to build it first. */
  ready: Promise<void>;
}

const PAGE_FILE_PATTERN = /^(index\.html|licenses\.md|assets\/[\w-]+\.\w+)$/;

/** Read-only server for the page and, under `/records/`, the published files. Listens before the page is built. */
export async function serveDashboard({ records, port, host = "127.0.0.1" }: DashboardOptions): Promise<Dashboard> {
  const pageDirectory = ensurePageBuilt();
  const ready = pageDirectory.then(() => {});
  ready.catch(() => {});
  let stores = new Map<string, string>();
  const refreshStores = async () => (stores = await findStoresByCompetition(records));

  const app = new Hono()
    .use(compress(), etag())
    .get(`/records/${COMPETITIONS_PATH}`, async (context) => {
      return context.json({ competitions: [...(await refreshStores()).keys()] }, 200, { "cache-control": "no-cache" });
    })
    .get("/records/:competition/:path{.+}", async (context) => {
      const { competition, path } = context.req.param();
      const store = stores.get(competition) ?? (await refreshStores()).get(competition);
      return store && isPublishedPath(path) ? sendFile(context, store, path) : context.notFound();
    })
    .get("/*", async (context) => {
      const path = context.req.path.slice(1) || "index.html";
      return PAGE_FILE_PATTERN.test(path) ? sendFile(context, await pageDirectory, path) : context.notFound();
    })
    .onError((_error, context) => context.text("This file cannot be read.", 500));

  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  const listener = await startListening(server, host, port ?? DEFAULT_PORT).catch((error) =>
    port === undefined && error instanceof InputError ? startListening(server, host, 0) : Promise.reject(error),
  );
  return {
    url: `${listener.url}/`,
    ready,
    async [Symbol.asyncDispose]() {
      await Promise.allSettled([listener[Symbol.asyncDispose](), ready]);
    },
  };
}

async function sendFile(context: Context, directory: string, path: string): Promise<Response> {
  // Rejects symlinks, which could resolve outside `directory`.
  const [root, file] = await Promise.all(
    [directory, join(directory, path)].map((candidate) => realpath(candidate).catch(() => "")),
  );
  const bytes = root && file === join(root, path) ? await readStore(root).bytes(path) : undefined;
  if (!bytes) return context.notFound();
  const body = bytes as Uint8Array<ArrayBuffer>;
  const headers = {
    "content-type": path.endsWith(".jsonl") ? "text/plain; charset=utf-8" : (getMimeType(path) ?? "text/plain"),
    "cache-control":
      isContentAddressed(path) || path.startsWith("assets/") ? "max-age=31536000, immutable" : "no-cache",
    "x-content-type-options": "nosniff",
  };
  if (!path.endsWith(".mp4")) return context.body(body, 200, headers);
  // Browsers need range requests to seek in a video, and Safari needs them to play one.
  const [, startText, endText] = /^bytes=(\d+)-(\d*)$/.exec(context.req.header("range") ?? "") ?? [];
  const start = Number(startText);
  const end = Math.min(Number(endText || Infinity), body.length - 1);
  if (!(start <= end)) return context.body(body, 200, { ...headers, "accept-ranges": "bytes" });
  const range = `bytes ${start}-${end}/${body.length}`;
  return context.body(body.subarray(start, end + 1), 206, { ...headers, "content-range": range });
}
