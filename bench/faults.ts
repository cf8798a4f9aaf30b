// Injects faults into `tiltyard validator run` on both competitions, and exits 1 unless every season ends with the
// verdicts, statuses and weights of an undisturbed one, and with a store that passes `verify`. The seed fixes the plan;
// the instruction at which a fault lands depends on the scheduler.
// Usage: node bench/faults.ts [--seed N] [--faults N] [--json]

import { spawnSync } from "node:child_process";
import { chmod, mkdir, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { removeUntrustedDirectory } from "../src/base/files/temporary-directory.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { EXCLUSION_NOTE, type FaultKind, INJECTORS } from "./faults/injectors.ts";
import { type FaultReport, runFaultInjection } from "./faults/run.ts";
import { createTmpfsArguments } from "./faults/tmpfs.ts";
import { PHASES } from "./faults/validator-process.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    faults: { type: "string", default: "200" },
    json: { type: "boolean", default: false },
  },
});
if (!/^[1-9]\d*$/.test(values.faults)) throw new Error(`--faults must be a positive integer, not "${values.faults}"`);

// Set only when this script has executed itself in the mount namespace.
const mountedOutputDirectory = process.env.FAULTS_OUTPUT_DIRECTORY;
const outputDirectory = mountedOutputDirectory ?? (await mkdtemp(join(tmpdir(), "tiltyard-faults-")));
const workDirectory = join(outputDirectory, "work");
if (mountedOutputDirectory) await runAndReport();
else {
  await chmod(outputDirectory, 0o755);
  await mkdir(workDirectory);
  const tmpfs = createTmpfsArguments(workDirectory);
  if ("reason" in tmpfs) await runAndReport(tmpfs.reason);
  else {
    const env = { ...process.env, FAULTS_OUTPUT_DIRECTORY: outputDirectory };
    process.exitCode = spawnSync("unshare", [...tmpfs.args, ...process.argv], { env, stdio: "inherit" }).status ?? 1;
  }
  if (process.exitCode) console.error(`The logs and the failed arenas are in ${outputDirectory}`);
  else await removeUntrustedDirectory(outputDirectory);
}

async function runAndReport(fullDiskSkipReason?: string): Promise<void> {
  const kinds = (Object.keys(INJECTORS) as FaultKind[]).filter((kind) => kind !== "full-disk" || !fullDiskSkipReason);
  const faultCount = Number(values.faults);
  const report = await runFaultInjection({ seed: values.seed, faultCount, kinds, outputDirectory, workDirectory });
  const notes = [EXCLUSION_NOTE, ...(fullDiskSkipReason ? [`Skipped full-disk: ${fullDiskSkipReason}`] : [])];
  console.log(values.json ? JSON.stringify({ ...report, fullDiskSkipReason }) : formatReport(report, kinds, notes));
  process.exitCode = report.problems.length > 0 ? 1 : 0;
}

function formatReport({ faults, exitMessages, problems }: FaultReport, kinds: FaultKind[], notes: string[]): string {
  const rows = [...kinds, "total"].map((kind) => {
    const kindFaults = faults.filter((fault) => kind === "total" || fault.kind === kind);
    return [
      kind,
      ...PHASES.map((phase) => kindFaults.filter((fault) => fault.phase === phase).length),
      kindFaults.length,
    ];
  });
  return [
    formatTable(["fault", ...PHASES, "total"], rows),
    ...notes,
    ...Map.groupBy(exitMessages, String)
      .entries()
      .map(([message, { length }]) => `Restarted ${length} × after ${message}`),
    ...problems.map((problem) => `FAILED ${problem}`),
    `Seed ${values.seed}: ${problems.length > 0 ? "failed" : "every season matched the undisturbed one, and verified"}`,
  ].join("\n");
}
