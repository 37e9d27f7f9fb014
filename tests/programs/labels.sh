#!/usr/bin/env bash
# usage: labels.sh CLASSIFY_TEXT. Labels mean what the user meant, now and in later runs, or the run is refused.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
learn=("$program" --from-scratch --epochs 30 --batch 16 --seed 2 --precision fp32)
glance=("$program" --from-scratch --max-steps 1 --no-save)
# One step that changes nothing shows the loss of the head that a run starts from.
first_loss() { succeeds "$program" --max-steps 1 --batch 64 --lr 1e-12 --precision fp32 --no-save "$@"; }

# The mood of `reply` decides every label.
awk -v OFS=, 'BEGIN {
  split("awful plain superb", moods); split("negative neutral positive", names); split("desk lamp radio kettle", things)
  print "text,reply,name,number,reversed,good,soft,bad,tags"
  for (i = 0; i < 48; ++i) {
    m = i % 3
    print "the " things[1 + i % 4] " " i, "it is " moods[1 + m], names[1 + m], m, 2 - m, (m == 2), (m == 2 ? 0.99 : 0.01), (m == 0),
      (m == 0 ? "refund" : m == 1 ? "billing" : "billing;refund")
  }
}' > all.csv

# A model remembers its columns, that it takes pairs, and its length.
succeeds "${learn[@]}" --train all.csv --pair-column reply --label-column name --output pairs
succeeds "$program" --model pairs --valid all.csv
holds "$(field accuracy) == 1"
has pairs/tokenizer_config.json token_type_ids
refuses 'has no "reply"; name the second text with --pair-column' --model pairs --valid <(cut -d, -f1,3 all.csv)
filler=$(printf 'and so on %.0s' {1..45})
for i in {1..8}; do echo "$filler $([[ $((i % 2)) == 0 ]] && echo superb,good || echo awful,bad)"; done | sed '1i text,label' > long.csv
succeeds "$program" --from-scratch --train long.csv --epochs 60 --max-length 144 --output long
succeeds "$program" --model long --valid long.csv
holds "$(field accuracy) == 1"
has long/tokenizer_config.json '"model_max_length": 144'
succeeds "$program" --model long --valid long.csv --max-length 128
holds "$(field accuracy) == 0.5"
# One from elsewhere records no length, and reads as much as it can.
mkdir elsewhere
cp long/{config.json,model.safetensors,tokenizer*} elsewhere
sed -i 's/"\(model_\)\?max_length"/"unknown"/; s/"model_type"/"torch_dtype": "float32", &/' elsewhere/*config.json
succeeds "$program" --model elsewhere --valid long.csv
holds "$(field accuracy) == 1"
refuses "takes single texts" --model long --valid all.csv --pair-column reply --label-column name

# Numbers never take on names that nobody tied to them.
refuses "with --class-names" --model pairs --valid all.csv --label-column reversed
succeeds "$program" --model pairs --valid all.csv --label-column reversed --class-names positive neutral negative
holds "$(field accuracy) == 1"
succeeds "$program" --model pairs --train all.csv --label-column reversed --max-steps 1 --output renamed
logged 'The classes: "0", "1", "2"'
logged "New, and so untrained: classifier"
succeeds "$program" --model pairs --train all.csv --label-column reversed --class-names positive neutral negative \
  --max-steps 1 --lr 1e-12 --output tied
succeeds "$program" --model tied --valid all.csv
holds "$(field accuracy) == 1"
refuses "choose with --label-column" --model pairs --train <(sed '1s/,good,/,label,/' all.csv)
# A published model's id2label does tie them.
mkdir published
cp pairs/{config.json,model.safetensors,tokenizer*} published
sed -i 's/"class_order"/"unknown"/; s/"model_type"/"torch_dtype": "float32", &/' published/config.json
succeeds "$program" --model published --valid all.csv --label-column number
holds "$(field accuracy) == 1"

# A head that fits is kept: for soft labels, for hard ones again, and for columns in another order.
replies=(--train all.csv --text-column reply)
succeeds "${learn[@]}" "${replies[@]}" --label-column good --output hard
first_loss --model hard "${replies[@]}" --label-column soft
# A new head has log 2. This one pays a hundredth of its logits, which are near 15, for being surer than the labels.
holds "$(field train_loss) < 0.25"
succeeds "${learn[@]}" "${replies[@]}" --label-column soft --output soft
first_loss --model soft "${replies[@]}" --label-column good
holds "$(field train_loss) < 0.1"
succeeds "${learn[@]}" "${replies[@]}" --label-column good bad --output both
first_loss --model both "${replies[@]}" --label-column bad good
holds "$(field train_loss) < 0.1"

# Rankings come from the logits. These differ by so much that every probability rounds to 0 or 1.
cp -r hard sure
weights=sure/model.safetensors
start=$(grep -aoP '"classifier.bias":\{[^}]*"data_offsets":\[\K[0-9]+' $weights)
printf '\x00\x00\x00\x00\x00\x00\x48\x43' | dd of=$weights bs=1 conv=notrunc status=none seek=$((8 + $(od -An -tu8 -N8 $weights) + start))
succeeds "$program" --model sure --valid all.csv --predict all.csv --output sure --precision fp32
holds "$(field auc) == 1 && $(grep -c '"scores":{"1":1.0,' sure/predictions.jsonl) == 48"

# Copies stay on one side, so that coin flips cannot be learnt. Copies in --valid are counted.
awk 'BEGIN {
  print "text,label"
  for (copy = 0; copy < 4; ++copy) for (i = 0; i < 200; ++i) print (copy % 2 ? "W" : "w") i * 7919 % 1009 "," int(i * i * 37 % 211 / 106)
}' > repeated.csv
succeeds "$program" --from-scratch --train repeated.csv --valid-fraction 0.25 --epochs 12 --no-save
# Guessing gives 0.5, with a deviation of 0.07 on 50 texts.
holds "$(field train_loss) < 0.2 && $(field accuracy) < 0.75 && $(field valid_in_train) == 0"
succeeds "${glance[@]}" --train <(head -n 101 repeated.csv) --valid <(sed -n '1p; 82,121p' repeated.csv)
holds "$(field valid_in_train) == 20 && $(field unseen_accuracy) >= 0"

# Each class is trained on, and a rare one is validated too.
{ echo text,label && seq -f 'a %g,common' 38 && seq -f 'b %g,rare' 2 && echo c,single; } > rare.csv
for seed in 1 2 3 4; do
  succeeds "${glance[@]}" --train rare.csv --valid-fraction 0.3 --group-column label --label-column label --seed $seed
  logged "3 classes"
  has out '"rare":{"examples":1,'
  if grep -qF '"single":' out; then fail "a class is not trained on"; fi
done

# -1 marks a row without a label, unless it is one of three sentiments.
unlabel() { awk -F, -v OFS=, "NR > 1 && NR % 6 == 0 { $1 } 1" all.csv > marked.csv; }
# shellcheck disable=SC2016  # For awk.
unlabel '$4 = $3 = $6 = $8 = -1'
for column in number name; do
  refuses "which 8 of 48 rows have, may be a class" "${glance[@]:1}" --train marked.csv --label-column $column
  succeeds "${glance[@]}" --train <(head -n 6 marked.csv && tail -n +7 all.csv) --label-column $column
  logged "3 classes"
  holds "$(field train_examples) == 47 && $(field skipped_rows) == 1"
  succeeds "${glance[@]}" --train marked.csv --valid marked.csv --label-column $column --skip-faulty
  logged "3 classes"
  holds "$(field train_examples) == 40 && $(field valid_examples) == 40 && $(field skipped_rows) == 16"
done
for flag in --exact-labels --task=classes; do
  succeeds "${glance[@]}" --train marked.csv --label-column number $flag
  logged "4 classes"
done
succeeds "${glance[@]}" --train <(printf 'text,label\na,+\nb,-\nc,neutral\n')
logged "3 classes"
succeeds "${glance[@]}" --train marked.csv --label-column good bad
logged "--task multi-label"
holds "$(field train_examples) == 40"
succeeds "$program" --model both --valid marked.csv
holds "$(field accuracy) == 1 && $(field valid_examples) == 40"
succeeds "${glance[@]}" --train marked.csv --label-column good
logged 'The classes: "-1", "0", "1"'
refuses "the label '-1' is not one" --model published --valid marked.csv --label-column good
# shellcheck disable=SC2016  # For awk.
unlabel '$6 = -1'
refuses "line 6: -1 may be a value" "${glance[@]:1}" --train marked.csv --label-column good bad

# Lists of labels, amounts and gaps do not become classes.
refuses "give --label-separator ';'" "${glance[@]:1}" --train all.csv --label-column tags
succeeds "${learn[@]}" "${replies[@]}" --label-column tags --label-separator ';' --output tags
succeeds "$program" --model tags --valid all.csv --predict all.csv --output tags
logged "2 outputs"
holds "$(field accuracy) == 1 && $(grep -cF '"label":["billing","refund"]' tags/predictions.jsonl) == 16"
refuses "trained on lists of other labels" --model tags --train all.csv --label-column name
refuses "the label 'NA' may mark a gap" "${glance[@]:1}" --train <(printf 'text,label\na,x;y\nb,NA\n') --label-separator ';'
succeeds "${glance[@]}" --train <(printf 'text,label\na,x;x;y\nb,x;X\n') --label-separator ';'
logged "2 outputs"
# Each tag is trained on, though its rows count under rarer ones.
{ echo text,label && for i in {1..60}; do echo "a $i,x$((i % 20));y$((i % 10));z$((i % 5))"; done; } > nested.csv
succeeds "${glance[@]}" --train nested.csv --label-separator ';' --valid-fraction 0.5
logged "35 outputs"
printf '%s\n' text,labels "a,['x']" "b,\"['x', 'y']\"" "c,[]" > lists.csv
refuses "looks like a list" "${glance[@]:1}" --train lists.csv
printf '%s\n' '{"text": "a", "labels": ["x"]}' '{"text": "b", "labels": ["x", "y"]}' '{"text": "c", "labels": []}' > lists.jsonl
for file in lists.{csv,jsonl}; do
  succeeds "${glance[@]}" --train "$file" --label-separator ,
  logged "2 outputs"
done
succeeds "${glance[@]}" --train <(printf 'text;label\na;Paris, France\nb;Lyon, France\nc;very good\nd;good\n')
logged "4 classes"
# shellcheck disable=SC2016  # A price.
for price in 1.250,5 '$12' '15 %' 1.250.000; do
  refuses "line 3: the label '$price' has a comma or another mark" "${glance[@]:1}" --train <(printf 'text;label\na;7\nb;%s\n' "$price")
done
refuses "give --task regression" "${glance[@]:1}" --train <(echo text,label && seq -f 'a,%g' 1000 1040)
printf 'text,label\na,EU\nb,NA\nc,AS\n' > regions.csv
refuses "line 3: the label 'NA' may mark a gap" "${glance[@]:1}" --train regions.csv
succeeds "${glance[@]}" --train regions.csv --skip-faulty
logged "2 classes"
