// node bench/vector.ts [scores] [training] [duels] [clips] [large] [--seed N]
// Checks the shipped checkpoints, duels and admission against their targets, through the command line, on random
// seeds unless `--seed` is passed. `training` takes 30 minutes, and `large` writes a 3 GB file. Linux only.
// Exits 1 if any target is missed.
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { createTemporaryDirectory } from "../src/base/files/temporary-directory.ts";
import { computeSha256 } from "../src/base/hash.ts";
import { packageRoot } from "../src/base/paths.ts";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { seed: { type: "string" } } });
const seed = values.seed ?? `${randomInt(2 ** 31)}`;
const [EARLY_CHECKPOINT, BEST_CHECKPOINT] = ["early", "best"].map((name) =>
  join(packageRoot, "assets/checkpoints", name),
);
await using temporaryDirectory = await createTemporaryDirectory();

async function runTiltyard(...args: string[]) {
  const startedMs = performance.now();
  const launcher = join(packageRoot, "bin/tiltyard.js");
  const child = spawn(process.execPath, [launcher, ...args, "--json"], { stdio: ["ignore", "pipe", "ignore"] });
  let [peakMb, cpuSeconds] = [0, 0];
  const pollTimer = setInterval(() => {
    if (child.exitCode !== null) return;
    const kilobytes = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1] ?? 0;
    peakMb = Math.max(peakMb, Number(kilobytes) * 1.024e-3);
    const [user, system] = readFileSync(`/proc/${child.pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11);
    cpuSeconds = (Number(user) + Number(system)) / 100;
  }, 50);
  const [stdout, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  clearInterval(pollTimer);
  if (code !== 0) throw new Error(`tiltyard ${args.join(" ")} failed: ${stdout}`);
  return { json: JSON.parse(stdout), seconds: (performance.now() - startedMs) / 1000, cpuSeconds, peakMb };
}

function reportTarget(label: string, measurement: string, target: string, isMet: boolean) {
  console.log(`${isMet ? "ok    " : "MISSED"} ${label}: ${measurement} (target: ${target})`);
  if (!isMet) process.exitCode = 1;
}

const formatPercent = (rate: number) => `${(100 * rate).toFixed(1)}%`;
const formatCost = ({ seconds, cpuSeconds, peakMb }) =>
  `${seconds.toFixed(1)} s, ${cpuSeconds.toFixed(1)} CPU s, ${Math.round(peakMb)} MB`;

function runDuel(king: string, challenger: string, name: string, ...flags: string[]) {
  const entropy = `${seed}:0x${computeSha256(seed)}`;
  return runTiltyard(
    "duel",
    king,
    challenger,
    "--out",
    join(temporaryDirectory.path, name),
    "--entropy",
    entropy,
    ...flags,
  );
}

const BENCHMARKS = {
  async scores() {
    const evaluateBest = (...flags) =>
      runTiltyard("policy", "eval", BEST_CHECKPOINT, "--runs-per-task", "50", "--seed", seed, ...flags);
    const { score, interval, tasks } = (await evaluateBest()).json;
    console.log(
      Object.entries(tasks)
        .map(([task, rate]) => `${task} ${formatPercent(rate)}`)
        .join(", "),
    );
    const range = interval.map(formatPercent).join(" to ");
    reportTarget(
      "best, 800 units",
      `${formatPercent(score)}, 95% interval ${range}`,
      "50% to 80%",
      score >= 0.5 && score <= 0.8,
    );
    const solvedTaskCount = Object.values(tasks).filter(Boolean).length;
    reportTarget("tasks above zero", `${solvedTaskCount}`, "at least 14", solvedTaskCount >= 14);
    const wrongDemoScore = (await evaluateBest("--wrong-demo")).json.score;
    reportTarget("with the wrong demonstration", formatPercent(wrongDemoScore), "at most 15%", wrongDemoScore <= 0.15);
  },

  async training() {
    const outputDirectory = join(temporaryDirectory.path, "trained");
    const run = await runTiltyard("policy", "train", "--out", outputDirectory, "--seconds", "1800", "--seed", seed);
    const { score } = (await runTiltyard("policy", "eval", outputDirectory, "--runs-per-task", "50", "--seed", seed))
      .json;
    reportTarget(
      "30 minutes of training",
      `${formatPercent(score)}, ${formatCost(run)}`,
      "30% to 80%",
      score >= 0.3 && score <= 0.8,
    );
  },

  async duels() {
    for (const [name, king, challenger] of [
      ["takes", EARLY_CHECKPOINT, BEST_CHECKPOINT],
      ["defends", BEST_CHECKPOINT, EARLY_CHECKPOINT],
    ]) {
      const run = await runDuel(king, challenger, name, "--no-clips");
      const { dethroned, scores } = run.json;
      const measurement = `king ${formatPercent(scores.king.average)}, challenger ${formatPercent(scores.challenger.average)}`;
      reportTarget(`best ${name} the crown`, measurement, "yes", dethroned === (name === "takes"));
      reportTarget("verdict", formatCost(run), "90 s", run.seconds <= 90);
    }
  },

  async clips() {
    const run = await runDuel(EARLY_CHECKPOINT, BEST_CHECKPOINT, "clips");
    const clips = run.json.units
      .flatMap((unit) => [unit.demo_video, unit.king_video, unit.challenger_video])
      .filter(Boolean);
    const isMet = clips.length === 480 && run.seconds <= 240 && run.peakMb < 2147;
    reportTarget("duel with clips", `${clips.length} clips, ${formatCost(run)}`, "480 clips, 240 s, 2 GiB", isMet);
  },

  async large() {
    const [directory, manifestPath] = [
      join(temporaryDirectory.path, "large"),
      join(temporaryDirectory.path, "manifest.json"),
    ];
    const block = new Float32Array(2 ** 24).map(Math.random);
    const names = Array.from({ length: 47 }, (_, index) => `layer${index}.weight`);
    const formatEntries = (getExtraFields) =>
      JSON.stringify(
        Object.fromEntries(
          names.map((name, index) => [name, { dtype: "F32", shape: [block.length], ...getExtraFields(index) }]),
        ),
      );
    const manifest = formatEntries(() => ({}));
    const header = Buffer.from(
      formatEntries((index) => ({ data_offsets: [index, index + 1].map((count) => count * block.byteLength) })),
    );
    mkdirSync(directory);
    for (const part of [BigUint64Array.of(BigInt(header.length)), header, ...names.map(() => block)]) {
      appendFileSync(join(directory, "model.safetensors"), part);
    }
    writeFileSync(manifestPath, manifest);
    writeFileSync(
      join(temporaryDirectory.path, "tiltyard.toml"),
      `[vector]\nbenchmark = "robotwin"\ntensors_sha256 = "${computeSha256(manifest)}"\n`,
    );
    const run = await runTiltyard(
      "miner",
      "check",
      "--dir",
      directory,
      "--arena",
      temporaryDirectory.path,
      "--manifest",
      manifestPath,
    );
    const gigabytes = ((names.length * block.byteLength) / 1e9).toFixed(2);
    reportTarget(`${gigabytes} GB checked and hashed`, formatCost(run), "under 300 MB", run.peakMb < 300);
  },
};

console.log(`seed ${seed}`);
for (const name of positionals.length ? positionals : Object.keys(BENCHMARKS)) await BENCHMARKS[name]();
