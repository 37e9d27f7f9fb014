#!/usr/bin/env bash
# usage: bench/accuracy/seeds.sh DATA [PRECISION...]
# The validation accuracy of classify_text with its default settings, for three seeds. DATA holds banking77/ and sst2/.
set -euo pipefail
data=${1:?the folder that holds the data sets}
shift
[[ $# -gt 0 ]] || set -- fp32 int16 int8
precisions=("$@")
program=${CLASSIFY_TEXT:-$(dirname "$0")/../../build/examples/classify_text}

# usage: task MODEL TRAIN VALID LABEL_COLUMN
task() {
  local precision seed
  for precision in "${precisions[@]}"; do
    for seed in 1 2 3; do
      "$program" --model "$1" --train "$data/$2" --valid "$data/$3" --label-column "$4" --precision "$precision" \
        --seed $seed --no-save | sed -E 's/.*"accuracy":([0-9.]+).*/\1/'
    done | awk -v name="$1 on $2, $precision" '{ each = each sprintf(" %.2f", 100 * $1); sum += $1 }
      END { printf "%s:%s, %.2f%% on average\n", name, each, 100 * sum / NR }'
  done
}

task sentence-transformers/all-MiniLM-L6-v2 banking77/train.csv banking77/test.csv category
task distilbert/distilbert-base-uncased sst2/train.csv sst2/dev.csv label
