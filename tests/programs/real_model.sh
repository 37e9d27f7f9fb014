#!/usr/bin/env bash
# usage: real_model.sh CLASSIFY_TEXT ANSWER_QUESTIONS. Thirty steps of the real MiniLM in fp16, and a real answer.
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

passage="Zoë’s café opened in Lyon.$(printf ' It rained on that day.%.0s' {1..90}) Its first cook was Émile Durand, a sailor."
printf '{"context": "%s", "question": "%s"}\n' "$passage" "Where did the café open?" "$passage" "Who was the first cook?" > "$scratch/new.jsonl"
succeeds "$2" --model distilbert/distilbert-base-cased-distilled-squad --predict "$scratch/new.jsonl" --output "$scratch"
[[ $(cut -d, -f1-3 "$scratch/predictions.csv") == $'id,answer,answer_start\n0,Lyon,21\n1,Émile Durand,2116' ]] || fail "$(< "$scratch/predictions.csv")"
