#!/usr/bin/env bash
# usage: embed_texts.sh EMBED_TEXTS
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/sentences.sh
source "$project/tests/programs/sentences.sh"
program=$1
pairs triplets.csv
cut -d, -f1,2 triplets.csv > pairs.csv
printf 'textID,text\nx,a b\ny,""\nz,n\n' > new.csv
data=(--train pairs.csv --valid pairs.csv --batch 26)

# The squared length of each row of an embeddings.npy.
lengths() { od -An -v -j128 -tf4 -w$((($(wc -c < "$1") - 128) / 3)) "$1" | awk '{ for (i = sum = 0; i < NF;) sum += $(++i) ^ 2; print sum }'; }

for name in bert modernbert mpnet llama; do
  succeeds "$program" --model tests/data/tiny-$name "${data[@]}" --epochs 60 --lr 5e-3 --precision fp16 --output $name
  holds "$(field recall_at_1) > 0.9"
  kept_to_plan
  loss=$(field valid_loss)
  succeeds "$program" --model $name --valid pairs.csv --precision fp16
  near "$(field valid_loss)" "$loss"
done
has bert/1_Pooling/config.json '"pooling_mode_mean_tokens": true'
has llama/1_Pooling/config.json '"pooling_mode_lasttoken": true'
holds "$(column bert/valid_predictions.csv rank | wc -l) == 52"

succeeds "$program" --model bert --predict new.csv --output plain
has plain/embeddings.npy "'shape': (3, 64)"
[[ $(column plain/predictions.csv id | xargs) == "x y z" ]] || fail "other ids"
holds "$(lengths plain/embeddings.npy | head -n 1) > 2"

# The model's own files choose the pooling and the normalisation, in either of their forms.
cp -r bert unit
echo '[{"path": "", "type": "a.Transformer"}, {"path": "1_Pooling", "type": "a.Pooling"}, {"path": "2", "type": "a.Normalize"}]' > unit/modules.json
echo '{"pooling_mode": "cls"}' > unit/1_Pooling/config.json
succeeds "$program" --model unit --predict new.csv --output own
for length in $(lengths own/embeddings.npy); do near "$length" 1; done
succeeds "$program" --model unit --predict new.csv --output mean --pooling mean
if cmp -s {own,mean}/embeddings.npy; then fail "the pooling changes nothing"; fi
succeeds "$program" --model unit --train triplets.csv --max-steps 2 --lora 2 --output adapted
has adapted/modules.json Normalize
has adapted/adapter/1_Pooling/config.json '"pooling_mode_cls_token": true'
echo '{"pooling_mode_max_tokens": true}' > unit/1_Pooling/config.json
refuses 'pools by "pooling_mode_max_tokens"' --model unit --predict new.csv
sed -i s/Normalize/Dense/ unit/modules.json
refuses "Dense in '2'" --model unit --predict new.csv

# Copies of a positive are no negatives, so rows that all share one have nothing to learn.
awk -F, 'NR == 1 || $2 == "n"' pairs.csv > copies.csv
succeeds "$program" --model bert --train copies.csv --max-steps 1 --no-save
holds "$(field train_loss) == 0"

short=(--model tests/data/tiny-bert --train triplets.csv --max-steps 3 --batch 16 --optimizer sgd --precision fp32)
succeeds "$program" "${short[@]}" --no-save
loss=$(field train_loss)
if grep "no gradient" log; then fail "the pooler is meant to train"; fi
succeeds "$program" "${short[@]}" --no-save --micro-batch 3 --audit
near "$(field train_loss)" "$loss"
succeeds "$program" "${short[@]}" --folds 2 --predict new.csv --output folds
has folds/embeddings.npy "'shape': (3, 64)"
holds "$(paste <(column folds/out_of_fold.csv fold) <(column pairs.csv positive) | sort -u | wc -l) == 13"

refuses "already holds" "${short[@]}" --output bert
refuses "--anchor-column and --positive-column" --model bert --train new.csv
refuses "at least 2 rows" --model bert --train pairs.csv --batch 1
refuses "differ in whether they have negatives" --model bert --train pairs.csv triplets.csv
sed '1s/negative/label/' triplets.csv > scored.csv
refuses 'also has the column "label"' --model bert --train scored.csv
{ cat pairs.csv && echo a,; } > gap.csv
refuses "gap.csv, line 54: the column 'positive' is empty" --model bert --train gap.csv
succeeds "$program" --model bert --train gap.csv --skip-faulty --max-steps 1 --no-save
holds "$(field skipped_rows) == 1"
