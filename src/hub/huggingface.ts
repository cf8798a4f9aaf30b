import { createReadStream } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import {
  type CommitOperation,
  commitIter,
  createRepo,
  listCommits,
  listFiles,
  listModels,
  modelInfo,
} from "@huggingface/hub";
import { InputError } from "../base/faults.ts";
import { createHubConnection, type HuggingFaceOptions, ListedFile, matchesListedFile, RepoInfo } from "./connection.ts";
import { saveFiles } from "./download.ts";
import { type Hub, type HubFile, HubOutage, type NotFound, type Revision, type UploadRequest } from "./hub.ts";
import { createObjectReader } from "./objects.ts";
import {
  ATTRIBUTES_FILE,
  checkFileCount,
  checkRepo,
  compareByPath,
  isRevision,
  selectProbedFiles,
} from "./validation.ts";

const COMMIT_TITLE = "Entry";
const UPLOADER_TITLE_PREFIX = `${COMMIT_TITLE} of hotkey `;

export function openHuggingFace(options: HuggingFaceOptions): Hub {
  const connection = createHubConnection(options);
  const { hubUrl, token, http, getRequestOptions, callHub, requireToken } = connection;
  const { openFile, probeFile } = createObjectReader(connection);
  let lastVisibleRepo: string | undefined;

  async function fetchRepoInfo(repo: string, revision: string | undefined, signal?: AbortSignal) {
    return RepoInfo.parse(
      await modelInfo({ ...getRequestOptions(signal), name: repo, revision, additionalFields: ["sha"] }),
    );
  }

  async function fetchFileList({ repo, revision }: Revision, signal?: AbortSignal): Promise<ListedFile[]> {
    const files: ListedFile[] = [];
    for await (const entry of listFiles({ ...getRequestOptions(signal), repo, revision, recursive: true })) {
      if (entry.type !== "directory") files.push(ListedFile.parse(entry));
      checkFileCount(files.length);
    }
    return files.sort(compareByPath);
  }

  async function fetchCommitTitle({ repo, revision }: Revision, signal?: AbortSignal): Promise<string> {
    const { value: commit } = await listCommits({ ...getRequestOptions(signal), repo, revision, batchSize: 1 }).next();
    return commit?.title ?? "";
  }

  async function fetchUploaderHotkey(target: Revision, signal?: AbortSignal): Promise<string | undefined> {
    const title = await fetchCommitTitle(target, signal);
    return title.startsWith(UPLOADER_TITLE_PREFIX) ? title.slice(UPLOADER_TITLE_PREFIX.length) : undefined;
  }

  function listVisibleFiles(
    target: Revision,
    viewer: "public" | "owner",
    signal?: AbortSignal,
  ): Promise<HubFile[] | NotFound> {
    return callHub(signal, async () => {
      if (!isRevision(target)) return "not-found";
      const info = await fetchRepoInfo(target.repo, target.revision, signal);
      lastVisibleRepo = target.repo;
      // The token may have access to private repositories, and a branch name may look like a commit hash.
      if ((info.private && viewer === "public") || info.gated || info.sha !== target.revision) return "not-found";
      const files = await fetchFileList(target, signal);
      return files.map(({ path, size, lfs }) => (lfs ? { path, size, sha256: lfs.oid } : { path, size }));
    });
  }

  async function getVisibility(repo: string, signal?: AbortSignal): Promise<"public" | "private" | "absent"> {
    checkRepo(repo);
    requireToken();
    const info = await callHub(signal, () => fetchRepoInfo(repo, "main", signal));
    if (info === "not-found") return "absent";
    return info.private ? "private" : "public";
  }

  async function matchesUpload(
    revision: string,
    { repo, directory, paths, uploaderHotkey, signal }: UploadRequest,
  ): Promise<boolean> {
    const files = (await fetchFileList({ repo, revision }, signal)).filter(({ path }) => path !== ATTRIBUTES_FILE);
    const expectedPaths = new Set(paths);
    if (files.length !== expectedPaths.size || !files.every(({ path }) => expectedPaths.has(path))) return false;
    for (const file of files)
      if (!(await matchesListedFile(file, createReadStream(join(directory, file.path))))) return false;
    return uploaderHotkey === (await fetchUploaderHotkey({ repo, revision }, signal));
  }

  async function replaceFiles(parentCommit: string, request: UploadRequest): Promise<string> {
    const { repo, directory, paths, uploaderHotkey, signal, onProgress } = request;
    const retainedPaths = new Set([ATTRIBUTES_FILE, ...paths]);
    const parent = { repo, revision: parentCommit };
    const existingFiles = await fetchFileList(parent, signal);
    // Rejects a repository that is not an entry: uploading would delete its files, and publishing would expose its
    // history.
    const contentFile = existingFiles.find(({ path }) => path !== ATTRIBUTES_FILE && path !== "README.md");
    const parentTitle = contentFile && (await fetchCommitTitle(parent, signal));
    if (contentFile && parentTitle !== COMMIT_TITLE && !parentTitle?.startsWith(UPLOADER_TITLE_PREFIX))
      throw new InputError(`${repo} is not an entry repository (contains ${contentFile.path}); pass a new repository`);
    const staleFiles = existingFiles.filter(({ path }) => !retainedPaths.has(path));
    const operations: CommitOperation[] = [
      ...staleFiles.map(({ path }) => ({ operation: "delete" as const, path })),
      ...paths.map((path) => ({
        operation: "addOrUpdate" as const,
        path,
        content: pathToFileURL(join(directory, path)),
      })),
    ];
    const title = uploaderHotkey ? UPLOADER_TITLE_PREFIX + uploaderHotkey : COMMIT_TITLE;
    const commitEvents = commitIter({
      ...getRequestOptions(signal),
      repo,
      title,
      operations,
      parentCommit,
      useXet: false,
    });
    for (;;) {
      const { done, value } = await commitEvents.next();
      if (done) return value!.commit.oid;
      if (value.event === "phase") onProgress?.({ stage: "uploading" });
      else
        onProgress?.({
          stage: "uploading",
          message: `${value.state} ${value.path} ${Math.floor(value.progress * 100)}%`,
        });
    }
  }

  return {
    kind: "huggingface",
    getVisibility,
    listPublicFiles: (target, signal) => listVisibleFiles(target, "public", signal),
    listFilesAsOwner: (target, signal) => listVisibleFiles(target, "owner", signal),
    async getUploaderHotkey(target, signal) {
      const uploaderHotkey = isRevision(target)
        ? await callHub(signal, () => fetchUploaderHotkey(target, signal))
        : undefined;
      return uploaderHotkey === "not-found" ? undefined : uploaderHotkey;
    },
    async probe(signal) {
      const isVisible = async (repo?: string) =>
        repo && (await callHub(signal, () => fetchRepoInfo(repo, undefined, signal))) !== "not-found";
      if (await isVisible(lastVisibleRepo)) return;
      const firstModel = await callHub(signal, () => listModels({ ...getRequestOptions(signal), limit: 1 }).next());
      if (firstModel === "not-found" || !(await isVisible(firstModel.value?.name)))
        throw new HubOutage("server", `${new URL(hubUrl).host} returns not-found for every probed repository`);
    },
    async probeObjects(request, signal) {
      if (!isRevision(request)) return "not-found";
      for (const { path } of selectProbedFiles(request.files))
        if ((await probeFile(request, path, signal)) === "not-found") return "not-found";
      return "available";
    },
    download: (request) =>
      saveFiles(request, async ({ path }) =>
        isRevision(request) ? openFile(request, path, request.signal) : "not-found",
      ),
    async upload(unfilteredRequest) {
      const request = {
        ...unfilteredRequest,
        paths: unfilteredRequest.paths.filter((path) => path !== ATTRIBUTES_FILE),
      };
      const { repo, signal } = request;
      const isAbsent = (await getVisibility(repo, signal)) === "absent";
      const revision = await callHub(signal, async () => {
        if (isAbsent) await createRepo({ ...getRequestOptions(signal), repo, visibility: "private" });
        const { sha, private: isPrivate } = await fetchRepoInfo(repo, "main", signal);
        if (isAbsent && !isPrivate)
          throw new InputError(`${repo} was created as public, not private; make it private and try again`);
        if (await matchesUpload(sha, request)) return sha;
        const revision = await replaceFiles(sha, request);
        if (await matchesUpload(revision, request)) return revision;
        throw new InputError(
          `${repo} does not match the uploaded files after the commit; check for a .gitignore, or use a new repository`,
        );
      });
      if (revision === "not-found")
        throw new HubOutage("server", `repository ${repo} is not visible on the Hub yet; try again in a minute`);
      return revision;
    },
    async publish(repo) {
      if ((await getVisibility(repo)) === "absent")
        throw new InputError(`repository ${repo} does not exist; upload it first`);
      await http.createFetch()(`${hubUrl}/api/models/${repo}/settings`, {
        method: "PUT",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: JSON.stringify({ visibility: "public" }),
      });
    },
  };
}
