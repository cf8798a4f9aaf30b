// Reads file contents from Hugging Face. An owner can delete an LFS object while its pointer stays listed.
import { listFiles, listModels } from "@huggingface/hub";
import type { createHubConnection } from "./connection.ts";
import { HubNotFoundError, ObjectDeniedError } from "./http.ts";
import { HubOutage, type NotFound, type Revision } from "./hub.ts";

/** The number of other repositories in which to look for a downloadable LFS object. */
const CONTROL_REPO_COUNT = 5;

export function createObjectReader(connection: ReturnType<typeof createHubConnection>) {
  const { hubUrl, http, getRequestOptions, callHub } = connection;

  // One request per file. The library's `downloadFile` makes two, and the rate limit is 3,000 per five minutes.
  const getFileUrl = ({ repo, revision }: Revision, path: string) =>
    `${hubUrl}/${repo}/resolve/${revision}/${path.split("/").map(encodeURIComponent).join("/")}`;

  async function fetchFirstByte(target: Revision, path: string, signal?: AbortSignal): Promise<"available"> {
    const { chunks } = await http.requestBody(getFileUrl(target, path), "bytes=0-0", signal);
    for await (const _chunk of chunks) return "available";
    throw new HubOutage("network", `the Hub sent no bytes for ${path}`);
  }

  async function hasDownloadableObject(repo: string, signal?: AbortSignal): Promise<boolean> {
    const target = { repo, revision: "main" };
    try {
      for await (const { lfs, path } of listFiles({ ...getRequestOptions(signal), ...target }))
        if (lfs?.size) return (await fetchFirstByte(target, path, signal)) === "available";
    } catch (error) {
      if (!(error instanceof ObjectDeniedError || error instanceof HubNotFoundError)) throw error;
    }
    return false;
  }

  /** A failing storage server also denies requests, so a denial is `NotFound` only if another repository's succeeds. */
  function callStorage<Result>(repo: string, signal: AbortSignal | undefined, operation: () => Promise<Result>) {
    return callHub(signal, async (): Promise<Result | NotFound> => {
      try {
        return await operation();
      } catch (error) {
        if (!(error instanceof ObjectDeniedError)) throw error;
        const isStorageHealthy = await callHub(signal, async () => {
          for await (const { name } of listModels({ ...getRequestOptions(signal), limit: CONTROL_REPO_COUNT }))
            if (name !== repo && (await hasDownloadableObject(name, signal))) return true;
          return false;
        });
        if (isStorageHealthy === true) return "not-found";
        throw error;
      }
    });
  }

  return {
    openFile: (target: Revision, path: string, signal?: AbortSignal) =>
      callStorage(target.repo, signal, () => http.streamFile(getFileUrl(target, path), signal)),
    probeFile: (target: Revision, path: string, signal?: AbortSignal) =>
      callStorage(target.repo, signal, () => fetchFirstByte(target, path, signal)),
  };
}
