#!/usr/bin/env bash
# usage: bench/accuracy/images.sh DATA [FLAG...]
# classify_images on DATA/clothing, with three seeds in each precision. Prints how many validation images are right.
set -euo pipefail
data=${1:?the folder that holds clothing/}
program=${CLASSIFY_IMAGES:-$(dirname "$0")/../../build/examples/classify_images}

for precision in fp32 fp16 bf16 int16 int8; do
  for seed in 1 2 3; do
    line=$("$program" --train "$data/clothing/train" --valid "$data/clothing/valid" --precision $precision --seed $seed --no-save "${@:2}")
    sed -E 's/.*"valid_examples":([0-9]+).*"accuracy":([0-9.]+).*/\1 \2/' <<< "$line"
  done | awk -v name=$precision '{ right = right sprintf(" %.0f", $1 * $2); sum += $2; all = $1 }
    END { printf "%s:%s of %d, %.1f%% on average\n", name, right, all, 100 * sum / NR }'
done
