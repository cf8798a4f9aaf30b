/** Measures memory and disk usage by sampling, which enforces the limits where the host allows no cgroup or volume. */
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, statfsSync, statSync } from "node:fs";
import { sum, sumBy } from "../base/sum.ts";

/** Each descriptor uses unreported kernel memory, and scanning more would block the event loop for too long. */
const MAX_DESCRIPTOR_COUNT = 100_000;

/** The memory usage of the sandbox whose first process is `pid`: anonymous pages, `tmpfsPaths` and unlinked files. */
export function measureMemoryBytes(pid: number, tmpfsPaths: string[], limitBytes: number): number {
  const procRoot = `/proc/${pid}/root/proc`;
  const processPaths = tryOrDefault([], () => readdirSync(procRoot))
    .filter((name) => /^\d+$/.test(name))
    .map((name) => `${procRoot}/${name}`);
  const unlinkedFileBytes = new Map<string, number>();
  let descriptorCount = 0;
  for (const processPath of processPaths) {
    for (const descriptor of tryOrDefault([], () => readdirSync(`${processPath}/fd`))) {
      if (++descriptorCount > MAX_DESCRIPTOR_COUNT) return Number.POSITIVE_INFINITY;
      const stats = tryOrDefault(undefined, () => statSync(`${processPath}/fd/${descriptor}`));
      if (stats?.isFile() && stats.nlink === 0) unlinkedFileBytes.set(`${stats.dev}:${stats.ino}`, stats.blocks * 512);
    }
  }
  const measureTmpfsBytes = (processPath: string) =>
    sumBy(tmpfsPaths, (tmpfsPath) => {
      const { blocks, bfree, bsize } = statfsSync(`${processPath}/root${tmpfsPath}`);
      return (blocks - bfree) * bsize;
    });
  // Only the program's processes have all of `tmpfsPaths` mounted, and they share the same mounts.
  const tmpfsBytes = Math.max(
    0,
    ...processPaths.map((processPath) => tryOrDefault(0, () => measureTmpfsBytes(processPath))),
  );
  const fileBytes = tmpfsBytes + sum(unlinkedFileBytes.values());
  const computeTotalBytes = (readBytes: (processPath: string, kind: string) => number) => {
    const sumPages = (kind: string) => sumBy(processPaths, (processPath) => readBytes(processPath, kind));
    // Shmem pages are mostly mappings of the files counted in `fileBytes`.
    return sumPages("Anon") + Math.max(fileBytes, sumPages("Shmem"));
  };
  const readResidentBytes = (processPath: string, kind: string) =>
    readProcFieldBytes(`${processPath}/status`, `Rss${kind}`) ?? 0;
  // RSS counts a shared page once per process. PSS is exact but slow, so it is read only when RSS exceeds the limit.
  const residentBytes = computeTotalBytes(readResidentBytes);
  if (residentBytes <= limitBytes) return residentBytes;
  return computeTotalBytes(
    (processPath, kind) =>
      readProcFieldBytes(`${processPath}/smaps_rollup`, `Pss_${kind}`) ?? readResidentBytes(processPath, kind),
  );
}

function readProcFieldBytes(path: string, field: string): number | undefined {
  const kibibytes = new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(
    tryOrDefault("", () => readFileSync(path, "utf8")),
  )?.[1];
  return kibibytes === undefined ? undefined : Number(kibibytes) * 1024;
}

/** The number of OOM kills on the whole machine. */
export function readOomKillCount(): number {
  return Number(/^oom_kill (\d+)/m.exec(tryOrDefault("", () => readFileSync("/proc/vmstat", "utf8")))?.[1] ?? 0);
}

/** A process may exit, or close a file, between two reads of /proc. */
function tryOrDefault<Value>(fallback: Value, read: () => Value): Value {
  try {
    return read();
  } catch {
    return fallback;
  }
}

/** The disk usage of `directories`. Infinite if the program made one unreadable, since its size is then unknown. */
export function measureDiskBytes(directories: string[]): Promise<number> {
  return new Promise((resolve) => {
    execFile("du", ["-skc", "--", ...directories], { env: { PATH: "/usr/bin:/bin" } }, (_error, stdout, stderr) => {
      const kibibytes = Number(/(\d+)\ttotal\n$/.exec(stdout)?.[1] ?? 0);
      resolve(/: Permission denied$/m.test(stderr) ? Number.POSITIVE_INFINITY : kibibytes * 1024);
    });
  });
}
