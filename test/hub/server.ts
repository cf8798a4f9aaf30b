import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export const TOKEN = "hf_testTokenThatMustNotLeak";
const PAGE_SIZE = 3;
const MULTIPART_THRESHOLD_BYTES = 100_000;

async function startHttpServer(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

function serveRange(bytes, range) {
  if (!range) return [200, bytes];
  const [, start, requestedEnd] = /^bytes=(\d+)-(\d*)$/.exec(range);
  const end = requestedEnd || bytes.length - 1;
  return [
    206,
    bytes.subarray(Number(start), Number(end) + 1),
    { "content-range": `bytes ${start}-${end}/${bytes.length}` },
  ];
}

/**
 * A mock of the Hub's routes that Tiltyard uses, with a second origin for LFS files. If `intercept(request, response)`
 * is set and returns a truthy value, it replaces either server's handler.
 */
export async function startHubServer() {
  const repos = new Map();
  const lfsObjects = new Map();
  const hub = { repos, lfsObjects, requests: [], intercept: undefined, url: "" };

  function addCommit(repo, title, files) {
    repo.head = hash("sha1", `${repo.name}${repo.head}${title}`);
    repo.revisions.set(repo.head, { title, files });
  }

  function createRepo(name, isPrivate) {
    const repo = { name, private: isPrivate, gated: false, revisions: new Map() };
    addCommit(repo, "initial commit", new Map([[".gitattributes", { bytes: Buffer.from("*.bin filter=lfs\n") }]]));
    repos.set(name, repo);
  }

  const createHandler = (handleRequest) => async (request, response) => {
    hub.requests.push({ method: request.method, url: request.url, headers: request.headers });
    if (hub.intercept?.(request, response)) return;
    const [status, body = {}, headers] = handleRequest(request, await buffer(request));
    response.writeHead(status, headers).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
  };

  const storageUrl = await startHttpServer(
    createHandler(({ method, url, headers }, body) => {
      const oid = url.slice("/lfs/".length);
      if (method === "GET") return lfsObjects.has(oid) ? serveRange(lfsObjects.get(oid), headers.range) : [403];
      if (method === "PUT") lfsObjects.set(oid, body);
      if (method === "POST")
        lfsObjects.set(oid, Buffer.concat(JSON.parse(body).parts.map(({ etag }) => lfsObjects.get(etag))));
      return [200, {}, { etag: oid }];
    }),
  );

  function handleRequest({ method, url, headers }, body) {
    const { pathname, searchParams } = new URL(url, hub.url);
    const isOwner = headers.authorization === `Bearer ${TOKEN}`;
    if (headers.authorization && !isOwner)
      return [401, {}, { "x-error-message": "Invalid credentials in Authorization header" }];
    if (method !== "GET" && !isOwner) return [401];
    if (pathname === "/api/models") return [200, [{ id: "someone/else", lastModified: 0 }]];
    if (pathname === "/api/repos/create") {
      const { organization, name, visibility, type } = JSON.parse(body);
      if (organization === "forbidden") return [403, {}, { "x-error-message": "You don't have the rights" }];
      createRepo(`${type === "dataset" ? "datasets/" : ""}${organization}/${name}`, visibility === "private");
      return [200, { url, id: name }];
    }
    const [, name, action, requestedRevision, path] =
      /^(?:\/api\/models|\/api)?\/((?:datasets\/)?[^/]+\/[^/]+?)(?:\.git)?\/(\w+)\/?([^/]*)\/?(.*)$/.exec(pathname);
    const repo = repos.get(name);
    if (!repo || (repo.private && !isOwner)) return [isOwner ? 404 : 401, {}, { "x-error-code": "RepoNotFound" }];
    if (action === "settings") {
      repo.private = JSON.parse(body).visibility !== "public";
      return [200];
    }
    if (action === "info") {
      const getUploadActions = ({ oid, size }) => {
        const href = `${storageUrl}/lfs/${oid}`;
        const parts = { chunk_size: `${Math.ceil(size / 2)}`, 1: `${href}.1`, 2: `${href}.2` };
        return lfsObjects.has(oid)
          ? undefined
          : { upload: { href, header: size > MULTIPART_THRESHOLD_BYTES ? parts : undefined } };
      };
      return [
        200,
        {
          transfer: "basic",
          objects: JSON.parse(body).objects.map((object) => ({ ...object, actions: getUploadActions(object) })),
        },
      ];
    }
    const sha = ["main", "HEAD"].includes(requestedRevision) ? repo.head : requestedRevision;
    if (!repo.revisions.has(sha)) return [404, {}, { "x-error-code": "RevisionNotFound" }];
    const { title, files } = repo.revisions.get(sha);
    switch (action) {
      case "revision":
        return [200, { id: name, sha, private: repo.private, gated: repo.gated, lastModified: 0 }];
      case "commits":
        return [200, [{ id: sha, title, message: "", authors: [], date: 0 }]];
      case "tree": {
        const treeEntries = [...files].flatMap(([path, { bytes, oid }]) => [
          ...(path.includes("/") ? [{ type: "directory", path: path.split("/")[0], size: 0 }] : []),
          {
            type: "file",
            path,
            size: bytes.length,
            oid: hash("sha1", Buffer.concat([Buffer.from(`blob ${bytes.length}\0`), bytes])),
            lfs: oid && { oid, size: bytes.length },
          },
        ]);
        const nextCursor = Number(searchParams.get("cursor")) + PAGE_SIZE;
        const link =
          nextCursor < treeEntries.length ? { link: `<${hub.url}${pathname}?cursor=${nextCursor}>; rel="next"` } : {};
        return [200, treeEntries.slice(nextCursor - PAGE_SIZE, nextCursor), link];
      }
      case "resolve": {
        const file = files.get(decodeURIComponent(path));
        if (!file) return [404, {}, { "x-error-code": "EntryNotFound" }];
        return file.oid
          ? [302, {}, { location: `${storageUrl}/lfs/${file.oid}` }]
          : serveRange(file.bytes, headers.range);
      }
      case "preupload": {
        const getUploadMode = (path) => (/\.(bin|safetensors)$/.test(path) ? "lfs" : "regular");
        return [200, { files: JSON.parse(body).files.map(({ path }) => ({ path, uploadMode: getUploadMode(path) })) }];
      }
      case "commit": {
        const [header, ...changes] = body
          .toString()
          .split("\n")
          .map((line) => JSON.parse(line));
        if ((header.value.parentCommit ?? sha) !== sha) return [412];
        const newFiles = new Map(files);
        for (const { key, value } of changes) {
          if (key === "deletedFile") newFiles.delete(value.path);
          if (key === "file") newFiles.set(value.path, { bytes: Buffer.from(value.content, "base64") });
          if (key === "lfsFile") newFiles.set(value.path, { bytes: lfsObjects.get(value.oid), oid: value.oid });
        }
        addCommit(repo, header.value.summary, newFiles);
        return [200, { commitOid: repo.head, commitUrl: url }];
      }
    }
  }

  hub.url = await startHttpServer(createHandler(handleRequest));
  createRepo("someone/else", false);
  const bytes = Buffer.from("another model");
  const oid = hash("sha256", bytes);
  lfsObjects.set(oid, bytes);
  addCommit(repos.get("someone/else"), "Add a model", new Map([["model.bin", { bytes, oid }]]));
  return hub;
}
