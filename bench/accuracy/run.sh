#!/usr/bin/env bash
# usage: bench/accuracy/run.sh DATA [PRECISION|pytorch]...
# Whole fine-tunes with the default rates, beside PyTorch. DATA holds banking77/, sst2/ and toxic-multilingual/.
# After each of our runs, transformers loads the saved model and labels the same texts. Needs torch, transformers and
# scikit-learn in $PYTHON. $ONLY is a regular expression for the models to run.
set -euo pipefail
here=$(dirname "$0")
data=${1:?the folder that holds the data sets}
shift
[[ $# -gt 0 ]] || set -- fp32 fp16 bf16 pytorch
runs=("$@")
program=${CLASSIFY_TEXT:-$here/../../build/examples/classify_text}
output=$(mktemp -d)
trap 'rm -rf "$output"' EXIT

# The rate is only for PyTorch: it is what classify_text picks for the model.
task() {
  local model=$1 train=$2 valid=$3 label=$4 rate=$5 epochs=$6 run
  local flags=(--model "$model" --train "$data/$train" --valid "$data/$valid" --label-column "$label" --epochs "$epochs")
  [[ $model =~ ${ONLY:-.} ]] || return 0
  for run in "${runs[@]}"; do
    echo "$model on $train, $run"
    if [[ $run == pytorch ]]; then
      "${PYTHON:-python3}" "$here/torch_finetune.py" "${flags[@]}" --lr "$rate"
      continue
    fi
    "$program" "${flags[@]}" --precision "$run" "${@:7}" \
      --predict "$data/$valid" --output "$output" --overwrite
    "${PYTHON:-python3}" "$here/same_labels.py" "$output" "$data/$valid"
  done
}

task sentence-transformers/all-MiniLM-L6-v2 banking77/train.csv banking77/test.csv category 2e-4 3
# What saves memory, in bf16.
if [[ " ${runs[*]} " == *" bf16 "* && all-MiniLM =~ ${ONLY:-.} ]]; then
  for saving in --precision=pure-bf16 --lora=8; do
    echo "all-MiniLM-L6-v2 on banking77/train.csv, $saving"
    "$program" --train "$data/banking77/train.csv" --valid "$data/banking77/test.csv" --label-column category "$saving" --no-save
  done
fi
task distilbert/distilbert-base-uncased sst2/train.csv sst2/dev.csv label 5e-5 2
task answerdotai/ModernBERT-base sst2/train.csv sst2/dev.csv label 5e-5 2
task sentence-transformers/all-mpnet-base-v2 sst2/train.csv sst2/dev.csv label 5e-5 2
toxic=(toxic-multilingual/{train,valid}.csv label)
task sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 "${toxic[@]}" 2e-4 1 --group-column lang
task FacebookAI/xlm-roberta-base "${toxic[@]}" 5e-5 1 --group-column lang
