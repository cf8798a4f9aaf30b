// Client for RoboTwin-Vector's command line, contract version 3.
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { HarnessFault, InputError } from "../../../base/faults.ts";
import type { Void } from "../../../ladder/competition.ts";
import type { VectorHost, VectorSettings } from "../settings.ts";
import { describeExit, Subprocess } from "./subprocess.ts";

const CONTRACT_VERSION = 3;
const QUERY_TIMEOUT_SECONDS = 300;
const EXIT_CODES = { badInput: 2, unavailable: 3, promptRejected: 4 };

export const getLevelFlags = ({ level }: VectorSettings) => [
  ...["--task-config", `level${level}`],
  ...["--embodiment", "franka-panda"],
];

export const STALLED: Void = { void: "the simulator stalled" };

export interface CommandOptions {
  timeoutSeconds: number;
  idleTimeoutSeconds?: number;
  signal?: AbortSignal | undefined;
  env?: Record<string, string>;
}

/**
 * Runs one simulator command. Throws if the simulator is misconfigured or unavailable, which would fail every unit, so
 * that the entry stays queued. Any other failure voids the unit.
 */
export async function runSimulator(
  host: VectorHost,
  args: string[],
  options: CommandOptions,
): Promise<{ stdout: string } | Void> {
  const { simulator_python: python, simulator_root: root } = host;
  if (!python || !root)
    throw new InputError('benchmark "robotwin" requires vector.simulator_python and simulator_root');
  const cwd = resolve(root);
  const env = { ...options.env, PYTHONPATH: cwd, ROBOTWIN_BENCH_ROOT: cwd, ROBOTWIN_BENCH_PYTHON: python };
  await using subprocess = await Subprocess.start([python, "-m", "robotensor_bench.cli", ...args], { cwd, env });
  const waitStatus = await subprocess.wait(options);
  const command = `\`${args[0]} ${args[1]}\``;
  if (waitStatus === "stalled") return STALLED;
  if (!subprocess.exitStatus) return { void: `${command} ran past ${options.timeoutSeconds} s` };
  switch (subprocess.exitStatus.code) {
    case 0:
      return { stdout: subprocess.output.stdout };
    case EXIT_CODES.badInput:
      throw new HarnessFault(`RoboTwin refused the input of ${command}: ${subprocess.lastErrorLine}`);
    case EXIT_CODES.unavailable:
      throw new HarnessFault(`RoboTwin's simulator is unavailable: ${subprocess.lastErrorLine}`);
    case EXIT_CODES.promptRejected:
      return { void: `${command} rejected the demonstration` };
    default:
      throwIfDiskFull(subprocess.output.stderr);
      return { void: `${command} ${describeExit(subprocess.exitStatus)}: ${subprocess.lastErrorLine}` };
  }
}

/** A full disk is a harness fault: voiding the units would consume the entrant's submission. */
function throwIfDiskFull(errorText: string): void {
  if (errorText.includes("No space left on device")) throw new HarnessFault("RoboTwin's disk is full");
}

const tasksSchema = z.object({ tasks: z.record(z.string(), z.unknown()) });
const configSchema = z.object({
  harness: z.object({ api: z.number(), source_sha256: z.string(), commit: z.string().nullish() }),
});

/** Checks that the checkout implements `CONTRACT_VERSION`, and returns its commit and source hash. */
export async function getSimulatorVersion(host: VectorHost, settings: VectorSettings, signal?: AbortSignal) {
  const { harness } = await querySimulator(host, ["config", "check", ...getLevelFlags(settings)], configSchema, signal);
  if (harness.api !== CONTRACT_VERSION)
    throw new InputError(`RoboTwin implements contract ${harness.api}, expected ${CONTRACT_VERSION}`);
  return { commit: harness.commit ?? "unknown", source_sha256: harness.source_sha256 };
}

export async function requireTasks(host: VectorHost, settings: VectorSettings): Promise<void> {
  const { tasks } = await querySimulator(host, ["tasks", "list", "--json"], tasksSchema);
  const missingTasks = settings.tasks.filter((task) => !Object.hasOwn(tasks, task));
  if (missingTasks.length > 0) throw new InputError(`the RoboTwin checkout has no task ${missingTasks.join(", ")}`);
}

async function querySimulator<Output>(
  host: VectorHost,
  args: string[],
  schema: z.ZodType<Output>,
  signal?: AbortSignal,
): Promise<Output> {
  const commandResult = await runSimulator(host, args, { timeoutSeconds: QUERY_TIMEOUT_SECONDS, signal });
  if ("void" in commandResult) throw new HarnessFault(`RoboTwin's ${commandResult.void}`);
  // Libraries that the simulator imports may write to stdout before the JSON.
  const output = parseJson(schema, commandResult.stdout.slice(Math.max(0, commandResult.stdout.search(/^\{/m))));
  if (!output) throw new HarnessFault(`RoboTwin's \`${args[0]} ${args[1]}\` did not print the expected JSON`);
  return output;
}

const resultSchema = z.object({
  success: z.boolean().nullish(),
  void: z.boolean(),
  void_cause: z.string().nullish(),
  steps: z.int().nullish(),
  error: z.string().nullish(),
  scene_seed: z.int().nullish(),
  demo_seed: z.int().nullish(),
  prompt_sha256: z.string().nullish(),
  source_sha256: z.string(),
});

type Result = z.output<typeof resultSchema>;

/** Reads `result.json` in `directory`. Returns a void if it is unreadable or its source hash is not `sourceSha256`. */
export async function readResult(directory: string, sourceSha256: string): Promise<{ result: Result } | Void> {
  const result = parseJson(resultSchema, await readFile(join(directory, "result.json"), "utf8").catch(() => ""));
  if (!result) return { void: "the simulator left no readable result" };
  if (result.void) throwIfDiskFull(result.error ?? "");
  return result.source_sha256 === sourceSha256 ? { result } : { void: "the result came from another simulator source" };
}

function parseJson<Value>(schema: z.ZodType<Value>, text: string): Value | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
