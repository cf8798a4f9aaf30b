/** The environment variables and mounts that the replay contract specifies for `train.sh` and `serve.sh`. */
import { realpath } from "node:fs/promises";
import { resolve } from "node:path";
import {
  type Access,
  canTrace,
  hasGpu,
  launchProgram,
  type Mount,
  type Program,
  type RunningProgram,
  type Volume,
} from "../../sandbox/index.ts";
import { getEntryRuntime } from "../../toolchain/entry-runtime.ts";
import type { GraderConfig } from "../config.ts";
import type { Script } from "../contract.ts";
import type { StageOptions } from "../stages.ts";
import { computeLimits } from "./limits.ts";

/** Options common to every stage that runs an entry. */
export interface RunOptions extends StageOptions {
  /** The directory that `snapshotEntry` wrote. */
  snapshot: string;
  config: GraderConfig;
  /** If false, runs without a sandbox. Only for the user's own code. */
  isolated?: boolean;
  /** A Python environment to mount read-only. */
  runtime?: string;
}

export interface TraceOptions {
  onAccess?: (access: Access) => void;
}

const RUNTIME_MOUNT = "/opt/venv";
export const OUTPUT_MOUNT = "/replay/output";
export const TRAINING_DIRECTORIES = ["work", "output", "home", "tmp"];
const PORT = 8000;

export function isTraceable({ isolated = true }: { isolated?: boolean }): boolean {
  return isolated && canTrace();
}

/**
 * `replayDirectory` contains the `TRAINING_DIRECTORIES`. Its `tmp` is also mounted at /tmp, where entries unpack
 * wheels.
 */
export function launchTraining(
  options: RunOptions & TraceOptions & { corpus: string; replayDirectory: string; volume?: Volume },
): Promise<RunningProgram> {
  const { corpus, replayDirectory, config, volume } = options;
  const createWritableMount = (name: string, target: string) => ({
    source: `${replayDirectory}/${name}`,
    target,
    writable: true,
  });
  return launchScript("train.sh", options, {
    cwd: "/replay/work",
    env: {
      CORPUS_DIR: "/corpus",
      OUTPUT_DIR: OUTPUT_MOUNT,
      HOME: "/replay/home",
      TMPDIR: "/replay/tmp",
      TRAIN_BUDGET_SECONDS: `${config.train_seconds}`,
      REPLAY_START: `${Math.floor(Date.now() / 1000)}`,
    },
    mounts: [
      { source: corpus, target: "/corpus" },
      ...TRAINING_DIRECTORIES.map((name) => createWritableMount(name, `/replay/${name}`)),
      createWritableMount("tmp", "/tmp"),
    ],
    tmpfsPaths: [],
    volume,
  });
}

/** The server's only writable mounts are in memory, so no state persists after it exits. */
export function launchServing(options: RunOptions & TraceOptions & { trained: string }): Promise<RunningProgram> {
  return launchScript("serve.sh", options, {
    cwd: "/submission",
    env: {
      WEIGHTS_DIR: OUTPUT_MOUNT,
      HOST: "0.0.0.0",
      PORT: `${PORT}`,
      HOME: "/workspace",
      MODEL_NAME: "submission",
    },
    mounts: [{ source: options.trained, target: OUTPUT_MOUNT }],
    tmpfsPaths: ["/tmp", "/workspace"],
    port: PORT,
  });
}

async function launchScript(
  script: Script,
  options: RunOptions & TraceOptions,
  scriptOptions: Pick<Program, "cwd" | "env" | "mounts" | "tmpfsPaths" | "port" | "volume">,
): Promise<RunningProgram> {
  const { snapshot, runtime, config, isolated = true, onAccess } = options;
  const toolchain = getEntryRuntime({ sandboxed: isolated });
  const mounts: Mount[] = [
    ...scriptOptions.mounts,
    { source: snapshot, target: "/submission" },
    ...(runtime ? [await createRuntimeMount(runtime)] : []),
    ...toolchain.mounts,
  ];
  const pythonDirectory = runtime && !isolated ? resolve(runtime) : RUNTIME_MOUNT;
  const env = {
    USER: "nobody",
    PATH: `${pythonDirectory}/bin:${toolchain.nodeDirectory}:/usr/local/bin:/usr/bin:/bin`,
    LD_LIBRARY_PATH: "/usr/local/nvidia/lib:/usr/local/nvidia/lib64",
    HF_HUB_OFFLINE: "1",
    HF_DATASETS_OFFLINE: "1",
    TRANSFORMERS_OFFLINE: "1",
    PYTHONDONTWRITEBYTECODE: "1",
    ...toolchain.env,
    ...scriptOptions.env,
  };
  return launchProgram(
    {
      ...scriptOptions,
      command: ["bash", `/submission/${script}`],
      env,
      mounts: mounts.map((mount) => ({ ...mount, source: resolve(mount.source) })),
      limits: computeLimits(config),
      gpu: hasGpu(),
      onAccess: isTraceable(options) ? onAccess : undefined,
    },
    { isolated },
  );
}

/**
 * Aliases the runtime at its install path, which the shebangs of pip and torchrun contain, and at the original image's
 * /opt/conda.
 */
async function createRuntimeMount(source: string): Promise<Mount> {
  return { source, target: RUNTIME_MOUNT, aliases: ["/opt/conda", resolve(source), await realpath(source)] };
}
