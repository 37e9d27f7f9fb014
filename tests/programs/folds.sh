#!/usr/bin/env bash
# usage: folds.sh CLASSIFY_TEXT ANSWER_QUESTIONS. Cross-validation, held-out predictions and the report.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$project/tests/programs/questions.sh"
program=$1
awk 'BEGIN { print "textID,text,label,user,amount,weight"
  for (i = 0; i < 90; ++i) printf "t%d,%c %c %c,%s,u%d,%d,%d\n", i, 97 + i % 3, 97 + i % 26, 97 + i % 7, i % 3 && i % 10 ? "no" : "yes", i % 9, 2000 + i % 3, i < 45 }' > train.csv
printf 'textID,text\nx,a b\ny,b c\nz,c d e\n' > test.csv
printf 'textID,label\nz,0.5\nx,0.5\ny,0.5\n' > sample.csv
tiny=(--model tests/data/tiny-bert --train train.csv --precision fp32 --batch 8 --lr 3e-3)
run=("${tiny[@]}" --epochs 4 --folds 3 --predict test.csv --submission sample.csv --group-column user)

succeeds "$program" "${run[@]}" --output folds
holds "$(field valid_examples) == 90 && $(field steps) == 3 * 4 * 8"
cmp <(column folds/out_of_fold.csv id) <(column train.csv textID)
cmp <(column folds/out_of_fold.csv true_label) <(column train.csv label)
[[ $(paste <(column folds/out_of_fold.csv fold) <(column train.csv label) | sort | uniq -c | xargs) == "18 1 no 12 1 yes 18 2 no 12 2 yes 18 3 no 12 3 yes" ]] ||
  fail "the folds are not stratified"
read -r accuracy loss f1 < <(paste <(column folds/out_of_fold.csv yes) <(column train.csv label) | awk '
  { says = $1 > 0.5; is = $2 == "yes"; right += says == is; loss -= log(is ? $1 : 1 - $1); both += says && is; either += says + is }
  END { printf "%.9f %.9f %.9f\n", right / NR, loss / NR, 2 * both / either }')
near "$(field accuracy)" "$accuracy"
near "$(field valid_loss)" "$loss"
near "$(field f1)" "$f1"
for part in "Validation metrics" "What was run" "--folds 3" "Each class" "Each group" "The worst examples" "train.csv, line"; do
  has folds/report.html "$part"
done
has folds/fold-1/report.html tests/data/tiny-bert

# A row's score is that of the model that did not see it, and a new row's is the mean of all.
for fold in 1 2 3; do
  succeeds "$program" --model folds/fold-$fold --precision fp32 --predict train.csv --output seen-$fold
  succeeds "$program" --model folds/fold-$fold --precision fp32 --predict test.csv --output new-$fold
done
paste <(column folds/out_of_fold.csv fold) <(column folds/out_of_fold.csv yes) <(column seen-1/predictions.csv yes) \
  <(column seen-2/predictions.csv yes) <(column seen-3/predictions.csv yes) | awk '($2 - $(2 + $1)) ^ 2 > 1e-10 { exit 1 }' || fail "a row has another fold's score"
paste <(column folds/predictions.csv yes) <(column new-1/predictions.csv yes) <(column new-2/predictions.csv yes) \
  <(column new-3/predictions.csv yes) | awk '($1 - ($2 + $3 + $4) / 3) ^ 2 > 1e-10 { exit 1 }' || fail "the scores are not the mean"
[[ $(tail -n 1 folds/submission.csv) == "y,$(column folds/predictions.csv yes | sed -n 2p)" ]] || fail "$(< folds/submission.csv)"

# A finished run stays, and one that lost its last folds ends the same.
before=$(contents folds)
refuses "give --resume to go on, --overwrite" "${run[@]}" --output folds
refuses "already holds" "${tiny[@]}" --output folds
succeeds "$program" "${run[@]}" --output folds --resume
[[ $(contents folds) == "$before" ]] || fail "a finished run was changed"
mkdir broken
cp -r folds/fold-1 broken
succeeds "$program" "${run[@]}" --output broken --resume
holds "$(grep -c 'Training on' log) == 2"
for file in out_of_fold.csv submission.csv fold-3/model.safetensors; do cmp {folds,broken}/$file; done

# Folds that replace others leave them whole until all are trained, and then leave none of them.
short=("${tiny[@]}" --max-steps 2 --folds 2 --output broken)
echo mine > broken/fold-1/notes.txt
before=$(contents broken/fold-1)
succeeds "$program" "${tiny[@]}" --max-steps 2 --folds 2 --output short
mkdir broken/new-run
cp -r short/fold-1 broken/new-run
refuses "weight" "${short[@]}" --resume --weight-decay 0.5
[[ $(contents broken/fold-1) == "$before" ]] || fail "the old folds were changed"
succeeds "$program" "${short[@]}" --resume
holds "$(grep -c 'Training on' log) == 1"
for file in out_of_fold.csv fold-{1,2}/model.safetensors; do cmp {short,broken}/"$file"; done
[[ ! -e broken/fold-3 && ! -e broken/new-run && ! -e broken/submission.csv ]] || fail "$(ls broken)"
succeeds "$program" "${short[@]}" --overwrite --seed 2
logged "keeps its files until"
refuses "is an input of this run" --model broken/fold-2 --train train.csv --folds 2 --output broken --overwrite
succeeds "$program" "${tiny[@]}" --max-steps 1 --output broken --overwrite
[[ ! -e broken/fold-2 && $(ls broken/fold-1) == notes.txt ]] || fail "$(ls -R broken)"
cp sample.csv short/submission.csv
refuses 'already holds "submission.csv"' "${run[@]}" --output short --resume

# The mean's logits lie where the models' do.
succeeds "$program" "${run[@]}" --output folds --resume --overwrite --logits
for fold in 1 2 3; do
  succeeds "$program" --model folds/fold-$fold --precision fp32 --predict test.csv --logits --output new-$fold --overwrite
done
totals() { paste <(column "$1/predictions.csv" no) <(column "$1/predictions.csv" yes) | awk 'NR == 1 { printf "%.9f", log(exp($1) + exp($2)) }'; }
near "$(totals folds)" "($(totals new-1) + $(totals new-2) + $(totals new-3)) / 3"

succeeds "$program" "${tiny[@]}" --max-steps 1 --folds 3 --split-by user --no-save --output grouped
holds "$(paste <(column grouped/out_of_fold.csv fold) <(column train.csv user) | sort -u | wc -l) == 9"
[[ ! -e grouped/fold-1 ]] || fail "a model was saved"
refuses 'there is no "town" for --split-by' "${tiny[@]}" --folds 3 --split-by town
refuses "but there are 9" "${tiny[@]}" --folds 10 --split-by user
refuses "--split-by needs" "${tiny[@]}" --split-by user

# A class with one example is in every fold's head, and a regression keeps its units.
{ cat train.csv && echo t90,z z,maybe,u0,2001,1; } > rare.csv
succeeds "$program" --model tests/data/tiny-bert --train rare.csv --max-steps 1 --folds 2 --output rare
holds "$(column rare/out_of_fold.csv maybe | wc -l) == 91"
succeeds "$program" "${tiny[@]}" --label-column amount --task regression --epochs 8 --folds 2 --output amounts
near "$(field rmse)" "$(paste <(column amounts/out_of_fold.csv amount) <(column train.csv amount) | awk '{ sum += ($1 - $2) ^ 2 } END { printf "%.9f", sqrt(sum / NR) }')"
holds "$(field rmse) < 0.7"

succeeds "$program" "${tiny[@]}" --max-steps 2 --valid-fraction 0.2 --output held
holds "$(column held/valid_predictions.csv true_label | wc -l) == 18"
before=$(contents held)
for output in held scored; do succeeds "$program" --model held --valid train.csv --output $output; done
[[ $(contents held) == "$before" ]] || fail "a model lost the predictions for its own validation data"
succeeds "$program" "${tiny[@]}" --max-steps 1 --valid train.csv --no-save --output unsaved
for output in scored unsaved; do cmp <(column $output/valid_predictions.csv true_label) <(column train.csv label); done
succeeds "$program" "${tiny[@]}" --max-steps 2 --output held --overwrite
[[ ! -e held/valid_predictions.csv ]] || fail "the old model's predictions stayed"

# A row of weight 0 counts for nothing, whatever its label.
awk -F, -v OFS=, 'NR > 1 && $6 == 0 { $3 = $3 == "yes" ? "no" : "yes" } 1' train.csv > flipped.csv
for data in train flipped; do
  succeeds "$program" --model tests/data/tiny-bert --train $data.csv --max-steps 4 --weight-column weight --label-smoothing 0.1 --output weighted-$data
done
cmp weighted-{train,flipped}/model.safetensors
refuses "a weight must be a number" "${tiny[@]}" --weight-column user
refuses 'there is no "size" for --weight-column' "${tiny[@]}" --weight-column size
succeeds "$program" "${tiny[@]}" --epochs 20 --label-smoothing 0.8 --no-save
holds "$(field train_loss) > -0.6 * log(0.6) - 0.4 * log(0.4) - 0.001"

# A rate that decays to nothing by layer is one for the top layer alone.
slow=("${tiny[@]}" --max-steps 3 --optimizer sgd --clip 0 --predict test.csv)
succeeds "$program" "${slow[@]}" --layer-decay 1e-30 --output decayed
succeeds "$program" "${slow[@]}" --freeze bert.embeddings bert.encoder.layer.0 --output frozen
cmp {decayed,frozen}/predictions.csv

squad questions.json 1 0.3
succeeds "$2" --model tests/data/tiny-bert --train questions.json --max-length 40 --batch 8 --epochs 10 --lr 5e-3 --folds 2 \
  --predict questions.json --output answers
holds "$(field valid_examples) == 60 && $(field f1) > 0.6"
cmp <(column answers/out_of_fold.csv id) <(column answers/predictions.csv id)
has answers/out_of_fold.jsonl '"true_answers":["r s t"],"fold":'

# An article's title lies around its passages.
article() { printf '{"title": "%s", "paragraphs": [%s, %s]}' "$1" "$(passage "$1 a")" "$(passage "$1 b")"; }
passage() { printf '{"context": "%s", "qas": [{"id": "%s", "question": "q", "answers": [{"text": "%s", "answer_start": 0}]}]}' "$1" "$1" "${1::1}"; }
echo "{\"data\": [$(article x), $(article y), $(article z)]}" > articles.json
succeeds "$2" --model tests/data/tiny-bert --train articles.json --max-steps 1 --folds 3 --split-by title --output articles
holds "$(column articles/out_of_fold.csv fold | uniq | wc -l) == 3"
