// Times every command through the real launcher, on a baseline input and one ten times its size. Requires PostgreSQL.
// Usage: node bench/commands.ts [COMMAND_NAME ...]   Also list the earlier commands whose output a command reads.
import { join } from "node:path";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { formatTable } from "../src/cli/output/print.ts";
import { writeInputs } from "./commands/inputs.ts";
import { runTiltyard, startNode, type Timing } from "./commands/launch.ts";
import { measureAudit, measureDashboard, measureDataBabylm, measureWorker } from "./commands/services.ts";

const SCALES = [1, 10];
const LIGHT_TARGET_MS = 300;
const LIGHT_RUN_COUNT = 5;

/** Returns a command line, or runs and times one. `n` is a heavy command's scale or a light one's run index. */
type CommandRunner = (n: number, cwd: string) => string | Promise<Timing>;

/** In execution order: later commands read earlier commands' output. */
const HEAVY_COMMANDS: [name: string, baselineInput: string, run: CommandRunner][] = [
  ["data split", "1 MB of text", (n) => `data split texts --out data --pool ${10 * n} --validation ${3 * n}`],
  ["data babylm", "1 MB and 1 MB, over loopback", (n, cwd) => measureDataBabylm(cwd, n)],
  ["init", "1 MB, 10 documents", () => "init text-arena --corpus data/corpus --documents data/private/heldout.jsonl"],
  [
    "grade",
    "1 MB, 3 documents",
    () => "grade ngram --corpus data/corpus --documents data/validation.jsonl --out result --keep",
  ],
  ["audit", "10 documents", (_, cwd) => measureAudit(cwd)],
  ["miner check", "1 MB of corpus", () => "miner check --dir ngram --corpus data/corpus"],
  [
    "harbor export",
    "1 MB, 10 documents",
    () => "harbor export task --corpus data/corpus --documents data/private/heldout.jsonl",
  ],
  ["validator import", "2 entrants", () => "validator import class --arena arena"],
  ["validator run", "2 entries of 1 unit", () => "validator run --once --arena arena"],
  ["worker", "the same, through PostgreSQL", (_, cwd) => measureWorker(cwd)],
  ["validator standings", "2 entrants of 1 unit", () => "validator standings --arena arena"],
  ["verify", "2 events", () => "verify arena/records"],
  ["verify --replay", "2 events", () => "verify arena/records --replay"],
  ["dashboard --export", "2 events", () => "dashboard --arena arena --export site"],
  ["miner spar", "2 duels of 1 unit", (n) => `miner spar --dir best --arena arena --duels ${2 * n}`],
  ["policy eval", "16 units", (n) => `policy eval best --runs-per-task ${n} --seed ${Date.now()}`],
  ["policy collect", "32 episodes", (n) => `policy collect --out shards --episodes ${32 * n}`],
  ["policy train", "10 steps", (n) => `policy train --out trained --steps ${10 * n}`],
  ["duel", "16 units, no clips", (n) => `duel early best --out duel --runs-per-task ${n} --no-clips`],
  [
    "demo",
    "1 MB, 10 documents",
    () => "demo --no-serve --arena demo --corpus data/corpus --documents data/private/heldout.jsonl --train-seconds 10",
  ],
];

const LIGHT_COMMANDS: [name: string, run: CommandRunner][] = [
  ["--help", () => "--help"],
  ["setup", () => "setup"],
  ["doctor", () => "doctor"],
  ["init", (n) => `init new-${n}`],
  ["miner new babylm", (n) => `miner new babylm babylm-${n}`],
  ["miner new vector", (n) => `miner new vector vector-${n}`],
  ["miner check", () => "miner check --dir best"],
  ["miner upload", (n) => `miner upload --dir best --repo up/entry-${n} --arena new-0`],
  ["miner commit", measureCommit],
  ["miner submit", (n) => `miner submit --dir best --repo sent/entry-${n} --wallet.hotkey key-${n} --arena new-0`],
  ["miner status", () => "miner status --wallet.hotkey key-0 --arena new-0"],
  ["validator status", () => "validator status --arena arena"],
  ["validator weights", () => "validator weights --dry-run --arena arena"],
  ["compare", () => "compare result result"],
  ["dashboard", (_, cwd) => measureDashboard(cwd)],
];

async function measureCommit(n: number, cwd: string): Promise<Timing> {
  const flags = `--repo later/entry-${n} --wallet.hotkey later-${n} --arena new-1`;
  const { revision, digest } = JSON.parse((await runTiltyard(`miner upload --dir best ${flags} --json`, cwd)).stdout);
  return runTiltyard(`miner commit --revision ${revision} --digest ${digest} ${flags}`, cwd);
}

function measureCommand(run: CommandRunner, n: number, cwd: string): Promise<Timing> {
  const invocation = run(n, cwd);
  return typeof invocation === "string" ? runTiltyard(invocation, cwd) : invocation;
}

async function measureMedianMs(run: CommandRunner, cwd: string): Promise<number> {
  const timesMs = [];
  for (let n = 0; n < LIGHT_RUN_COUNT; n++) timesMs.push((await measureCommand(run, n, cwd)).elapsedMs);
  return timesMs.sort((a, b) => a - b)[LIGHT_RUN_COUNT >> 1]!;
}

function reportVerdict(isTargetMet: boolean): string {
  if (!isTargetMet) process.exitCode = 1;
  return isTargetMet ? "" : "MISSED";
}

await using temporaryDirectory = await createTemporaryDirectory();
const getScaleDirectory = (scale: number) => join(temporaryDirectory.path, `x${scale}`);
const requestedNames = process.argv.slice(2);
const isRequested = ([name]: [string, ...unknown[]]) => requestedNames.length === 0 || requestedNames.includes(name);
for (const scale of SCALES) await writeInputs(getScaleDirectory(scale), scale);

const heavyRows = [];
for (const [name, input, run] of HEAVY_COMMANDS.filter(isRequested)) {
  const [baseline, scaled] = [
    await measureCommand(run, 1, getScaleDirectory(1)),
    await measureCommand(run, 10, getScaleDirectory(10)),
  ];
  const seconds = [baseline, scaled].map(({ elapsedMs }) => (elapsedMs / 1000).toFixed(1));
  const isTargetMet = scaled.elapsedMs <= 10 * baseline.elapsedMs && scaled.peakMib <= 10 * baseline.peakMib;
  heavyRows.push([
    name,
    input,
    ...seconds,
    baseline.peakMib.toFixed(0),
    scaled.peakMib.toFixed(0),
    reportVerdict(isTargetMet),
  ]);
  console.error(heavyRows.at(-1)!.join("  "));
}
console.log(formatTable(["command", "usual input", "s", "s at 10×", "MiB", "MiB at 10×", ""], heavyRows));
console.log("The baseline is the usual input: at ten times the size, neither time nor memory may grow tenfold.\n");

const idleMs = await measureMedianMs((_, cwd) => startNode(["--eval", ""], cwd).waitForExit(), temporaryDirectory.path);
const lightRows = [];
for (const [name, run] of LIGHT_COMMANDS.filter(isRequested)) {
  const timesMs = [await measureMedianMs(run, getScaleDirectory(1)), await measureMedianMs(run, getScaleDirectory(10))];
  lightRows.push([name, ...timesMs.map((ms) => ms.toFixed(0)), reportVerdict(Math.max(...timesMs) <= LIGHT_TARGET_MS)]);
}
console.log(formatTable(["light command", "ms", "ms at 10×", ""], lightRows));
console.log(`The target is ${LIGHT_TARGET_MS} ms. The baseline, Node doing nothing, takes ${idleMs.toFixed(0)} ms.`);
