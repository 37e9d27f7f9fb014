#!/usr/bin/env bash
# usage: real_model.sh CLASSIFY_TEXT. Thirty steps of the real MiniLM in fp16.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
if [[ -z ${HALFSTEP_TEST_HUB:-} ]]; then
  echo "SKIPPED: HALFSTEP_TEST_HUB is not set"
  exit 77
fi
succeeds "$1" --train examples/data/train.csv --valid examples/data/valid.csv --max-steps 30 --precision fp16
cat "$scratch/out"
# A model without pretraining gets about 0.6 of these, however long it trains.
holds "$(field accuracy) >= 0.8"
