import { existsSync } from "node:fs";
import { symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { createStallError, RunClock } from "../../../base/clock/run-clock.ts";
import { HarnessFault } from "../../../base/faults.ts";
import { createTemporaryDirectory } from "../../../base/files/temporary-directory.ts";
import { computeFileSha256 } from "../../../base/hash.ts";
import { isVoid, type Void } from "../../../ladder/competition.ts";
import { WEIGHTS_FILE } from "../../../policy/architecture.ts";
import type { Benchmark, VectorContext } from "../benchmark.ts";
import { type DealtUnit, type PreparedUnit, type VectorOutcome, vectorRules } from "../rules.ts";
import type { VectorHost } from "../settings.ts";
import { AUTHKEY_ENV, startPolicyServer } from "./policy-server.ts";
import { getLevelFlags, getSimulatorVersion, readResult, requireTasks, runSimulator, STALLED } from "./simulator.ts";
import { describeExit, type Subprocess } from "./subprocess.ts";

export interface RobotwinUnit extends PreparedUnit {
  /** Digest of the blob tree that `demo make` wrote. */
  demo_files: string;
  /** Hash of the simulator source that ran `demo make`. Both sides must be evaluated on the same source. */
  source_sha256: string;
}

/** `eval run` enforces `budgets.unit` itself. The extra 5% lets it write its result before it is killed. */
const UNIT_TIMEOUT_GRACE_FACTOR = 1.05;
const MAX_IGNORED_PAUSE_MS = 1000;

/** Python and PyTorch errors that indicate a misconfigured host, regardless of the weights. */
const SETUP_ERROR_PATTERN =
  /No module named|ImportError|no NVIDIA driver|No CUDA GPUs are available|not compiled with CUDA|CUDA driver (initialization failed|version is insufficient)|No space left on device/;

export function createRobotwinBenchmark(host: VectorHost): Benchmark<RobotwinUnit> {
  return {
    describe: (settings) => requireTasks(host, settings).then(() => getSimulatorVersion(host, settings)),
    prepare: (unit, context) => retryOnStall(context, () => createDemonstration(host, unit, context)),
    play: (weightsDigest, unit, context) =>
      retryOnStall(context, () => evaluatePolicy(host, weightsDigest, unit, context)),
  };
}

async function retryOnStall<Value>({ settings }: VectorContext, runAttempt: () => Promise<Value>): Promise<Value> {
  for (let retryCount = 0; ; retryCount++) {
    const value = await runAttempt();
    if (value !== STALLED || retryCount === settings.budgets.stall_retries) return value;
  }
}

async function createDemonstration(host: VectorHost, dealtUnit: DealtUnit, context: VectorContext) {
  const { settings, blobs, signal } = context;
  const { source_sha256 } = await getSimulatorVersion(host, settings, signal);
  await using temporaryDirectory = await createTemporaryDirectory(context.scratch);
  const outputDirectory = resolve(temporaryDirectory.path, "demo");
  const flags = [
    ...["--task", dealtUnit.task, ...getLevelFlags(settings), "--save-freq", "15"],
    ...["--seed-candidates", `${dealtUnit.demo_seeds}`, "--eval-seed-candidates", `${dealtUnit.scene_seeds}`],
    ...["--expect-source-sha256", source_sha256],
  ];
  const limits = { timeoutSeconds: settings.budgets.demonstration, idleTimeoutSeconds: settings.budgets.stall, signal };
  const makeResult = await runSimulator(
    host,
    ["demo", "make", ...flags, "--legal-joints", "--out", outputDirectory],
    limits,
  );
  const resultFile = isVoid(makeResult) ? makeResult : await readResult(outputDirectory, source_sha256);
  if (isVoid(resultFile)) return resultFile;
  const { scene_seed, demo_seed, prompt_sha256, ...result } = resultFile.result;
  if (result.void) return { void: truncateError(result.error) ?? "the expert solved none of the seeds" };
  if (
    !prompt_sha256 ||
    prompt_sha256 !== (await computeFileSha256(join(outputDirectory, "prompt.npz")).catch(() => undefined))
  ) {
    return { void: "the demonstration is not the one that its result names" };
  }
  const { unit_id, task } = dealtUnit;
  const unit = { unit_id, task, scene_seed: scene_seed ?? -1, demo_seed: demo_seed ?? -1, prompt_sha256 };
  if (!vectorRules.matches(dealtUnit, { ...unit, demo_video: null }))
    return { void: "the simulator used a seed not dealt" };
  const verifyResult = await runSimulator(host, ["demo", "verify", "--demo", outputDirectory, ...flags], limits);
  if (isVoid(verifyResult)) return verifyResult;
  const demo_video = await storeClip(join(outputDirectory, "demonstration.mp4"), context);
  return { ...unit, demo_video, demo_files: await blobs.putTree(outputDirectory), source_sha256 };
}

async function evaluatePolicy(host: VectorHost, weightsDigest: string, unit: RobotwinUnit, context: VectorContext) {
  const { blobs, signal } = context;
  const { budgets } = context.settings;
  await using temporaryDirectory = await createTemporaryDirectory(context.scratch);
  const [demoDirectory, outputDirectory] = [
    resolve(temporaryDirectory.path, "demo"),
    resolve(temporaryDirectory.path, "evaluation"),
  ];
  await blobs.checkout(unit.demo_files, demoDirectory);
  // A Unix socket path is limited to 107 bytes, which a path under `context.scratch` may exceed.
  await using socketDirectory = await createTemporaryDirectory();
  await symlink(resolve(await blobs.path(weightsDigest)), join(socketDirectory.path, WEIGHTS_FILE));
  const server = await startPolicyServer(host, join(socketDirectory.path, WEIGHTS_FILE), socketDirectory.path);
  await using policyProcess = server.subprocess;
  const isListening = () => existsSync(server.address);
  const startStatus = await policyProcess.wait({ timeoutSeconds: budgets.policy_start, isReady: isListening, signal });
  if (startStatus === "timed-out")
    return vectorRules.failed(unit, `the policy did not start in ${budgets.policy_start} s`);
  if (startStatus === "exited") return classifyStartFailure(policyProcess, unit);

  const args = [
    ...["eval", "run", "--demo", demoDirectory, "--policy", server.address, "--authkey-env", AUTHKEY_ENV],
    ...["--act-timeout-s", `${budgets.act}`, "--policy-budget-s", `${budgets.policy}`],
    ...["--unit-timeout-s", `${budgets.unit}`, "--step-ratio", "2"],
    ...["--expect-source-sha256", unit.source_sha256, "--out", outputDirectory],
  ];
  // The idle timeout includes `budgets.act`: the simulator is idle while it awaits an action, and a hung policy must
  // fail the unit, not void it.
  const limits = {
    timeoutSeconds: budgets.unit * UNIT_TIMEOUT_GRACE_FACTOR,
    idleTimeoutSeconds: budgets.stall + budgets.act,
    signal,
  };
  using clock = new RunClock();
  const runResult = await runSimulator(host, args, { ...limits, env: server.env });
  const resultFile = isVoid(runResult) ? runResult : await readResult(outputDirectory, unit.source_sha256);
  if (isVoid(resultFile)) return resultFile;
  const { result } = resultFile;
  const error = truncateError(result.error);
  // The simulator's own timeouts are in wall time, so a pause may have caused this error.
  const stalls = clock.getStalls();
  if (result.void && stalls.pausedMs + stalls.clockStepMs > MAX_IGNORED_PAUSE_MS) throw createStallError(stalls);
  if (result.void && result.void_cause !== "policy") return { void: error ?? "the simulator voided the unit" };
  if (result.prompt_sha256 !== unit.prompt_sha256) return { void: "the demonstration's bytes changed" };
  if (!result.void && typeof result.success !== "boolean")
    return { void: "the result is neither a success nor a failure" };
  const hostFailure = result.void ? detectHostFailure(policyProcess, result.error) : undefined;
  if (hostFailure) return hostFailure;
  const video = await storeClip(join(outputDirectory, "evaluation.mp4"), context);
  const success = !result.void && result.success === true;
  return { success, steps: result.steps ?? null, trace: null, video, error } satisfies VectorOutcome;
}

function classifyStartFailure(policyProcess: Subprocess, unit: PreparedUnit): VectorOutcome | Void {
  // Exit code 2 is a usage error, which the server raises before it reads the weights.
  if (policyProcess.exitStatus!.code === 2 || SETUP_ERROR_PATTERN.test(policyProcess.output.stderr))
    throw createSetupFault(policyProcess.lastErrorLine);
  return (
    detectHostFailure(policyProcess) ??
    vectorRules.failed(unit, `the policy ${describeExit(policyProcess.exitStatus!)} as it started`)
  );
}

/** Truncates `error` to the 500 characters that a record stores. */
const truncateError = (error?: string | null) => error?.slice(0, 500) ?? null;

const createSetupFault = (reason: string) => new HarnessFault(`the policy server is not set up: ${reason}`);

/** Returns a void if the host caused the policy's failure. Throws a `HarnessFault` if every unit would be affected. */
function detectHostFailure(policyProcess: Subprocess, error?: string | null): Void | undefined {
  // Attune's server imports Torch and opens the GPU during the simulator's handshake, so the simulator attributes those
  // errors to the policy.
  const setupError = [error, policyProcess.lastErrorLine].find((text) => text && SETUP_ERROR_PATTERN.test(text));
  if (setupError) throw createSetupFault(truncateError(setupError)!);
  const signal = policyProcess.exitStatus?.signal;
  if (signal === "SIGKILL" || signal === "SIGTERM") return { void: `the policy was ended from outside by ${signal}` };
  const isOutOfMemory = /CUDA (error: )?out of memory/.test(`${error} ${policyProcess.output.stderr}`);
  return isOutOfMemory ? { void: "the GPU ran out of memory" } : undefined;
}

async function storeClip(path: string, { blobs }: VectorContext): Promise<string | null> {
  return existsSync(path) ? blobs.putFile(path) : null;
}
