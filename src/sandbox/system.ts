import { existsSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";

export const NOBODY_ID = 65534;

/** Executables and libraries. Excludes /usr/share, whose dictionaries and manuals could serve as training text. */
export const SYSTEM_PATHS = [
  ...["bin", "sbin", "lib", "lib32", "lib64"].flatMap((name) => [`/${name}`, `/usr/${name}`, `/usr/local/${name}`]),
  ...["/usr/libexec", "/usr/include", "/usr/local/include", "/usr/share/nodejs", "/etc/alternatives"],
  ...["/etc/ld.so.cache", "/sys/devices/system/cpu"],
];

/** Written for each sandbox, replacing the host's files. */
export const ETC_FILES = {
  passwd: `nobody:x:${NOBODY_ID}:${NOBODY_ID}:nobody:/nonexistent:/usr/sbin/nologin\n`,
  group: `nogroup:x:${NOBODY_ID}:\n`,
  hosts: "127.0.0.1 localhost sandbox\n",
};

export function buildSystemArguments(): string[] {
  return SYSTEM_PATHS.filter(existsSync).flatMap((path) => [
    // A parent directory that bubblewrap creates implicitly is accessible only to its owner.
    ...["--dir", dirname(path)],
    // Preserves the symlinks of a merged /usr, so that each library has one path.
    ...(!path.includes("/", 1) && lstatSync(path).isSymbolicLink()
      ? ["--symlink", readlinkSync(path), path]
      : ["--ro-bind", path, path]),
  ]);
}

/** Mounts NVIDIA's device nodes and the paths that its driver reads. `devices` is the listing of /dev. */
export function buildGpuArguments(devices = readdirSync("/dev")): string[] {
  return [
    ...devices
      .filter((name) => /^nvidia(\d+|ctl|-uvm|-uvm-tools)$/.test(name))
      .flatMap((name) => ["--dev-bind", `/dev/${name}`, `/dev/${name}`]),
    ...["/sys", "/usr/local/nvidia", "/usr/local/cuda"].flatMap((path) => ["--ro-bind-try", path, path]),
  ];
}

export function hasGpu(): boolean {
  return existsSync("/dev/nvidiactl");
}

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}
