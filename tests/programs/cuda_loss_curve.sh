#!/usr/bin/env bash
# usage: cuda_loss_curve.sh CLASSIFY_TEXT [LAUNCHER...]. With dropout on, CUDA follows the CPU's losses step by step.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
shift
flags=(--model tests/data/tiny-bert --train examples/data/train.csv --max-steps 12 --batch 4 --log-every 1)
losses() { awk '$1 == "step" { print $4 }' "$scratch/log"; }
refuses "tf32 needs --device cuda" "${flags[@]}" --precision tf32

for case in fp32:24 tf32:11 fp16:11 bf16:8; do
  precision=${case%:*}
  succeeds "$program" "${flags[@]}" --precision "${precision/tf32/fp32}"
  losses > "$scratch/cpu"
  if ! "$@" "$program" "${flags[@]}" --precision "$precision" --device cuda > "$scratch/out" 2> "$scratch/log"; then
    if [[ $# == 0 ]] && grep 'no GPU is usable' "$scratch/log"; then exit 77; fi
    # A card before 8.0 must refuse these two.
    if [[ $precision == tf32 || $precision == bf16 ]] &&
      grep -E "$precision needs compute capability 8.0, .* capability [67]\.[0-9]; use fp16" "$scratch/log"; then continue; fi
    fail "the run on CUDA"
  fi
  logged "Training on cuda:0"
  [[ $(field device) == cuda && $(losses | wc -l) == 12 ]] || fail "$(< "$scratch/out")"
  worst=$(paste "$scratch/cpu" <(losses) | awk '{ d = ($1 - $2) / $1; d = d < 0 ? -d : d; if (d > most) most = d } END { print most + 0 }')
  echo "$precision: the losses differ by at most $worst of their size"
  # A forward and a backward pass store a value 44 times, and the log has four decimals.
  holds "$worst <= sqrt(44) * 2 ^ -${case#*:} + 0.0001"
done

! "$@" "$program" "${flags[@]}" --precision int8 --device cuda > "$scratch/out" 2> "$scratch/log" || fail "int8 ran on CUDA"
logged "int8 needs --device cpu"
