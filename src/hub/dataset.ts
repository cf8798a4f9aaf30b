import { pathToFileURL } from "node:url";
import { commit, createRepo, datasetInfo, listFiles } from "@huggingface/hub";
import { createHubConnection, type HuggingFaceOptions, ListedFile, RepoInfo } from "./connection.ts";
import { HubOutage } from "./hub.ts";

export interface Dataset {
  /** Lists the files of the head revision. Creates the dataset as private if it does not exist. */
  fetchListing(): Promise<{ revision: string; files: ListedFile[] }>;
  /** Atomically adds or replaces `files`, provided that `parent` is still the head. Returns the new revision. */
  commit(change: {
    parent: string;
    title: string;
    files: (readonly [path: string, content: FileContent])[];
  }): Promise<string>;
}

/** The bytes, or the path of a file that contains them. */
export type FileContent = Buffer<ArrayBuffer> | string;

/** Opens a Hugging Face dataset repository that `options.token` can write to. */
export function openDataset(name: string, options: HuggingFaceOptions, signal: AbortSignal): Dataset {
  const { getRequestOptions, callHub, requireToken } = createHubConnection(options);
  const repo = { type: "dataset" as const, name };
  const fetchHeadRevision = async () =>
    RepoInfo.parse(
      await datasetInfo({ ...getRequestOptions(signal), name, revision: "main", additionalFields: ["sha"] }),
    ).sha;

  async function callHubOrThrow<Result>(operation: () => Promise<Result>): Promise<Result> {
    const result = await callHub(signal, operation);
    if (result === "not-found") throw new HubOutage("server", `dataset ${name} was not found on the Hub`);
    return result;
  }

  return {
    fetchListing: () =>
      callHubOrThrow(async () => {
        requireToken();
        let revision = await callHub(signal, fetchHeadRevision);
        if (revision === "not-found") {
          await createRepo({ ...getRequestOptions(signal), repo, visibility: "private" });
          revision = await fetchHeadRevision();
        }
        const files: ListedFile[] = [];
        for await (const entry of listFiles({ ...getRequestOptions(signal), repo, revision, recursive: true }))
          if (entry.type !== "directory") files.push(ListedFile.parse(entry));
        return { revision, files };
      }),
    commit: ({ parent, title, files }) =>
      callHubOrThrow(async () => {
        const operations = files.map(([path, content]) => ({
          operation: "addOrUpdate" as const,
          path,
          content: typeof content === "string" ? pathToFileURL(content) : new Blob([content]),
        }));
        const commitOutput = await commit({
          ...getRequestOptions(signal),
          repo,
          title,
          operations,
          parentCommit: parent,
          useXet: false,
        });
        return commitOutput!.commit.oid;
      }),
  };
}
