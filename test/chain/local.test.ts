import { execFile, execFileSync } from "node:child_process";
import { existsSync, readFileSync, renameSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/base/paths.ts";
import { ChainOutage } from "../../src/chain/chain.ts";
import { openLocalChain } from "../../src/chain/local.ts";
import { openChain } from "../../src/chain/open.ts";
import { createTestDirectory } from "../support/index.ts";

async function readHotkeyAndBlockHash(options) {
  await using chain = openLocalChain(options);
  return [(await chain.loadSigner({ hotkey: "alice" })).address, (await chain.waitForHeadAfter(5)).hash];
}

test("hotkeys and block hashes are deterministic with a seed, random without one, and persist across reopening", async () => {
  expect(await readHotkeyAndBlockHash({ directory: createTestDirectory(), seed: 1 })).toEqual(
    await readHotkeyAndBlockHash({ directory: createTestDirectory(), seed: 1 }),
  );
  const directory = createTestDirectory();
  const first = await readHotkeyAndBlockHash({ directory });
  expect(await readHotkeyAndBlockHash({ directory })).toEqual(first);
  expect(new Set([...first, ...(await readHotkeyAndBlockHash({ directory: createTestDirectory() }))]).size).toBe(4);
});

test("commitments are cached until another connection writes", async () => {
  const directory = createTestDirectory();
  await using reader = openLocalChain({ directory });
  await using writer = openLocalChain({ directory });
  expect(await reader.listCommitments()).toBe(await reader.listCommitments());
  const commitment = await writer.commit(await writer.loadSigner({}), "text");
  expect((await reader.listCommitments()).commitments).toEqual([commitment]);
});

test("loading a deregistered hotkey's signer does not register it again", async () => {
  await using chain = openLocalChain({ directory: createTestDirectory() });
  chain.deregister((await chain.loadSigner({ hotkey: "alice" })).address);
  const { address } = await chain.loadSigner({ hotkey: "alice" });
  expect((await chain.getMetagraph()).uids.has(address)).toBe(false);
});

test("concurrent processes create and write to one chain without losing a commitment", async () => {
  const directory = createTestDirectory();
  const script = `
    import { openLocalChain } from "${new URL("../../src/chain/local.ts", import.meta.url)}";
    const [, directory, name] = process.argv;
    const chain = openLocalChain({ directory });
    for (let index = 0; index < 10; index++) await chain.commit(await chain.loadSigner({ name, hotkey: String(index) }), name);`;
  const runWriterProcess = (name) =>
    promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, directory, name]);
  await Promise.all(["a", "b", "c"].map(runWriterProcess));
  await using chain = openLocalChain({ directory });
  expect(new Set((await chain.listCommitments()).commitments.map(({ block }) => block)).size).toBe(30);
  expect([...(await chain.getMetagraph()).uids.values()]).toEqual([...Array(31).keys()]);
});

test("a corrupt database throws an error that contains its path", async () => {
  const directory = createTestDirectory();
  await readHotkeyAndBlockHash({ directory });
  truncateSync(join(directory, "local-chain/chain.sqlite"), 5000);
  expect(() => openLocalChain({ directory })).toThrow(ChainOutage);
  expect(() => openLocalChain({ directory })).toThrow(/chain\.sqlite cannot be used/);
});

test("rejects an unknown network, and a public network without netuid", async () => {
  await expect(openChain({ network: "finny", directory: "" })).rejects.toThrow(/must be local, finney, test/);
  await expect(openChain({ network: "ws://127.0.0.1:1", directory: "" })).rejects.toThrow(/--netuid/);
});

function unpackFormat1Chain() {
  const directory = createTestDirectory();
  const archivePath = join(packageRoot, "test/fixtures/arena-format-1/arena.tar.gz");
  execFileSync("tar", ["-xzf", archivePath, "-C", directory, "arena/local-chain"]);
  return join(directory, "arena");
}

test("reads a format version 1 chain without modifying it, and swaps its hotkeys", async () => {
  const directory = unpackFormat1Chain();
  const readDatabase = () => readFileSync(join(directory, "local-chain/chain.sqlite"));
  const originalBytes = readDatabase();
  await using chain = openLocalChain({ directory });
  const [commitment] = (await chain.listCommitments()).commitments;
  const registration = await chain.getCommitmentRegistration(commitment);
  expect((await chain.getMetagraph()).hotkeysByRegistration.get(registration)).toBe(commitment.hotkey);
  expect(readDatabase().equals(originalBytes)).toBe(true);

  const { address } = chain.swapHotkey(commitment.hotkey, { hotkey: "successor" });
  await using reopenedChain = openLocalChain({ directory });
  expect((await reopenedChain.getMetagraph()).hotkeysByRegistration.get(registration)).toBe(address);
  expect(() => chain.swapHotkey(address, { hotkey: "owner" })).toThrow("already has a UID");
});

test("a UID that is reused in the same block gets a new registration", async () => {
  await using chain = openLocalChain({ directory: createTestDirectory() });
  const { address } = await chain.loadSigner({ hotkey: "alice" });
  const registration = (await chain.getMetagraph()).registrationsByHotkey.get(address);
  chain.deregister(address);
  const bob = await chain.loadSigner({ hotkey: "bob" });
  const { uids, hotkeysByRegistration } = await chain.getMetagraph();
  expect([uids.get(bob.address), hotkeysByRegistration.has(registration)]).toEqual([1, false]);
});

test("a moved, emptied or deleted chain is an outage and is not recreated", async () => {
  const directory = createTestDirectory();
  const [chainDirectory, movedDirectory] = [join(directory, "local-chain"), join(directory, "moved")];
  await using chain = openLocalChain({ directory });
  const genesisHash = await chain.getGenesisHash();
  renameSync(chainDirectory, movedDirectory);
  await expect(chain.getHead()).rejects.toThrow(ChainOutage);
  expect(() => openLocalChain({ directory })).toThrow(ChainOutage);
  expect(existsSync(chainDirectory)).toBe(false);
  renameSync(movedDirectory, chainDirectory);
  expect(await chain.getGenesisHash()).toBe(genesisHash);
  for (const damageFile of [truncateSync, rmSync]) {
    damageFile(join(chainDirectory, "chain.sqlite"));
    expect(() => openLocalChain({ directory })).toThrow("is missing or empty");
  }
});

test("a missing format version 1 chain is an outage given mustExist, or after one write", async () => {
  await expect(openChain({ network: "local", directory: createTestDirectory(), mustExist: true })).rejects.toThrow(
    ChainOutage,
  );
  const directory = unpackFormat1Chain();
  await readHotkeyAndBlockHash({ directory });
  renameSync(join(directory, "local-chain"), join(directory, "moved"));
  expect(() => openLocalChain({ directory })).toThrow(ChainOutage);
});

test("each chain has its own genesis hash", async () => {
  await using firstChain = openLocalChain({ directory: createTestDirectory() });
  await using secondChain = openLocalChain({ directory: createTestDirectory() });
  expect(await firstChain.getGenesisHash()).not.toBe(await secondChain.getGenesisHash());
});
