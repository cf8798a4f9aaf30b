import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { InputError } from "../../src/base/faults.ts";
import { computeSha256 } from "../../src/base/hash.ts";
import { JobBlobCache, trimCache } from "../../src/blobs/cache.ts";
import { BlobClient, ValidatorUnreachableError } from "../../src/blobs/client.ts";
import { serveBlobs } from "../../src/blobs/server.ts";
import { BlobStore } from "../../src/blobs/store.ts";
import { ensureToken, readToken } from "../../src/blobs/transport.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { createTestDirectory } from "../support/index.ts";

const token = "a-token-that-is-long-enough-to-be-accepted";
const { signal } = new AbortController();
const SECRET = Buffer.from("held-out text");

/** Starts a blob server, and a client that connects through a TCP proxy that records all traffic. */
async function startBlobServer() {
  const [store, cache] = [new BlobStore(createFastTestDirectory()), new BlobStore(createFastTestDirectory())];
  const server = await serveBlobs({ store, token, host: "127.0.0.1", port: 0, handshake: "hello", onError() {} });
  const traffic = { chunks: [], bytes: 0, disconnectAfterBytes: Number.POSITIVE_INFINITY };
  const relay = createServer((clientSocket) => {
    const serverSocket = connect(Number(server.address.split(":")[1]), "127.0.0.1");
    for (const [from, to] of [
      [clientSocket, serverSocket],
      [serverSocket, clientSocket],
    ]) {
      from.on("error", () => to.destroy()).pipe(to);
      from.on("data", (chunk) => {
        traffic.chunks.push(chunk);
        traffic.bytes += chunk.length;
        if (traffic.bytes < traffic.disconnectAfterBytes) return;
        traffic.disconnectAfterBytes = Number.POSITIVE_INFINITY;
        for (const socket of [clientSocket, serverSocket]) socket.destroy();
      });
    }
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  const address = `127.0.0.1:${relay.address().port}`;
  const client = new BlobClient({ address, token });
  onTestFinished(async () => {
    client[Symbol.dispose]();
    await server[Symbol.asyncDispose]();
    relay.close();
  });
  return { store, cache, client, address, wire: traffic };
}

test("blobs download and upload, and the traffic contains neither their plaintext nor the token", async () => {
  const { store, cache, client, wire: traffic } = await startBlobServer();
  expect(await client.fetchHandshake(signal)).toBe("hello");
  const source = createTestDirectory({ "a/held-out.txt": SECRET, empty: "" });
  const blobs = new JobBlobCache(cache.root, client, signal);
  const checkoutDirectory = createFastTestDirectory();
  await blobs.checkout(await store.putTree(source), checkoutDirectory);
  writeFileSync(join(checkoutDirectory, "output"), randomBytes(2 << 20));
  const tree = await blobs.putTree(checkoutDirectory);
  for (const digest of blobs.storedDigests) await client.upload(digest, cache, signal);
  for (const file of await store.list(tree)) expect(computeSha256(await store.read(file.sha256))).toBe(file.sha256);
  for (const digest of blobs.storedDigests) await client.upload(digest, cache, signal);
  expect(traffic.bytes).toBeLessThan(3 << 20);
  for (const secret of [SECRET, token, tree]) expect(Buffer.concat(traffic.chunks).includes(secret)).toBe(false);
});

test("a client without the token can neither download nor upload", async () => {
  const { store, cache, address } = await startBlobServer();
  const [serverDigest, clientDigest] = [await store.put(SECRET), await cache.put(Buffer.from("planted"))];
  using unauthorizedClient = new BlobClient({ address, token: `${token}!` });
  await expect(unauthorizedClient.download(serverDigest, cache, signal)).rejects.toThrow(InputError);
  await expect(unauthorizedClient.upload(clientDigest, cache, signal)).rejects.toThrow(
    "failed; check the validator's address and the worker token",
  );
  await expect(fetch(`http://${address}/${serverDigest}`)).rejects.toThrow();
  expect([cache.has(serverDigest), store.has(clientDigest)]).toEqual([false, false]);
});

test("a missing or corrupt blob throws, and a download is retried after a disconnect", async () => {
  const { store, cache, client, wire: traffic } = await startBlobServer();
  const blobs = new JobBlobCache(cache.root, client, signal);
  await expect(blobs.read(computeSha256("absent"))).rejects.toThrow("missing from the validator's store");
  const corruptDigest = await store.put(SECRET);
  chmodSync(await store.path(corruptDigest), 0o600);
  writeFileSync(await store.path(corruptDigest), "other bytes");
  await expect(blobs.read(corruptDigest)).rejects.toThrow("missing from the validator's store, or corrupt");

  const largeDigest = await store.put(randomBytes(4 << 20));
  traffic.disconnectAfterBytes = traffic.bytes + (1 << 20);
  expect(computeSha256(await blobs.read(largeDigest))).toBe(largeDigest);
  expect(traffic.bytes).toBeGreaterThan(5 << 20);
  const uploadDigest = await blobs.put(randomBytes(4 << 20));
  traffic.disconnectAfterBytes = traffic.bytes + (1 << 20);
  await expect(client.upload(uploadDigest, cache, signal)).rejects.toThrow(ValidatorUnreachableError);
  expect(store.has(uploadDigest)).toBe(false);
});

test("a cache over its limit evicts the least recently used blobs, except those in use", async () => {
  const cache = new BlobStore(createFastTestDirectory());
  const digests = [];
  for (let age = 5; age > 0; age--) {
    digests.push(await cache.put(randomBytes(100)));
    utimesSync(await cache.path(digests.at(-1)), 0, 100 - age);
  }
  const formatPresence = () => digests.map((digest) => Number(cache.has(digest))).join("");
  await new JobBlobCache(cache.root, undefined, signal).path(digests[0]);
  expect([await trimCache(cache.root, 500, 200_000), formatPresence()]).toEqual([500, "11111"]);
  expect([await trimCache(cache.root, 499, 200_000), formatPresence()]).toEqual([300, "10011"]);
  expect([await trimCache(cache.root, 0, 99_000), formatPresence()]).toEqual([200, "10001"]);
  writeFileSync(join(cache.root, "abandoned.tmp"), "half");
  await trimCache(cache.root, 1000, Date.now() + 1000);
  expect(readdirSync(cache.root)).not.toContain("abandoned.tmp");
});

test("a token is generated once with mode 0600, and read despite a byte-order mark and CRLF", async () => {
  const directory = createTestDirectory({ windows: `\ufeff${token}\r\n`, short: "secret" });
  const createdToken = await ensureToken(join(directory, "token"));
  expect([await ensureToken(join(directory, "token")), statSync(join(directory, "token")).mode & 0o777]).toEqual([
    createdToken,
    0o600,
  ]);
  expect(await readToken(join(directory, "windows"))).toBe(token);
  await expect(ensureToken(join(directory, "short"))).rejects.toThrow("at least 32 characters");
});

test("a corrupt blob in a worker's cache is downloaded again", async () => {
  const { store, cache, client } = await startBlobServer();
  const blobs = new JobBlobCache(cache.root, client, signal);
  const digest = await store.put(SECRET);
  const path = await blobs.path(digest);
  chmodSync(path, 0o600);
  writeFileSync(path, "other bytes");
  expect(await blobs.read(digest)).toEqual(SECRET);
});
