import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, onTestFinished, test, vi } from "vitest";
import { readConfig } from "../../src/arena/config.ts";
import { openDataset } from "../../src/hub/dataset.ts";
import { readStore } from "../../src/records/reader.ts";
import { adoptRecords } from "../../src/validator/backup/adopt.ts";
import { createBackup } from "../../src/validator/backup/create.ts";
import { readPublishedStore } from "../../src/validator/backup/published-store.ts";
import { restoreBackup } from "../../src/validator/backup/restore.ts";
import { Mirror } from "../../src/validator/publishing/mirror.ts";
import { Database } from "../../src/validator/state/database.ts";
import { verify } from "../../src/verify/verify.ts";
import { startHubServer, TOKEN } from "../hub/server.ts";
import { createFastTestDirectory } from "../support/fast-directory.ts";
import { toyPlugin } from "../support/toy.ts";
import { createToyArena } from "../support/toy-arena.ts";

const control = { signal: new AbortController().signal, onProgress() {} };
const createPath = (name) => join(createFastTestDirectory(), name);
const restoreArena = (archivePath, directory, options) =>
  restoreBackup({ ...control, archivePath, directory, plugins: [toyPlugin], ...options });

function openArena(directory) {
  const arena = createToyArena(directory);
  onTestFinished(() => arena[Symbol.asyncDispose]());
  return arena;
}

async function backUpArena(arena, { document = { toy: {} }, outputPath = createPath("arena.tar"), ...overrides } = {}) {
  const configPath = join(arena.dir, "tiltyard.toml");
  writeFileSync(configPath, stringify(document));
  await createBackup(await readConfig(configPath, [toyPlugin]), configPath, outputPath, { ...control, ...overrides });
  return outputPath;
}

async function playEntries(arena, skillsByHotkey) {
  for (const [hotkey, skill] of Object.entries(skillsByHotkey)) await arena.submit(hotkey, { skill });
  await arena.drain();
}

/** Ann is king in the backup. Afterwards Bob is crowned, Cy loses and Di is refused. */
async function createOutdatedBackup(options) {
  const arena = openArena(createFastTestDirectory());
  await playEntries(arena, { ann: 0.2 });
  await arena.submit("bob", { skill: 0.5 });
  const archivePath = await backUpArena(arena, options);
  await playEntries(arena, { cy: 0.1 });
  await arena.submit("di", { refuse: "invalid" });
  await arena.drain();
  return { arena, archivePath };
}

async function expectVerifiedStore(arena, eventCount) {
  const { stores } = await verify({ store: arena.store, chain: arena.dir, getCompetition: () => toyPlugin });
  expect(stores).toMatchObject([{ problem: null, status: "verified", head: { seq: eventCount } }]);
}

const readIndex = (arena) => readFileSync(join(arena.store, "index-0000.jsonl"), "utf8");
const listAdmissions = (arena) => arena.jobs.filter(({ kind }) => kind === "admit");

test("a backup taken during a duel restores at another path, with unknown state files and no new admission", async () => {
  const arena = openArena(createFastTestDirectory());
  await playEntries(arena, { ann: 0.2 });
  writeFileSync(join(arena.dir, "state/pool.key"), "secret", { mode: 0o600 });
  let archivePath;
  arena.beforeJob = async () => {
    if (arena.state.listJournalRows().length > 0) archivePath ??= await backUpArena(arena);
  };
  await playEntries(arena, { bob: 0.5 });
  expect(statSync(archivePath).mode & 0o777).toBe(0o600);

  const directory = createPath("restored");
  await restoreArena(archivePath, directory);
  expect(readdirSync(directory).sort()).toEqual(["local-chain", "local-hub", "records", "state", "tiltyard.toml"]);
  expect(readFileSync(join(directory, "state/pool.key"), "utf8")).toBe("secret");
  for (const name of ["state", "local-chain"]) expect(statSync(join(directory, name)).mode & 0o777).toBe(0o700);
  const restored = openArena(directory);
  await restored.drain();
  expect([readIndex(restored), listAdmissions(arena).length, listAdmissions(restored)]).toEqual([
    readIndex(arena),
    2,
    [],
  ]);
  await expectVerifiedStore(restored, 2);
});

test("blobs that are evicted while the archive is written are still in it", async () => {
  const arena = openArena(createFastTestDirectory());
  await playEntries(arena, { ann: 0.2 });
  const onProgress = ({ done }) => done > 1 && rmSync(arena.blobs.root, { recursive: true, force: true });
  const directory = createPath("restored");
  await restoreArena(await backUpArena(arena, { onProgress }), directory);
  const { artifact } = arena.state.getKing();
  expect([await arena.blobs.verifyTree(artifact), await openArena(directory).blobs.verifyTree(artifact)]).toEqual([
    false,
    true,
  ]);
});

test("backup overwrites no file, and restore refuses a damaged backup or existing state", async () => {
  const { arena, archivePath } = await createOutdatedBackup();
  const bytes = readFileSync(archivePath);
  await expect(backUpArena(arena, { outputPath: archivePath })).rejects.toThrow("already exists");
  await expect(backUpArena(arena, { outputPath: join(arena.store, "a.tar") })).rejects.toThrow("records directory");
  expect(readFileSync(archivePath).equals(bytes)).toBe(true);
  await expect(restoreArena(archivePath, arena.dir)).rejects.toThrow("never overwrites");

  const flipByte = (offset) => bytes.with(offset, bytes[offset] ^ 1);
  const offsets = [
    bytes.indexOf("SQLite format"),
    bytes.indexOf("validator.db"),
    bytes.indexOf('"sha256"'),
    bytes.lastIndexOf('"mode":') + '"mode":'.length,
    bytes.lastIndexOf("validator.db"),
  ];
  for (const damagedBytes of [
    Buffer.alloc(0),
    bytes.subarray(0, -1),
    bytes.subarray(0, 9000),
    bytes.subarray(0, bytes.lastIndexOf("PaxHeader")),
    ...offsets.map(flipByte),
  ]) {
    const [damagedPath, directory] = [createPath("damaged.tar"), createPath("restored")];
    writeFileSync(damagedPath, damagedBytes);
    await expect(restoreArena(damagedPath, directory)).rejects.toThrow("truncated, damaged");
    expect(existsSync(directory)).toBe(false);
  }
});

test.for(["in place", "--store", "mirror"])("an older backup adopts newer records: %s", async (source) => {
  const hub = await startHubServer();
  vi.stubEnv("HF_ENDPOINT", hub.url);
  vi.stubEnv("HF_TOKEN", TOKEN);
  onTestFinished(() => vi.unstubAllEnvs());
  const document = { toy: source === "mirror" ? { mirror: "lab/records" } : {} };
  const { arena, archivePath } = await createOutdatedBackup({ document });
  await new Mirror(arena.store, openDataset("lab/records", { url: hub.url, token: TOKEN }, control.signal)).update();
  const directory = createPath("restored");
  if (source === "in place") {
    cpSync(arena.dir, directory, { recursive: true });
    renameSync(join(directory, "state"), createPath("state"));
  }
  const result = await restoreArena(archivePath, directory, { store: source === "--store" ? arena.dir : undefined });
  expect(result.competitions).toEqual([
    { competition: "toy", eventCount: 3, adoptedEventCount: 2, adoptedEntryCount: 3 },
  ]);

  const restored = openArena(directory);
  await expectVerifiedStore(restored, 3);
  await restored.drain();
  expect(await restored.getWeights()).toEqual(await arena.getWeights());
  for (const target of [arena, restored]) {
    await target.submit("cy", { skill: 1 }, "cy/second");
    await playEntries(target, { copier: 0.5, eve: 0.9 });
  }
  expect(restored.getStatuses()).toEqual([
    "crowned",
    "crowned",
    "duelled",
    "refused",
    "refused",
    "duplicate",
    "crowned",
  ]);
  expect(readIndex(restored)).toBe(readIndex(arena));
  await expectVerifiedStore(restored, 4);
});

test("adopted entries keep their published registration and provisional reason", async () => {
  const { arena, archivePath } = await createOutdatedBackup();
  const fields = { provisional: "trained on a CPU" };
  const store = readStore(arena.store);
  const backupDirectory = createPath("restored");
  await restoreArena(archivePath, backupDirectory);
  const published = await readPublishedStore(store, await store.manifest());
  // Entry 3 has an event, and entry 4 was refused without one.
  for (const entry of published.entries.slice(2)) Object.assign(entry, fields);
  using database = new Database(join(backupDirectory, "state/validator.db"), "write");
  const { state } = await adoptRecords(database, "toy", { published, store, backupSeq: 1 });
  expect([2, 3, 4].map((id) => state.entries.get(id))).toMatchObject([
    { status: "crowned", provisional: null },
    { status: "duelled", ...fields },
    { status: "refused", ...fields },
  ]);
  const registrations = [3, 4].map((id) => arena.state.entries.get(id).registration);
  expect(registrations).toEqual([expect.any(String), expect.any(String)]);
  expect([3, 4].map((id) => state.entries.get(id).registration)).toEqual(registrations);
});

test("a king or queued entry that the local hub lacks stops the restore, unless the loss is accepted", async () => {
  const { arena, archivePath } = await createOutdatedBackup();
  await arena.submit("eve", { skill: 0.9 });
  await arena.submit("fay", { skill: 1 });
  await arena.step();
  const directory = createPath("restored");
  await expect(restoreArena(archivePath, directory, { store: arena.dir })).rejects.toThrow(/eve\/entry.*vacated/);
  expect(existsSync(directory)).toBe(false);

  await restoreArena(archivePath, directory, { store: arena.dir, acceptLostEntries: true });
  const restored = openArena(directory);
  await restored.drain();
  await playEntries(restored, { fay: 1 });
  expect(restored.getStatuses().slice(4)).toEqual(["vacated", "refused", "crowned"]);
  await expectVerifiedStore(restored, 6);
});

test("modified, truncated or forked records and changed rules stop the restore", async () => {
  const { arena, archivePath } = await createOutdatedBackup();
  const lastEventPath = `events/${arena.readEvents().at(-1).event_id}.json`;
  const removeLine = (index) => (text) => text.split("\n").toSpliced(index, 1).join("\n");
  for (const [path, modifyText, message] of [
    ["index-0000.jsonl", (text) => text.replace("cy/entry", "cy/other"), "signature is invalid"],
    ["index-0000.jsonl", removeLine(1), "hash chain is broken"],
    ["index-0000.jsonl", removeLine(2), "later events were published"],
    ["entries/page-0000.json", (text) => text.replace("duelled", "crowned"), "signature is invalid"],
    [lastEventPath, (text) => text.replace("cy/entry", "cy/other"), "SHA-256"],
  ]) {
    const directory = createFastTestDirectory();
    cpSync(arena.store, join(directory, "records/toy"), { recursive: true });
    writeFileSync(join(directory, "records/toy", path), modifyText(readFileSync(join(arena.store, path), "utf8")));
    await expect(restoreArena(archivePath, directory)).rejects.toThrow(message);
    expect(readdirSync(directory)).toEqual(["records"]);
  }

  const fork = openArena(createFastTestDirectory());
  await playEntries(fork, { zed: 0.3 });
  await expect(restoreArena(archivePath, createPath("a"), { store: fork.dir })).rejects.toThrow("different events");
  await arena.restart();
  arena.document = { toy: { margin: 5 } };
  await arena.open();
  await expect(restoreArena(archivePath, createPath("a"), { store: arena.dir })).rejects.toThrow("rules in");
});
