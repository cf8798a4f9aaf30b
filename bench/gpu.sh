#!/bin/bash
# Measures Tiltyard on a CUDA machine that has PyTorch and g++ but no Node, sandbox or network.
#
#   bench/gpu.sh pack DIR [DATA]   locally: writes under 64 MiB to DIR, the corpus included
#   bash DIR/gpu.sh [STEP...]      on the CUDA machine: runs these steps, or all; each takes under ten minutes
#
# Steps: build agree speed train-baseline train-neural score-baseline score-neural report
# Logs go to $OUT (default DIR/out). TRAIN_SECONDS (default 480) is each recipe's budget. Without CUDA it uses the CPU,
# where it must be long enough for `neural` to train a transformer: 230 for the whole corpus on two cores.
set -euo pipefail
script_directory=$(cd "$(dirname "$0")" && pwd)

if [ "${1:-}" = pack ]; then
  mkdir -p "${2:?pass the output directory}"
  target=$(cd "$2" && pwd)
  data=$(cd "${3:-$script_directory/../../shared/data/babylm}" && pwd)
  runtime=$(mktemp -d)
  trap 'rm -rf "$runtime"' EXIT
  mkdir "$runtime"/{bin,lib}
  strip -o "$runtime/bin/node" "$(command -v node)"
  # Node 26 links against libatomic, which many images lack.
  ldd "$runtime/bin/node" | awk '$1 == "libatomic.so.1" { print $3 }' | xargs -r cp -L -t "$runtime/lib"
  cd "$script_directory/.."
  tar -ch package.json native bench/tensor.ts bench/lm src/{base,lm,tensor,toolchain} node_modules/node-api-headers \
    -C "$runtime" bin lib -C "$data" corpus validation.jsonl | xz -3 -T0 >"$target/files.tar.xz"
  cp bench/gpu.sh "$target"
  du -sh "$target"
  exit
fi

work=${TMPDIR:-/tmp}/tiltyard-gpu-$(cksum <"$script_directory/files.tar.xz" | cut -d' ' -f1)
OUT=${OUT:-$script_directory/out}
mkdir -p "$OUT"
if [ ! -d "$work" ]; then
  # A PyTorch machine has Python, but not necessarily xz.
  python3 -m tarfile -e "$script_directory/files.tar.xz" "$work.part"
  mv "$work.part" "$work"
fi
export PATH=$work/bin:$PATH TILTYARD_CACHE=$work/cache LD_LIBRARY_PATH=$work/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

run_device_step() { timeout 590 node "$work/bench/lm/device.ts" "$@"; }

run_step() {
  local recipe=${1#*-}
  case $1 in
    build | agree) run_device_step "$1" ;;
    speed) run_device_step peak && timeout 500 node "$work/bench/tensor.ts" --compile ;;
    train-baseline | train-neural) run_device_step train "$recipe" "$work" "$work/$recipe" "${TRAIN_SECONDS:-480}" ;;
    score-baseline | score-neural) run_device_step score "$recipe" "$work" "$work/$recipe" ;;
    report)
      awk 'NR == 1 { baseline = $1 } NR == 2 {
        printf "baseline %.4f, neural %.4f: %.1f%% lower (target on an H100: 10%%)\n", baseline, $1, 100 * (1 - $1 / baseline)
      }' "$work"/{baseline,neural}/bits-per-byte
      ;;
    *) echo "unknown step $1; the top of gpu.sh lists them" && return 2 ;;
  esac
}

[ $# -gt 0 ] || set -- build agree speed train-baseline train-neural score-baseline score-neural report
status=0
for step; do
  echo "== $step"
  # Continue after a failed step, since the machine is rented.
  run_step "$step" 2>&1 | tee "$OUT/$step.log" || status=1
done
exit $status
