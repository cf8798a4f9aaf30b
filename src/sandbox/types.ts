export interface Mount {
  /** On the host. */
  source: string;
  /** In the sandbox. */
  target: string;
  writable?: boolean;
  /** Additional paths, symlinked to `target` unless they overlap a mount. Ignored without isolation. */
  aliases?: string[];
}

export interface ResourceLimits {
  /** The total over all processes, including tmpfs and unlinked files. */
  memoryBytes: number;
  /** Includes threads. */
  /** This key is public, as `limits.processes` in result.json. */
  processes: number;
  /** The total over all writable mounts. */
  diskBytes: number;
  /** The size of the retained output tail. */
  logBytes: number;
}

/** A file access or network connection that a sandboxed program attempted. */
export type Access =
  { kind: "file"; path: string; opened: boolean } | { kind: "connection"; host: string; port: number };

/** A size-limited file system from `createVolume`. Disposal discards its contents. */
export interface Volume extends AsyncDisposable {
  /** Runs the command that follows it in the mount namespace that contains the volume. */
  commandPrefix: string[];
  /** The memory that its files can occupy. */
  memoryBytes: number;
  measureUsedBytes(): Promise<number>;
  /**
   * Copies the subdirectory `name` to the same path on the host, and unmounts the volume. False if it contains a path
   * that is too long to copy.
   */
  exportDirectory(name: string): Promise<boolean>;
}

/** How each limit is enforced. A brief peak can escape `sampling`. */
export interface Enforcement {
  memory: "cgroup" | "sampling";
  disk: "filesystem" | "sampling";
}

/** A command, and every resource available to it. */
export interface Program {
  command: string[];
  cwd: string;
  /** The complete environment; nothing is inherited. */
  env: Record<string, string>;
  mounts: Mount[];
  /** Paths mounted as empty, writable tmpfs directories, discarded on exit. */
  tmpfsPaths: string[];
  limits: ResourceLimits;
  /** Contains the source of every writable mount. Requires isolation. */
  volume?: Volume;
  /** The port that a server listens on. If set, the sandbox runs until its last process exits. */
  port?: number;
  gpu?: boolean;
  /** Enables tracing. Requires `canTrace()`. */
  onAccess?: (access: Access) => void;
}

export type ExitStatus = { cause: "exit"; status: number } | { cause: "memory" | "disk" | "stopped" };

export type Address = { socketPath: string } | { hostname: string; port: number };

/** Disposal kills all of the program's processes and waits for them to exit. */
export interface RunningProgram extends AsyncDisposable {
  /** The host-side id of the process from which all of the program's processes descend. */
  pid: number;
  /** Null without isolation. */
  enforcement: Enforcement | null;
  /** The host-side address of `Program.port`. */
  address: Address;
  /** Settles after the last process exits. */
  exited: Promise<ExitStatus>;
  stop(): Promise<ExitStatus>;
  /** The tail of the combined stdout and stderr. */
  getLog(): string;
  /** Null without isolation, where memory is not measured. */
  getPeakMemoryBytes(): number | null;
}
