#!/usr/bin/env bash
# Installs the committed tree as a new user would, from `npm pack` and from a git URL, and plays the demo with each:
# in an empty directory, with an empty home, and never as root. Target: the first king within 120 s.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet --bare --no-hardlinks . "$work/tiltyard.git"
npm pack --silent --pack-destination "$work" >/dev/null
mkdir "$work"/{home,packed,cloned}

as_user=(env -u XDG_CACHE_HOME -u TILTYARD_CACHE HOME="$work/home" TMPDIR="$work")
if [ "$(id -u)" = 0 ]; then
  chown -R 65534:65534 "$work"
  as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups "${as_user[@]}")
fi

check='
import assert from "node:assert";
import { readFileSync } from "node:fs";
const { competitions, skipped } = JSON.parse(readFileSync("season.json", "utf8"));
assert.deepEqual(skipped, []);
assert.deepEqual(competitions.map(({ competition, events }) => [competition, events]), [["babylm", 2], ["vector", 2]]);
'
library='
import { verify } from "tiltyard";
process.exit((await verify({ store: "arena/records" })).status === "verified" ? 0 : 1);
'

install_package() (
  cd "$work/$1"
  "${as_user[@]}" npm install --loglevel=error --no-audit --no-fund --prefix . "$2"
)

play_demo() (
  cd "$work/$1"
  SECONDS=0
  "${as_user[@]}" npx --no-install tiltyard demo --no-serve --arena arena --json >season.json 2>demo.log ||
    { cat demo.log; exit 1; }
  node --input-type=module --eval "$check"
  "${as_user[@]}" node --input-type=module --eval "$library"
  echo "The $1 copy played both competitions in $SECONDS s."
)

install_package cloned "git+file://$work/tiltyard.git" &
clone_pid=$!
install_package packed "$work"/tiltyard-*.tgz
(cd "$work/packed" && "${as_user[@]}" npx --no-install tiltyard setup)
wait "$clone_pid"
play_demo packed
play_demo cloned
