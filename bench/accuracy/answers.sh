#!/usr/bin/env bash
# usage: bench/accuracy/answers.sh DATA [agreement|PRECISION|pytorch]...
# answer_questions beside PyTorch. DATA holds squad/ and xquad/. `agreement` compares a published model's answers in
# each precision; the others fine-tune MiniLM for an epoch, all from one head and order. Needs torch and transformers in
# $PYTHON.
set -euo pipefail
here=$(dirname "$0")
data=${1:?the folder that holds the data sets}
shift
[[ $# -gt 0 ]] || set -- agreement bf16 pytorch
output=$(mktemp -d)
trap 'rm -rf "$output"' EXIT
ours() { "${ANSWER_QUESTIONS:-$here/../../build/examples/answer_questions}" "$@"; }
theirs() { "${PYTHON:-python3}" "$here/torch_answers.py" "$@"; }
valid=$data/xquad/xquad.en.json

for run in "$@"; do
  echo "$run"
  if [[ $run == agreement ]]; then
    model=distilbert/distilbert-base-cased-distilled-squad
    for precision in fp32 fp16 bf16; do
      ours --model $model --precision $precision --predict "$valid" --output "$output/$precision" --overwrite > /dev/null
    done
    theirs compare $model "$valid" "$output"/{fp32,fp16,bf16}/predictions.jsonl
    continue
  fi
  [[ -d $output/start ]] || theirs start sentence-transformers/all-MiniLM-L6-v2 "$data/squad/train-subset-v1.1.json" "$output/start"
  if [[ $run == pytorch ]]; then
    theirs train "$output/start" "$valid" 2e-4
    continue
  fi
  ours --model "$output/start" --train "$output/start/train.jsonl" --keep-order --epochs 1 --precision "$run" \
    --valid "$valid" --predict "$valid" --output "$output/$run" --overwrite
  theirs compare "$output/$run" "$valid" "$output/$run/predictions.jsonl"
done
