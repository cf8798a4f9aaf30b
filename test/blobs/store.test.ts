import fs, { chmodSync, readFileSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { computeSha256 } from "../../src/base/hash.ts";
import { runWithBlobGuard } from "../../src/blobs/guard.ts";
import { BlobStore } from "../../src/blobs/store.ts";
import { createTestDirectory } from "../support/index.ts";

test("a checked-out tree is read-only and unaffected by later changes to its source", async () => {
  const [blobs, source, target] = [
    new BlobStore(createTestDirectory()),
    createTestDirectory({ "a b/é.txt": "one", empty: "" }),
    createTestDirectory(),
  ];
  writeFileSync(join(source, "run"), "two", { mode: 0o755 });
  const tree = await blobs.putTree(source);
  writeFileSync(join(source, "a b/é.txt"), "changed");
  await blobs.checkout(tree, target);
  expect(readFileSync(join(target, "a b/é.txt"), "utf8")).toBe("one");
  expect(["empty", "run"].map((name) => statSync(join(target, name)).mode & 0o777)).toEqual([0o444, 0o555]);
});

test("putTree rejects a symlink", async () => {
  const source = createTestDirectory();
  symlinkSync(join(createTestDirectory({ secret: "x" }), "secret"), join(source, "link"));
  await expect(new BlobStore(createTestDirectory()).putTree(source)).rejects.toThrow("link is a link or special file");
});

test("a digest or tree entry that contains path traversal is rejected", async () => {
  const blobs = new BlobStore(createTestDirectory());
  await expect(blobs.read("../x")).rejects.toThrow("is not a SHA-256 digest");
  const tree = await blobs.put(
    Buffer.from(JSON.stringify([{ path: "../x", sha256: await blobs.put(Buffer.from("x")) }])),
  );
  await expect(blobs.checkout(tree, join(createTestDirectory(), "inner"))).rejects.toThrow(
    "contains a path outside the checkout directory",
  );
});

test("putStream stores nothing on a digest mismatch", async () => {
  const blobs = new BlobStore(createTestDirectory());
  await expect(blobs.putStream(Readable.from([Buffer.from("y")]), computeSha256("x"))).rejects.toThrow(
    "digest mismatch",
  );
  expect([blobs.has(computeSha256("x")), blobs.has(computeSha256("y"))]).toEqual([false, false]);
});

const LARGE_CONTENT = Buffer.alloc(2 << 20, 1);

async function storeLargeTree() {
  const blobs = new BlobStore(createTestDirectory());
  const tree = await blobs.putTree(createTestDirectory({ model: LARGE_CONTENT }));
  const [{ sha256: digest }] = await blobs.list(tree);
  const path = await blobs.path(digest);
  chmodSync(path, 0o644);
  utimesSync(path, 1000, 1000);
  await blobs.verify(digest);
  return { blobs, tree, digest, path };
}

test.each(["read", "path", "checkout", "verifyTree", "put"])(
  "%s detects corruption that preserves a verified blob's size and mtime, and put repairs it",
  async (method) => {
    const { blobs, tree, digest, path } = await storeLargeTree();
    await new Promise((resolve) => setTimeout(resolve, 20));
    writeFileSync(path, Buffer.alloc(LARGE_CONTENT.length));
    utimesSync(path, 1000, 1000);
    if (method === "verifyTree") expect(await blobs.verifyTree(tree)).toBe(false);
    else if (method !== "put")
      await expect(blobs[method](method === "checkout" ? tree : digest, createTestDirectory())).rejects.toThrow(
        "corrupt",
      );
    await blobs.put(LARGE_CONTENT);
    expect(readFileSync(path).equals(LARGE_CONTENT)).toBe(true);
  },
);

test("a verified blob is not hashed again, even as checkouts add and remove hard links", async () => {
  const { blobs, tree, digest, path } = await storeLargeTree();
  const createReadStream = vi.spyOn(fs, "createReadStream");
  syncBuiltinESMExports();
  onTestFinished(() => {
    createReadStream.mockRestore();
    syncBuiltinESMExports();
  });
  for (let index = 0; index < 3; index++) {
    const directory = createTestDirectory();
    await blobs.checkout(tree, directory);
    rmSync(directory, { recursive: true });
    await blobs.path(digest);
  }
  const hashedPaths = createReadStream.mock.calls.map(([hashedPath]) => hashedPath);
  expect(hashedPaths).toContain(await blobs.path(tree));
  expect(hashedPaths).not.toContain(path);
});

test("a job's result is discarded if a blob changes after its checkout", async () => {
  const { blobs, tree, path } = await storeLargeTree();
  const result = runWithBlobGuard(blobs, async (guardedBlobs) => {
    await guardedBlobs.checkout(tree, createTestDirectory());
    writeFileSync(path, "truncated");
    return { forfeit: "the model does not load" };
  });
  await expect(result).rejects.toThrow("was modified while a job was using it");
});
