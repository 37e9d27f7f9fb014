#!/usr/bin/env bash
# usage: run.sh [--rehearse] [--seconds N] RESULTS [STAGE...]
# Tests and measures halfstep on this machine's first GPU. RESULTS gets a log for each stage as it runs, and summary.md.
#   --rehearse  tiny sizes, for a simulator. A stage that lacks its tool is then no failure
#   --seconds   the time for all stages together: 540, or ten times that for a rehearsal
# $ONLY is a regular expression for the workloads' titles, and $TESTS one for the tests' files. $PRECISIONS replaces
# "bf16 fp16", and $PYTHON has PyTorch.
# The status is 0 if every stage passed, 1 if not, and 2 if none could be started.
set -uo pipefail
SECONDS=0
kit=$(cd "$(dirname "$0")" && pwd)

# Each stage is sure of its share of the time, and also gets what the earlier ones have left.
declare -A shares=([smoke]=30 [main]=50 [steps]=110 [tests]=70 [peer]=190 [kernels]=30 [sanitizer]=60 [minilm]=480)
grace=2  # Seconds between asking a stage to end and killing it.

die() {
  echo "error: $*" >&2
  exit 2
}

rehearse=false
seconds=
while [[ ${1:-} == --* ]]; do
  case $1 in
    --rehearse) rehearse=true ;;
    --seconds)
      seconds=${2:-}
      [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "--seconds needs a whole number"
      shift
      ;;
    --help) sed -n '2,8s/^# //p' "$0" && exit ;;
    *) die "there is no option $1" ;;
  esac
  shift
done
[[ -n $seconds ]] || if $rehearse; then seconds=5400; else seconds=540; fi
read -r -a offered < "$kit/stages.txt"
[[ $# -gt 0 ]] || die "usage: run.sh [--rehearse] [--seconds N] RESULTS [STAGE...]; the stages are: ${offered[*]}"
results=$1
shift
for stage; do
  [[ " ${offered[*]} " == *" $stage "* ]] || die "there is no stage '$stage'; this kit has: ${offered[*]}"
done
stages=()
all_shares=0
for stage in "${offered[@]}"; do
  [[ $# == 0 || " $* " == *" $stage "* ]] || continue
  stages+=("$stage")
  all_shares=$((all_shares + shares[$stage]))
done

mkdir -p "$results" || die "cannot make $results"
results=$(cd "$results" && pwd)
scratch=$(mktemp -d) || die "cannot make a temporary folder"
running=
# A stage has a process group of its own, which a signal to this script would not reach.
end_stage() { [[ -z $running ]] || kill -KILL -- "-$running" 2> /dev/null; }
trap 'end_stage; rm -rf "$scratch"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
tar -C "$scratch" -xzf "$kit/programs.tar.gz" || die "cannot unpack the programs"
export kit results scratch rehearse

outcomes=
summarize() {
  {
    printf '# halfstep %s\n\n' "$(< "$kit/version.txt")"
    if $rehearse; then printf 'A rehearsal: the sizes are tiny, and the times mean nothing.\n\n'; fi
    printf '| Stage | Outcome | Seconds |\n|---|---|---|\n%s' "$outcomes"
    # The logs of an earlier call count too, so that stages can be run one by one.
    cat "$results"/*.log 2> /dev/null | awk -f "$kit/summary.awk" "$kit/workloads.txt" -
  } > "$results/summary.md"
}

failed=0
later_shares=$all_shares
for stage in "${stages[@]}"; do
  later_shares=$((later_shares - shares[$stage]))
  limit=$((seconds - SECONDS - seconds * later_shares / all_shares - grace - 1))
  ((limit >= 1)) || limit=1
  echo "== $stage, for at most $limit s"
  start=$SECONDS
  log=$results/$stage.log
  : > "$log"
  timeout --kill-after="$grace" "$limit" bash "$kit/stages.sh" "$stage" >> "$log" 2>&1 < /dev/null &
  running=$!
  tail -n +1 --sleep-interval=0.1 --pid="$running" -f "$log" &
  wait "$running" 2> /dev/null
  status=$?
  end_stage  # What it has left behind would hold the GPU.
  running=
  wait
  case $status in
    0) outcome=passed ;;
    77) outcome=skipped ;;
    124 | 137) outcome="FAILED: out of time" ;;
    *) outcome=FAILED ;;
  esac
  if [[ $outcome == FAILED* ]] || { [[ $outcome == skipped ]] && ! $rehearse; }; then failed=1; fi
  echo "== $stage: $outcome" | tee -a "$log"
  outcomes+="| $stage | $outcome | $((SECONDS - start)) |"$'\n'
  summarize
done
echo
cat "$results/summary.md"
exit $failed
