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

# A reranker has one output and no problem_type. Trained on 0 and 1, it keeps its head, which already knows these.
{
  echo query,passage,label
  echo "capital of france,Paris is the capital and the largest city of France.,1"
  echo "capital of france,Bees make honey from the nectar of flowers.,0"
  echo "what is honey made from,Bees make honey from the nectar of flowers.,1"
  echo "what is honey made from,Paris is the capital and the largest city of France.,0"
} > passages.csv
succeeds "$1" --model cross-encoder/ms-marco-MiniLM-L6-v2 --train passages.csv --text-column query --pair-column passage \
  --max-steps 1 --lr 1e-12 --predict passages.csv --output reranker
mapfile -t scores < <(sed -E 's/.*"scores":\{"label":([^}]*).*/\1/' reranker/predictions.jsonl)
holds "${scores[0]} > 0.99 && ${scores[1]} < 0.01 && ${scores[2]} > 0.99 && ${scores[3]} < 0.01"

sst2=${HALFSTEP_SHARED_DATA:-}/sst2
if [[ ! -d $sst2 ]]; then
  echo "SKIPPED: rare classes; HALFSTEP_SHARED_DATA is not set"
  exit
fi
# One sentence in a hundred is positive. Logistic regression on the frozen encoder ranks them with an AUC near 0.79.
awk 'NR == 1 || (/,1\r?$/ && ++positives <= 30) || (/,0\r?$/ && ++negatives <= 2970)' "$sst2/train.csv" > rare.csv
succeeds "$1" --train rare.csv --valid "$sst2/dev.csv" --no-save
holds "$(field auc) >= 0.72"
