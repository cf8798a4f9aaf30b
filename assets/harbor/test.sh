#!/bin/bash
# Grades the entry. Harbor passes no arguments; to run it manually: test.sh ENTRY_DIR LOGS_DIR
set -euo pipefail
tests=$(cd "$(dirname "$0")" && pwd)
entry=${1:-/workspace/output}
logs=${2:-/logs/verifier}

# A missing entry is graded as an empty one, so that it is an entrant fault and not a harness fault.
mkdir -p "$entry" "$logs"
# Harbor prefers reward.json, so stale reward files are removed.
rm -f "$logs/reward.json" "$logs/reward.txt"
# The grader never overwrites files it did not write, so one left in Harbor's log directory would make it fail.
[ $# -ge 2 ] || rm -rf "$logs"/{{result,progress,architecture-review}.json,{train,serve}.log,report.html}

# Unless the fault is the entrant's, a failed grader writes no reward, and Harbor reports an error instead of a zero.
exec node "$tests/tiltyard/bin/tiltyard.js" grade "$entry" --out "$logs" --config "$tests/config.json" \
  --corpus "$tests/corpus" --documents "$tests/private/heldout.jsonl" --held-out \
  ${ENTRY_RUNTIME:+--runtime "$ENTRY_RUNTIME"}
