// Hugging Face client code shared by model repositories and datasets.
import { createHash } from "node:crypto";
import { z } from "zod";
import { blameOf, InputError } from "../base/faults.ts";
import { SHA256_HEX } from "../base/hash.ts";
import { createHubHttp, HubNotFoundError } from "./http.ts";
import { HubOutage, type NotFound } from "./hub.ts";

export const RepoInfo = z.object({ sha: z.string(), private: z.boolean(), gated: z.unknown().optional() });
export const ListedFile = z.object({
  path: z.string(),
  size: z.int().nonnegative(),
  /** The Git blob SHA-1. */
  oid: z.string().optional(),
  lfs: z.object({ oid: z.string().regex(SHA256_HEX) }).nullish(),
});
export type ListedFile = z.output<typeof ListedFile>;

export interface HuggingFaceOptions {
  url: string;
  token?: string | undefined;
  timeoutMs?: number | undefined;
}

export function createHubConnection({ url, timeoutMs = 30_000, ...credentials }: HuggingFaceOptions) {
  const hubUrl = url.replace(/\/+$/, "");
  const token = credentials.token?.trim() || undefined;
  if (token && !/^hf_[\w.-]+$/.test(token)) throw new InputError('HF_TOKEN must be a token that starts with "hf_"');
  const http = createHubHttp({ url: hubUrl, token, timeoutMs });
  const getRequestOptions = (signal?: AbortSignal) => ({
    hubUrl,
    accessToken: token as string,
    fetch: http.createFetch(signal),
  });

  /** Maps `HubNotFoundError` to `NotFound`, and an unparsable response, such as a proxy's HTML page, to `HubOutage`. */
  async function callHub<Result>(
    signal: AbortSignal | undefined,
    operation: () => Promise<Result>,
  ): Promise<Result | NotFound> {
    try {
      return await operation();
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof HubNotFoundError) return "not-found";
      if (blameOf(error) !== "bug") throw error;
      throw new HubOutage("server", `${new URL(hubUrl).host} sent a response that cannot be parsed`);
    }
  }

  function requireToken(): void {
    if (!token)
      throw new InputError(
        'set HF_TOKEN to a Hugging Face token with write access to the repository, or run "hf auth login"',
      );
  }

  return { hubUrl, token, http, getRequestOptions, callHub, requireToken };
}

/** Whether the hash of `bytes` equals the listed file's LFS or Git object id. */
export async function matchesListedFile(
  { size, oid, lfs }: ListedFile,
  bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): Promise<boolean> {
  const hash = lfs ? createHash("sha256") : createHash("sha1").update(`blob ${size}\0`);
  for await (const chunk of bytes) hash.update(chunk);
  return hash.digest("hex") === (lfs?.oid ?? oid);
}
