#!/usr/bin/env bash
# usage: tag_tokens.sh TAG_TOKENS
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/sentences.sh
source "$project/tests/programs/sentences.sh"
program=$1
conll train.conll 1
conll valid.conll 2
printf 'textID,text\nx,"é a  R ss b t"\ny,\n' > new.csv
data=(--train train.conll --valid valid.conll --batch 8 --max-length 32)

for name in bert xlnet modernbert mpnet llama; do
  succeeds "$program" --model tests/data/tiny-$name "${data[@]}" --epochs 12 --lr 1e-2 --precision fp16 --output $name
  holds "$(field f1) > 0.95 && $(field train_windows) > 48"
  kept_to_plan
  loss=$(field valid_loss)
  has $name/config.json ForTokenClassification
  succeeds "$program" --model $name --valid valid.conll --precision fp16
  near "$(field valid_loss)" "$loss"
done
has out '"precision":"fp16"'
has bert/report.html "Each class"
has bert/valid_predictions.jsonl '"true_tags":['

succeeds "$program" --model bert --predict new.csv --output tagged
diff <(sed -E 's/,"score":[0-9.e-]*//g' tagged/predictions.jsonl) - << 'END' || fail "other predictions"
{"id":"x","entities":[{"type":"one","text":"R ss","start":5,"end":9},{"type":"two","text":"t","start":12,"end":13}],"tokens":["é","a","R","ss","b","t"],"tags":["O","O","B-one","I-one","O","B-two"]}
{"id":"y","entities":[],"tokens":[],"tags":[]}
END

# The scheme changes nothing.
sed 's/I-one/E-one/; s/B-two/S-two/; s/$/\r/' train.conll | gzip > bioes.gz
short=(--model tests/data/tiny-bert --max-steps 3 --max-length 32)
succeeds "$program" "${short[@]}" --train train.conll --output iob2
succeeds "$program" "${short[@]}" --train bioes.gz --output bioes
cmp {iob2,bioes}/model.safetensors

# A head is kept for its own types, and an adapter by itself is the model that it was merged into.
succeeds "$program" --model bert "${data[@]}" --max-steps 2 --lr 1e-5 --lora 2 --precision fp32 --output adapted
holds "$(field f1) > 0.95"
loss=$(field valid_loss)
succeeds "$program" --model adapted/adapter --valid valid.conll --precision fp32
near "$(field valid_loss)" "$loss"
sed 's/-two/-three/' valid.conll > other.conll
succeeds "$program" --model bert --valid other.conll
logged 'no tags for "three"'
succeeds "$program" --model bert --train other.conll --max-steps 1 --output other
has other/config.json B-three

echo $'id,tags\nx,O' > sample.csv
succeeds "$program" --model bert --train train.conll --max-steps 2 --lr 1e-5 --folds 2 --split-by document --predict new.csv --submission sample.csv --output folds
holds "$(field f1) > 0.95 && $(column folds/out_of_fold.csv fold | uniq -c | awk '$1 % 8' | wc -l) == 0"
has folds/submission.csv "x,O O B-one I-one O B-two"

refuses "has no head for tagging tokens" --model tests/data/tiny-bert --valid valid.conll
refuses "already holds" "${short[@]}" --train train.conll --output bert
refuses "--overlap must be from 0 to 29" "${short[@]}" --train train.conll --overlap 30
refuses "cannot open missing.conll" "${short[@]}" --train missing.conll
printf 'word,tag\na,O\nt,B-two\n' > words.csv
refuses "needs a column sentence_id" "${short[@]}" --train words.csv
sed 's/ .*-.*/ O/' train.conll > none.conll
refuses "have no entities" "${short[@]}" --train none.conll
{ cat train.conll && echo word; } > cut.conll
refuses "cut.conll, line $(wc -l < cut.conll)" "${short[@]}" --train cut.conll
succeeds "$program" "${short[@]}" --train cut.conll --skip-faulty --no-save
holds "$(field skipped_rows) == 1"
