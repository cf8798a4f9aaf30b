// One injector per kind of fault. Each is called while the validator is stopped, so that its phase is known exactly.
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { open, rm } from "node:fs/promises";
import { basename, extname, join, relative } from "node:path";
import { getArenaPaths } from "../../src/arena/config.ts";
import { hasErrorCode } from "../../src/base/faults.ts";
import { computeSha256, SHA256_HEX } from "../../src/base/hash.ts";
import { sumBy } from "../../src/base/sum.ts";
import { sleep } from "../../src/base/timers.ts";
import type { Random } from "../../src/grader/random.ts";
import { REQUEST_TIMEOUT_SECONDS } from "./arena.ts";
import type { ValidatorProcess } from "./validator-process.ts";

export const EXCLUSION_NOTE =
  "Excluded: the last intact copy of a published trace or clip (its record or its blob), which only a backup can restore.";

export interface InjectionContext {
  arenaDirectory: string;
  validator: ValidatorProcess;
  random: Random;
}

/** Resolves with a description once a temporary fault has ended, or with undefined if there was no target. */
type Injector = (context: InjectionContext) => Promise<string | undefined>;

export const INJECTORS = {
  async kill({ validator }) {
    validator.sendSignal("SIGKILL");
    return "SIGKILL";
  },
  async pause({ random }) {
    const durationMs = selectElement(random, [400, 1200, REQUEST_TIMEOUT_SECONDS * 1000 + 500]);
    await sleep(durationMs);
    return `${durationMs} ms`;
  },
  "blob-corruption": async (context) => damageFile(context, listBlobs, corruptFile),
  "blob-deletion": async (context) => damageFile(context, listBlobs, deleteFile),
  "record-corruption": async (context) => damageFile(context, listRecords, corruptFile),
  "record-deletion": async (context) => damageFile(context, listRecords, deleteFile),
  /** `arenaDirectory` must be on the size-limited tmpfs. */
  async "full-disk"({ arenaDirectory, validator, random }) {
    const durationMs = selectElement(random, [100, 400, 1500]);
    const path = join(arenaDirectory, "filler");
    try {
      await fillFileSystem(path);
      validator.sendSignal("SIGCONT");
      await sleep(durationMs);
    } finally {
      await rm(path, { force: true });
    }
    return `${durationMs} ms`;
  },
  async "clock-step"({ validator, random }) {
    const stepSeconds = selectElement(random, [-1, 1]) * selectElement(random, [5, 3600, 30 * 86_400]);
    validator.clock.addOffset(stepSeconds * 1000);
    return `${stepSeconds} s`;
  },
} satisfies Record<string, Injector>;

export type FaultKind = keyof typeof INJECTORS;

export function selectElement<Element>(random: Random, elements: readonly Element[]): Element {
  return elements[Math.floor(random() * elements.length)]!;
}

export function listFiles(directory: string): string[] {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((dirent) => dirent.isFile())
    .map((dirent) => join(dirent.parentPath, dirent.name))
    .sort();
}

const getNamedDigest = (path: string) => basename(path, extname(path));
const isTraceOrClip = (path: string) => [".bin", ".mp4"].includes(extname(path));

/** Whether the content-addressed file at `path` exists and matches the digest in its name. */
export function isIntact(path: string): boolean {
  return existsSync(path) && computeSha256(readFileSync(path)) === getNamedDigest(path);
}

/** Half of the calls keep only the blobs that are at least as large as the mean, since most are small source files. */
function listBlobs({ arenaDirectory, random }: InjectionContext, damagedRecords: Set<string>): string[] {
  const lastCopies = new Set([...damagedRecords].filter((path) => !isIntact(path)).map(getNamedDigest));
  const paths = listFiles(getArenaPaths(arenaDirectory).blobs).filter(
    (path) => SHA256_HEX.test(basename(path)) && !lastCopies.has(basename(path)),
  );
  const minBytes = random() < 0.5 ? sumBy(paths, (path) => statSync(path).size) / paths.length : 0;
  return paths.filter((path) => statSync(path).size >= minBytes);
}

/** Returns the records of one random type, so that the numerous traces and clips do not dominate. */
function listRecords({ arenaDirectory, random }: InjectionContext): string[] {
  const { records, blobs } = getArenaPaths(arenaDirectory);
  const hasIntactBlob = (digest: string) => isIntact(join(blobs, digest.slice(0, 2), digest));
  const paths = listFiles(records).filter((path) =>
    isTraceOrClip(path) ? hasIntactBlob(getNamedDigest(path)) : /\.jsonl?$/.test(path),
  );
  const pathsByType = Map.groupBy(paths, (path) => relative(records, path).split("/")[1]);
  return selectElement(random, [...pathsByType.values()]) ?? [];
}

/** The published traces and clips that were damaged in each run. */
const damagedRecordsByRun = new WeakMap<ValidatorProcess, Set<string>>();

function damageFile(
  context: InjectionContext,
  listTargets: typeof listBlobs,
  applyDamage: (path: string, random: Random) => string,
): string | undefined {
  const damagedRecords = damagedRecordsByRun.getOrInsert(context.validator, new Set());
  const targets = listTargets(context, damagedRecords).filter((path) => statSync(path).size > 0);
  if (targets.length === 0) return undefined;
  const path = selectElement(context.random, targets);
  if (isTraceOrClip(path)) damagedRecords.add(path);
  return `${applyDamage(path, context.random)} ${relative(context.arenaDirectory, path)}`;
}

function deleteFile(path: string): string {
  rmSync(path);
  return "deleted";
}

/** Keeps the inode, so the damage also reaches hard links in a running job's checkout. */
function corruptFile(path: string, random: Random): string {
  const [bytes, { mode }] = [readFileSync(path), statSync(path)];
  const offset = Math.floor(random() * bytes.length);
  const method = selectElement(random, ["truncated", "zeroed", "flipped"]);
  chmodSync(path, 0o600);
  if (method === "truncated") truncateSync(path, offset);
  else {
    const corruptByte = bytes[offset]! ^ 1;
    if (method === "zeroed") bytes.fill(0, offset);
    bytes[offset] = corruptByte;
    writeFileSync(path, bytes, { flag: "r+" });
  }
  chmodSync(path, mode);
  return `${method} at offset ${offset}:`;
}

async function fillFileSystem(path: string): Promise<void> {
  await using file = await open(path, "w");
  const chunk = Buffer.alloc(8 << 20);
  try {
    for (;;) await file.write(chunk);
  } catch (error) {
    if (!hasErrorCode(error, "ENOSPC")) throw error;
  }
}
