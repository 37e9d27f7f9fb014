#!/usr/bin/env bash
# usage: cuda_answers.sh ANSWER_QUESTIONS [LAUNCHER...]. With dropout on, XLNet's mean loss on CUDA is the CPU's.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
natural nq.jsonl 1
run=("$1" --model tests/data/tiny-xlnet --train "$scratch/nq.jsonl" --max-length 40 --max-steps 4 --batch 4 --optimizer lamb --precision fp16)
shift
succeeds "${run[@]}"
on_cpu=$(field train_loss)
if ! "$@" "${run[@]}" --device cuda > "$scratch/out" 2> "$scratch/log"; then
  if [[ $# == 0 ]] && grep 'no GPU is usable' "$scratch/log"; then exit 77; fi
  fail "the run on CUDA"
fi
logged "Training on cuda:0"
# A forward and a backward pass store a value 44 times.
holds "($(field train_loss) / $on_cpu - 1) ^ 2 <= 44 * 2 ^ -22"
