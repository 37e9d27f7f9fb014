#!/usr/bin/env bash
# usage: answer_questions.sh ANSWER_QUESTIONS
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
program=$1
tiny=tests/data/tiny-bert
learn=(--epochs 12 --batch 8 --lr 2e-3 --max-length 40)
predicted() { grep -qF -- "$2" "$scratch/$1/predictions.${3:-jsonl}" || fail "no prediction has $2"; }
squad v1.json 1 0
squad v1-valid.json 2 0
squad v2.json 3 0.3
squad v2-valid.json 4 0.3
natural nq.jsonl 5
natural nq-valid.jsonl 6
v1=$scratch/v1.json

# SQuAD 1.1. Answers come back as the passage spells them, and the saved model gives the same ones.
succeeds "$program" --model $tiny "${learn[@]}" --train "$v1" --valid "$scratch/v1-valid.json" --output "$scratch/v1" --precision fp16
holds "$(field exact_match) == 1 && $(field f1) == 1 && $(field train_examples) == 60 && $(field train_windows) > 60"
succeeds "$program" --model "$scratch/v1" --predict "$v1" --output "$scratch/v1"
logged "every question gets one"
expected=$(sed -nE 's/.*"id": ("q[0-9]+").*"text": ("[^"]*"), "answer_start": ([0-9]+).*/{"id":\1,"answer":\2,"answer_start":\3/p' "$v1")
[[ $(sed 's/,"score".*//' "$scratch/v1/predictions.jsonl") == "$expected" ]] || fail "other answers than the file's"
predicted v1 "id,answer,answer_start,score" csv
grep -qE '^\{"q0":"[rR][ s]+t","q1":' "$scratch/v1/official.json" || fail "$(< "$scratch/v1/official.json")"
succeeds "$program" --model "$scratch/v1" --valid "$scratch/v2.json" --predict "$scratch/v2.json" --output "$scratch/v1" --overwrite
logged "give --null-threshold 0"
if grep -qF '"answer":""' "$scratch/v1/predictions.jsonl"; then fail "the validation labels changed the predictions"; fi
holds "$(field unanswerable_exact_match) == 0"

# SQuAD 2.0, on XLNet. The saved model knows that it may give no answer.
succeeds "$program" --model tests/data/tiny-xlnet "${learn[@]}" --train "$scratch/v2.json" --valid "$scratch/v2-valid.json" --output "$scratch/v2"
holds "$(field answerable_f1) == 1 && $(field unanswerable_exact_match) == 1"
has "$scratch/v2/config.json" "\"null_threshold\": \"$(field best_null_threshold)\""
succeeds "$program" --model "$scratch/v2" --predict "$scratch/v2.json" --output "$scratch/v2"
[[ $(grep -c '"answer":"","answer_start":null' "$scratch/v2/predictions.jsonl") == $(grep -cF '"answers": []' "$scratch/v2.json") ]] ||
  fail "other questions are left unanswered"
# SQuAD's script takes each id's probability of having no answer.
tr -d '{}"' < "$scratch/v2/na_prob.json" | tr ',:' '\n,' | paste -d , - <(tail -n +2 "$scratch/v2/predictions.csv") |
  awk -F , '$1 != $3 || ($2 - 1 / (1 + exp($NF))) ^ 2 > 1e-12 { exit 1 } END { exit NR != 60 }' || fail "na_prob.json"
succeeds "$program" --model "$scratch/v2" --max-length 40 --valid "$scratch/v2-valid.json" --null-threshold 1000
holds "$(field unanswerable_exact_match) == 0 && $(field best_f1) == 1"
succeeds "$program" --model "$scratch/v2" --max-length 40 --valid "$scratch/v2-valid.json" --null-threshold "$(field best_null_threshold)"
holds "$(field f1) == 1"
succeeds "$program" --model "$scratch/v2" --train "$v1" --max-steps 1 --output "$scratch/v2" --overwrite
grep -qF '"may_abstain": true' "$scratch/v2/config.json" || fail "the model no longer says that it may abstain"

# A model that comes from elsewhere does not say that it may give no answer. Its metrics are those of its predictions.
cp -r "$scratch/v2" elsewhere
sed -i '/"may_abstain"/d; s/"null_threshold"/"unknown"/' elsewhere/config.json
unanswerable=$(grep -cF '"answers": []' v2-valid.json)
for threshold in "" --null-threshold=0; do
  succeeds "$program" --model elsewhere --valid v2-valid.json --predict v2-valid.json --output elsewhere --overwrite $threshold
  silent=$(paste <(grep -o '"answers": \[.' v2-valid.json) elsewhere/predictions.jsonl | grep -c '\[].*"answer":""' || true)
  holds "int($(field unanswerable_exact_match) * $unanswerable + 0.5) == $silent && ($silent > 0) == ${#threshold} / 18"
done

# The saved model knows its windows, and answers may be as long as those that it was trained on.
long=$(printf 'a b c d e f g h %.0s' 1 2 3 4)z
for lead in "" "x " "x x " "x x x "; do
  echo "{\"context\": \"$lead$long\", \"question\": \"q\", \"answers\": [{\"text\": \"$long\", \"answer_start\": ${#lead}}]}"
done > long.jsonl
succeeds "$program" --model $tiny --train long.jsonl --epochs 60 --lr 2e-3 --max-question-length 1 --overlap 2 --output long
succeeds "$program" --model long --valid long.jsonl
holds "$(field exact_match) == 1"
succeeds "$program" --model long --valid long.jsonl --max-answer-length 30
holds "$(field exact_match) == 0"
succeeds "$program" --model $tiny --train "$v1" --max-steps 9 --max-length 24 --overlap 9 --max-question-length 2 --predict "$v1" --output short
succeeds "$program" --model short --predict "$v1" --output short-again
cmp short{,-again}/predictions.jsonl

# Natural Questions.
nq=(--model "$tiny" --train "$scratch/nq.jsonl" --add-tokens '<P>' '<Ul>')
succeeds "$program" "${nq[@]}" --max-steps 1 --max-length 20 --keep-answerless 0
answered=$(field train_windows)
succeeds "$program" "${nq[@]}" --max-steps 1 --max-length 20 --keep-answerless 1
all=$(field train_windows)
succeeds "$program" "${nq[@]}" --max-steps 1 --max-length 20 --keep-answerless 0.25
holds "$all > 2 * $answered && ($(field train_windows) - $answered - ($all - $answered) / 4) ^ 2 < 9 * ($all - $answered) * 3 / 16"
succeeds "$program" "${nq[@]}" --epochs 20 --batch 8 --lr 2e-3 --keep-answerless 0.5 --output "$scratch/nq"
succeeds "$program" --model "$scratch/nq" --valid "$scratch/nq-valid.jsonl" --predict "$scratch/nq-valid.jsonl" --output "$scratch/nq"
holds "$(field long_f1) == 1 && $(field short_f1) == 1 && $(field best_short_f1) == 1"
predicted nq '{"id":-9000000000000000000,"answer":"r t","short_answers":[{"start_token":'
predicted nq '{"id":-9000000000000000001,"answer":"","short_answers":[],"yes_no_answer":"NONE","long_answer":{"start_token":'
predicted nq '{"id":-9000000000000000002,"answer":"YES"'
predicted nq '{"id":-9000000000000000003,"answer":"","short_answers":[],"yes_no_answer":"NONE","long_answer":{"start_token":-1,'
grep -qF '{"predictions":[{"example_id":-9000000000000000000,"long_answer_score":' "$scratch/nq/official.json" || fail "official.json"

succeeds "$program" --model "$scratch/nq" --valid <(iconv -t UTF-16 "$scratch/nq-valid.jsonl" | gzip)
holds "$(field long_f1) == 1"

# What cannot be trained on is reported with its place.
sed -E '5,6s/"answer_start": [0-9]+/"answer_start": 0/' "$v1" > "$scratch/moved.json"
refuses 'moved.json, at data[0].paragraphs[3].qas[0] (id "q3"): the answer' --model $tiny --train "$scratch/moved.json"
logged '(id "q4")'
succeeds "$program" --model $tiny --train "$scratch/moved.json" --max-steps 1 --skip-faulty
logged "for their faulty labels: 2"
holds "$(field train_examples) == 58"
succeeds "$program" --model "$scratch/v1" --valid "$scratch/moved.json"
logged 'faulty labels, which are scored as they are: 2'
succeeds "$program" --model $tiny --train "$v1" --max-steps 1 --max-length 12 --overlap 0 --max-question-length 1 --valid-fraction 0.3
for count in "$(field valid_examples)" $((60 - $(field valid_examples))); do
  logged "Questions cut to --max-question-length: $count"
done
logged "no window holds the whole answer"
holds "$(field valid_examples) > 5 && $(field train_examples) + $(field valid_examples) < 60"
refuses "40 positions of $tiny" --model $tiny --train "$v1" --max-length 41
refuses "leaves no room" --model $tiny --train "$v1" --overlap 31
refuses "cannot be mixed" --model $tiny --train "$v1" --valid "$scratch/nq.jsonl"
refuses "fine-tune it first" --model $tiny --valid "$v1"
refuses "answer types" --model "$scratch/v1" --valid "$scratch/nq.jsonl"
refuses "absent.json" --model $tiny --train "$scratch/absent.json"
refuses 'expected the columns "context" and "question"' --model $tiny --train examples/data/train.csv
