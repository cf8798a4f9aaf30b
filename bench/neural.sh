#!/bin/bash
# Grades `mixer` and `neural` on equal budgets and compares them. Both schedule by wall time, so the machine must
# be idle. Targets on two cores: `neural` no worse than `mixer` at 60 s and 600 s, and at most 1.45 at 3,600 s.
# Targets for `mixer` at 600 s: at most 1.52 bits per byte, under 4 GiB, scoring at 100 KB/s or more, audits passed.
# Usage: bench/neural.sh OUT [SECONDS...]   The default budgets are 60 and 600. DATA names the data directory.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
data=${DATA:-$root/../shared/data/babylm}
out=${1:?pass an output directory as the first argument}
shift
[ $# -gt 0 ] || set -- 60 600

tiltyard() { node "$root/bin/tiltyard.js" "$@"; }

for seconds; do
  for recipe in mixer neural; do
    echo "== $recipe, $seconds s"
    [ -d "$out/$recipe" ] || tiltyard miner new babylm "$out/$recipe" --recipe $recipe
    tiltyard grade "$out/$recipe" --corpus "$data/corpus" --documents "$data/validation.jsonl" \
      --out "$out/$recipe-$seconds" --train-seconds "$seconds"
  done
  tiltyard compare "$out/mixer-$seconds" "$out/neural-$seconds"
done
