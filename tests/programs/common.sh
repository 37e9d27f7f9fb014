# shellcheck shell=bash
# Sourced by the tests of the programs, which run from the project's root.
set -euo pipefail
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2> /dev/null || true; rm -rf "$scratch"' EXIT
# A run without --output saves in runs/, which must not be the project's.
project=$PWD
ln -s "$project"/{tests,examples} "$scratch"
cd "$scratch"

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*"
  cat "$scratch/log"
  exit 1
}

# Runs a command, keeping its standard output in $scratch/out and its standard error in $scratch/log.
succeeds() { "$@" > "$scratch/out" 2> "$scratch/log" || fail "status $? from: $*"; }
logged() { grep -qF -- "$1" "$scratch/log" || fail "the log lacks '$1'"; }
field() { sed -E "s/,\"(groups|folds|classes)\".*//; s/.*\"$1\":\"?([^,\"}]*).*/\1/" "$scratch/out"; }
has() { grep -qF -- "$2" "$1" || fail "$1 lacks '$2'"; }
holds() { awk "BEGIN { exit !($1) }" || fail "not true: $1"; }

# usage: column FILE NAME. That column of a CSV file of ours, without its header.
column() {
  awk -v name="$2" '{ gsub(/"([^"]|"")*"/, "quoted"); count = split($0, cells, ",") }
    NR == 1 { while (++at <= count && cells[at] != name); if (at > count) exit 1; next } { print cells[at] }' "$1"
}
# Whether two numbers agree in their first five digits.
near() { holds "(($1) - ($2)) ^ 2 <= 1e-10 * (1 + ($2) ^ 2)"; }

# usage: awaits PID FILE GREP_ARGUMENT... Returns once grep has found enough in the growing file, or the process has ended.
awaits() { grep "${@:3}" <(tail --pid="$1" --sleep-interval=0.01 --lines=+1 --follow "$2") > "$scratch/awaited" || true; }

# Each file's name and checksum, as a reader finds them.
contents() { (cd "$1" && find -L . -name .halfstep-saving -prune -o -type f -print0 | sort -z | xargs -0r cksum); }

# usage: class_folders FOLDER. Grey and coloured pictures, three of each.
class_folders() {
  local file
  for file in grey:{grey.jpg,grey_alpha.png,deep_grey.png} colour:{plain.jpg,alpha.png,turned6.jpg}; do
    mkdir -p "$1/${file%:*}"
    cp "tests/data/images/formats/${file#*:}" "$1/${file%:*}"
  done
}

# $program gives status 2 and the cause, before any training.
refuses() {
  local cause=$1 status=0
  shift
  "${program:?}" "$@" > "$scratch/out" 2> "$scratch/log" || status=$?
  [[ $status == 2 && ! -s $scratch/out ]] || fail "status $status from: $*"
  logged "$cause"
  if grep -q 'Training on' "$scratch/log"; then fail "training began"; fi
}

# Of the last run of $program. The address sanitizer's own memory is in no plan.
kept_to_plan() {
  grep -q __asan_init "$program" || holds "$(field peak_mib) <= $(field planned_mib)"
}
