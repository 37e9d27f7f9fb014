# shellcheck shell=bash
# usage: stages.sh STAGE. run.sh starts it under a time limit, with $kit, $scratch and $rehearse.
# A stage goes on after a failure. Its status is 0 if nothing failed, and 77 if this machine lacks a tool for it.
set -uo pipefail
: "${kit:?}" "${scratch:?}" "${rehearse:?}"
failed=$scratch/$1.failed  # A file, since commands also fail in the background.

fail() {
  echo "FAILED: $*"
  touch "$failed"
}

skip() {
  echo "SKIPPED: $*"
  exit 77
}

# Only our programs get the kit's libraries, which might break the machine's own programs.
nvcc=$(readlink -f "$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)")
toolkit=${CUDA_HOME:-${nvcc%/bin/nvcc}}
toolkit=${toolkit:-/usr/local/cuda}
libraries=$scratch/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:$toolkit/lib64:$toolkit/lib
bin=$scratch/bin

# within SECONDS COMMAND...: a command that hangs leaves the rest of its stage some time. A simulator is slower.
within() {
  local limit=$1
  if $rehearse; then limit=$((20 * limit)); fi
  timeout --foreground --kill-after=1 "$limit" env "LD_LIBRARY_PATH=$libraries" "${@:2}"
}

gpu_property() { nvidia-smi "--query-gpu=$1" --format=csv,noheader,nounits --id=0 2> /dev/null; }

if [[ $(gpu_property compute_cap) == [67].* ]]; then narrow=(fp16); else narrow=(bf16 fp16); fi
[[ -z ${PRECISIONS:-} ]] || read -r -a narrow <<< "$PRECISIONS"

# The chosen lines of workloads.txt, each with a precision in front. Those with a goal come first, as time may run out.
workloads() {
  local has_goal precision
  for has_goal in 1 0; do
    for precision in "${narrow[@]}"; do
      awk -F '|' -v OFS='|' -v precision="$precision" -v only="${ONLY:-.}" -v rehearse="$rehearse" -v has_goal=$has_goal '
        /^#/ || $1 !~ only || ($7 != "") != has_goal { next }
        rehearse == "true" { sub(/-(base|large|135m)$/, "-tiny", $2); $3 = 8; $4 = $4 > 0 ? 16 : 0; $5 = 1 }
        { print precision, $0 }' "$kit/workloads.txt"
    done
  done
}

field() { sed -nE "s/.*\"$1\":\"?([^,\"}]*).*/\1/p" "$2"; }
holds() { awk "BEGIN { exit !($1) }" 2> /dev/null; }

# classify SECONDS NAME FLAGS...: a run on Banking77, saved in $scratch/NAME, with its line of JSON in NAME.json.
classify() {
  local limit=$1 run=$scratch/$2 data=$kit/data/banking77 sizes=()
  if $rehearse; then
    # A few whole rows of two classes.
    awk 'NR == 1 || (NR < 300 && NR % 20 == 0 && !/"/)' "$data/train.csv" | tee "$scratch/train.csv" > "$scratch/test.csv"
    data=$scratch
    sizes=(--batch 4)
    [[ " $* " == *" --max-steps "* ]] || sizes+=(--max-steps 3)
  fi
  within "$limit" "$bin/classify_text" --train "$data/train.csv" --valid "$data/test.csv" --label-column category \
    --output "$run" "${sizes[@]}" "${@:3}" > "$run.json" 2> "$run.log" && return
  fail "status $? from classify_text ${*:3}"
  tail -n 20 "$run.log"
  return 1
}

stage_smoke() {
  nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.free --format=csv 2> /dev/null || echo "no nvidia-smi"
  echo "$(nproc) cores; the Toolkit is taken to be in $toolkit"
  if within 5 ldd "$bin"/* 2>&1 | grep 'not found'; then fail "this machine lacks those libraries or versions"; fi
  classify 25 smoke --from-scratch --device cuda --precision "${narrow[0]}" --max-steps 3 || return
  grep -F 'Training on cuda' "$scratch/smoke.log" || fail "the run was not on the GPU"
  cat "$scratch/smoke.json"
}

# fine_tune SECONDS TITLE TOLERANCE FLAGS...: each precision gives the same weights twice, and the CPU's accuracy.
fine_tune() {
  local limit=$1 title=$2 tolerance=$3 precision finished=()
  shift 3
  for precision in "${narrow[@]}" fp32; do
    classify "$limit" "$precision" "$@" --device cuda --precision "$precision" || continue
    echo "job|$title|cuda|$precision|$(< "$scratch/$precision.json")"
    finished+=("$precision")
  done
  for precision in "${finished[@]}"; do
    classify "$limit" "$precision-again" "$@" --device cuda --precision "$precision" || continue
    if cmp -s "$scratch/$precision"{,-again}/model.safetensors; then
      echo "$precision: two runs gave the same weights"
    else
      fail "$precision: two runs gave different weights"
    fi
  done
  classify $((4 * limit)) cpu "$@" --device cpu --precision fp32 || return
  echo "job|$title|cpu|fp32|$(< "$scratch/cpu.json")"
  local ours theirs
  theirs=$(field accuracy "$scratch/cpu.json")
  # One of a rehearsal's few examples is worth more than the tolerance.
  if $rehearse; then tolerance="$tolerance + 1 / $(field valid_examples "$scratch/cpu.json")"; fi
  for precision in "${finished[@]}"; do
    ours=$(field accuracy "$scratch/$precision.json")
    holds "$ours >= $theirs - ($tolerance)" || fail "$precision: an accuracy of $ours, where the CPU has $theirs"
  done
}

stage_main() { fine_tune 20 "From scratch" 0.02 --from-scratch; }
stage_minilm() { fine_tune 60 MiniLM 0.01 --model "$scratch/minilm"; }

stage_steps() {
  local precision title model batch length steps shape
  [[ -n $(workloads) ]] || fail "no workload's title matches \$ONLY"
  while IFS='|' read -r precision title model batch length steps _; do
    shape=(--length "$length")
    ((length > 0)) || shape=(--texts "$kit/data/sst2/train.csv" --tokenizer "$kit/data/tokenizer-bert")
    within 40 "$bin/gpu_steps" "$model" --precision "$precision" --batch "$batch" --steps "$steps" "${shape[@]}" \
      < /dev/null | sed -u -E "s/^.*\"setting\":\"([a-z-]+)\".*/step|$title|$precision|\1|&/" ||
      fail "$title in $precision"
  done < <(workloads)
}

# passes SECONDS NAME COMMAND...: says at once how some of the CUDA tests ended, and why if they failed.
passes() {
  local limit=$1 name=$2 output status=0
  output=$(HALFSTEP_TEST_DATA=$kit/data/tests within "$limit" "${@:3}" 2>&1) || status=$?
  if [[ $status == 0 && $output =~ assertions:\ +([1-9][0-9]*) ]]; then
    echo "passed: $name, ${BASH_REMATCH[1]} assertions"
  else
    fail "$name, with status $status"$'\n'"${output:0:20000}"
  fi
}

# Starts a command in the background, once fewer than 8 are running, and fewer than there are cores.
side_by_side() {
  while (($(jobs -rp | wc -l) >= ($(nproc) < 8 ? $(nproc) : 8))); do wait -n; done
  "$@" &
}

stage_tests() {
  local file
  grep -qE "${TESTS:-.}" "$kit/tests.txt" || fail "no file of tests matches \$TESTS"
  $rehearse || export HALFSTEP_TEST_LARGE=1 HALFSTEP_TEST_COUNTERS=1
  while read -r file; do
    side_by_side passes 60 "$file" "$bin/cuda_tests" "--source-file=*/$file" < /dev/null
  done < <(grep -E "${TESTS:-.}" "$kit/tests.txt")
  wait
}

stage_peer() {
  local python=${PYTHON:-python3} device=cuda
  "$python" -c 'import importlib.util as u; assert u.find_spec("torch")' 2> /dev/null ||
    skip "$python has no PyTorch; \$PYTHON names another"
  if $rehearse; then device=cpu; fi
  workloads > "$scratch/workloads.txt"
  [[ -s $scratch/workloads.txt ]] || fail "no workload's title matches \$ONLY"
  # A simulator stands in for our CUDA runtime, and not for PyTorch's.
  env -u LD_PRELOAD HF_HUB_OFFLINE=1 PYTHONDONTWRITEBYTECODE=1 "$python" "$kit/peer/gpu/gpu_peer.py" \
    "$scratch/workloads.txt" "$kit/data" --device "$device" --free-mib "$(gpu_property memory.free || echo 16384)" ||
    fail "the peer"
}

stage_kernels() {
  local name flags=(--benchmark_color=false) filter
  filter="^($(tr ' ' '|' <<< "${narrow[*]}"))/"
  if $rehearse; then flags+=(--tiny); fi
  within 25 "$bin/gpu_kernels" "${flags[@]}" "--benchmark_filter=$filter" | tee "$scratch/kernels.txt" && return
  fail "a kernel; each that has no time now runs by itself"
  # After a fault on the GPU, nothing more works in that process.
  while read -r name; do
    grep -F "$name" "$scratch/kernels.txt" | grep -qv ERROR && continue
    within 5 "$bin/gpu_kernels" "${flags[@]}" "--benchmark_filter=^$name" 2>&1 < /dev/null | grep -F "$name" || fail "$name"
  done < <(within 5 "$bin/gpu_kernels" "${flags[@]}" --benchmark_list_tests "--benchmark_filter=$filter")
}

stage_sanitizer() {
  local tool cases type=${narrow[0]^} sanitizer
  $rehearse || sanitizer=$(PATH=$PATH:$toolkit/bin command -v compute-sanitizer) || skip "there is no compute-sanitizer"
  local tiles="fused attention*<*$type>" sums="a layer's gradients*<*$type>" channels="a GPU's BatchNorm*"
  for tool in memcheck racecheck; do
    for cases in "$tiles" "$sums" "$channels" "a table's rows*" "graphs change no bit? with*" "stems of*"; do
      if $rehearse; then
        [[ $tool == racecheck ]] || side_by_side passes 55 "$cases" "$bin/cuda_tests" "--test-case=$cases"
      else
        side_by_side passes 55 "$tool of $cases" "$sanitizer" --tool "$tool" --error-exitcode=1 --report-api-errors=no \
          "$bin/cuda_tests" "--test-case=$cases"
      fi
    done
  done
  wait
  if $rehearse && [[ ! -e $failed ]]; then skip "the cases were found, but compute-sanitizer cannot look into a simulator"; fi
}

"stage_$1"
[[ ! -e $failed ]]
