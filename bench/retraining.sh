#!/bin/bash
# Measures retraining noise: grades one recipe several times and prints the spread of its score. A recipe that stops at
# its deadline varies with the machine's load, so the machine must be idle.
# Usage: bench/retraining.sh [RECIPE] [TRAIN_SECONDS] [RUN_COUNT]   DATA names the data directory.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
data=${DATA:-$root/../shared/data/babylm}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

run_tiltyard() { node "$root/bin/tiltyard.js" "$@"; }

run_tiltyard miner new babylm "$work/entry" --recipe "${1:-mixer}" >/dev/null
# The audits do not affect the score.
echo '{"control_seconds": 0, "audit_positions": 20, "audit_total_positions": 20}' >"$work/config.json"
for run_index in $(seq "${3:-5}"); do
  run_tiltyard grade "$work/entry" --corpus "$data/corpus" --documents "$data/validation.jsonl" \
    --config "$work/config.json" --train-seconds "${2:-15}" --out "$work/run-$run_index" >/dev/null 2>"$work/log" ||
    { cat "$work/log" >&2 && exit 1; }
done
node --input-type=module - "$root" "$work"/run-*/result.json <<'SCRIPT'
import { readFileSync } from "node:fs";
const [root, ...paths] = process.argv.slice(2);
const { computeGain } = await import(`${root}/src/grader/scoring/metrics.ts`);
const { sum } = await import(`${root}/src/base/sum.ts`);
const scores = paths.map((path) => JSON.parse(readFileSync(path, "utf8")).details.bpb);
const points = scores.map((score) => 100 * computeGain(score));
const mean = sum(points) / points.length;
const deviation = Math.sqrt(sum(points.map((value) => (value - mean) ** 2)) / (points.length - 1));
console.log(`bits per byte: ${scores.map((score) => score.toFixed(4)).join(", ")}`);
console.log(`points: standard deviation ${deviation.toFixed(2)}, range ${(Math.max(...points) - Math.min(...points)).toFixed(2)}`);
SCRIPT
