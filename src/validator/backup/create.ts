import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { link, readFile, stat } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { CONFIG_FILE, type Config, getArenaPaths, getHubUrl } from "../../arena/config.ts";
import { findArenaRelativePath } from "../../arena/relative-path.ts";
import { hasErrorCode, InputError } from "../../base/faults.ts";
import { createTemporaryDirectory } from "../../base/files/temporary-directory.ts";
import { ensurePoolSecret } from "../../duel/pool-secret.ts";
import { COMPETITIONS_PATH, isContentAddressed, RUNNING_PATH } from "../../records/layout.ts";
import { listImmutableFiles, readMutableFiles } from "../../records/snapshot.ts";
import { type ArchiveMember, type TaskControl, writeArchive } from "./archive.ts";
import { CHAIN_DIRECTORY, HUB_DIRECTORY, listFiles, listStoreNames, snapshotDatabase } from "./files.ts";

const TRANSIENT_FILE_PATTERN = /\.(tmp|lock)$|\.(db|sqlite|lock)-(wal|shm|journal)$/;
const DATABASE_FILE_PATTERN = /\.(db|sqlite)$/;

/** Writes the arena to `outputPath`. Takes no lock, so the validator may be running. */
export async function createBackup(config: Config, configPath: string, outputPath: string, control: TaskControl) {
  const paths = getArenaPaths(config.dir);
  const { dataPaths, configText, excluded } = await inspectConfig(config, configPath);
  // Under `records` the backup would be published, and under the others it would be archived by the next backup.
  for (const path of ["records", "state", CHAIN_DIRECTORY, HUB_DIRECTORY, ...dataPaths])
    if (findArenaRelativePath(join(config.dir, path), resolve(outputPath)))
      throw new InputError(`${outputPath} is inside the arena's ${path} directory; pass another location to --out`);
  // A backup made before the first start must contain the secret that the arena will use.
  await ensurePoolSecret(paths.state);
  await using scratch = await createTemporaryDirectory(paths.scratch);
  async function* listUniqueMembers(): AsyncIterable<ArchiveMember> {
    const archivedPaths = new Set([CONFIG_FILE]);
    yield { path: CONFIG_FILE, content: Buffer.from(configText), mode: (await stat(configPath)).mode };
    for await (const member of listMembers(config.dir, dataPaths, scratch.path)) {
      if (!archivedPaths.has(member.path)) yield member;
      archivedPaths.add(member.path);
    }
  }
  const fileCount = await writeArchive(outputPath, listUniqueMembers(), excluded, control);
  return { fileCount, byteCount: (await stat(outputPath)).size, excluded };
}

/** Reads each part after the parts that reference it: the records, then the database, the chain and the hub. */
async function* listMembers(directory: string, dataPaths: string[], scratch: string): AsyncIterable<ArchiveMember> {
  const { records } = getArenaPaths(directory);
  const toMember = (path: string) => ({ path, content: join(directory, path) });
  const listDurableFiles = async (path: string, excludedPaths?: string[]) =>
    (await listFiles(directory, path, excludedPaths)).filter((file) => !TRANSIENT_FILE_PATTERN.test(file));

  const members: ArchiveMember[] = (await listFiles(directory, `records/${COMPETITIONS_PATH}`)).map(toMember);
  for (const name of await listStoreNames(records)) {
    for (const [path, content] of (await readMutableFiles(join(records, name))).files ?? [])
      if (path !== RUNNING_PATH) members.push({ path: `records/${name}/${path}`, content });
    for (const path of await listImmutableFiles(join(records, name))) members.push(toMember(`records/${name}/${path}`));
  }

  // Hard links, made before and after the snapshot, keep the blobs that it references from being evicted.
  const blobSources = new Map<string, string>();
  async function linkBlobs(): Promise<void> {
    for (const path of await listDurableFiles("state/blobs")) {
      if (blobSources.has(path)) continue;
      const linkPath = join(scratch, randomUUID());
      await link(join(directory, path), linkPath).then(
        () => blobSources.set(path, linkPath),
        (error) => hasErrorCode(error, "ENOENT") || blobSources.set(path, join(directory, path)),
      );
    }
  }
  await linkBlobs();
  const listStateFiles = () => listDurableFiles("state", ["state/blobs", "state/scratch"]);
  for (const path of [...(await listStateFiles()), ...(await listDurableFiles(CHAIN_DIRECTORY))]) {
    if (!DATABASE_FILE_PATTERN.test(path)) continue;
    const snapshotPath = join(scratch, randomUUID());
    await snapshotDatabase(join(directory, path), snapshotPath);
    members.push({ path, content: snapshotPath });
  }
  await linkBlobs();
  yield* members;
  for (const [path, content] of blobSources) yield { path, content };

  // An event that was unpublished in the snapshot may since have moved its clips and traces to the store.
  for (const name of await listStoreNames(records))
    for (const path of (await listImmutableFiles(join(records, name))).filter(isContentAddressed))
      yield toMember(`records/${name}/${path}`);
  yield* (await listStateFiles()).map(toMember);
  for (const path of [CHAIN_DIRECTORY, `${HUB_DIRECTORY}/repos`, HUB_DIRECTORY])
    yield* (await listDurableFiles(path)).map(toMember);
  for (const path of dataPaths) yield* (await listFiles(directory, path)).map(toMember);
}

/** Finds the paths that the competitions' tables name, and makes those inside the arena relative in `configText`. */
async function inspectConfig(config: Config, configPath: string) {
  let configText = await readFile(configPath, "utf8");
  const dataPaths: string[] = [];
  const excluded: string[] = [];
  if (config.network !== "local") excluded.push("the Bittensor wallet, whose hotkey signs the records");
  if (getHubUrl(config) !== "local") excluded.push("the entries' repositories on the Hub, and HF_TOKEN");
  if (config.sandbox.runtime) excluded.push(`sandbox.runtime: ${config.sandbox.runtime}`);
  for (const { plugin, table } of config.competitions) {
    for (const [key, value] of Object.entries(table)) {
      if (typeof value !== "string") continue;
      const absolutePath = resolve(config.dir, value);
      const exists = existsSync(absolutePath);
      const relativePath = exists ? findArenaRelativePath(config.dir, value) : undefined;
      if (!relativePath) {
        if (exists || value.includes("/")) excluded.push(`${plugin.rules.name}.${key}: ${absolutePath}`);
        continue;
      }
      dataPaths.push(relativePath);
      if (!isAbsolute(value) && !value.startsWith("..")) continue;
      for (const literal of [JSON.stringify(value), `'${value}'`])
        configText = configText.replaceAll(literal, () => JSON.stringify(relativePath));
    }
  }
  return { dataPaths, configText, excluded };
}
