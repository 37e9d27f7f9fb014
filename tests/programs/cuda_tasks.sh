#!/usr/bin/env bash
# usage: cuda_tasks.sh TAG_TOKENS EMBED_TEXTS [LAUNCHER...]. With dropout on, their mean losses on CUDA are the CPU's.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/sentences.sh
source "$project/tests/programs/sentences.sh"
launcher=("${@:3}")
conll train.conll 1
pairs triplets.csv

follows_cpu() {
  local run=("$@" --model tests/data/tiny-bert --max-length 32 --max-steps 3 --batch 6 --micro-batch 4 --precision fp16 --no-save) on_cpu
  succeeds "${run[@]}"
  on_cpu=$(field train_loss)
  if ! "${launcher[@]}" "${run[@]}" --device cuda > out 2> log; then
    if [[ ${#launcher[@]} == 0 ]] && grep 'no GPU is usable' log; then exit 77; fi
    fail "the run on CUDA"
  fi
  logged "Training on cuda:0"
  # A forward and a backward pass store a value 44 times.
  holds "($(field train_loss) / $on_cpu - 1) ^ 2 <= 44 * 2 ^ -22"
}
follows_cpu "$1" --train train.conll
follows_cpu "$2" --train triplets.csv
