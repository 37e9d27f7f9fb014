#!/usr/bin/env bash
# usage: text_tasks.sh CLASSIFY_TEXT. What classify_text learns beside one class for one text.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
# From about one start in six, so small a model settles on one of two labels. This seed's start learns both.
learn=("$program" --from-scratch --epochs 60 --batch 16 --seed 2)

# Each text has a colour and a size, and its labels follow from those. `other` is a second colour.
awk -v OFS=, 'BEGIN {
  split("red blue", colours); split("tiny small big huge", sizes); split("cat dog fox owl", animals)
  print "id,text,other,blue,large,share,price,other_blue,kind"
  for (i = 0; i < 64; ++i) {
    c = i % 2; s = int(i / 2) % 4; o = int(i / 8) % 2; animal = animals[1 + int(i / 16)]
    print "r" i, sizes[1 + s] " " colours[1 + c] " " animal, colours[1 + o], c, (s > 1), 0.2 + 0.6 * c, sprintf("%.1f", 200000 + 50000.5 * s), o, animal
  }
}' > "$scratch/all.csv"
all=$scratch/all.csv
prediction() { grep -F "\"id\":\"$2\"" "$scratch/$1/predictions.jsonl"; }
number_after() { sed -E "s/.*\"$1\":([-0-9.e+]*).*/\1/"; }

# Several labels. The saved model knows its columns, and each group has its own metrics.
succeeds "${learn[@]}" --train "$all" --label-column blue large --output "$scratch/multi"
logged "--task multi-label"
succeeds "$program" --model "$scratch/multi" --valid "$all" --group-column blue --predict "$all" --output "$scratch/multi"
holds "$(field accuracy) == 1 && $(field auc) == 1"
grep -q '"groups":{"0":{"examples":32,"accuracy":1.0,"auc":1.0,[^}]*},"1":{"examples":32,' "$scratch/out" || fail "$(< "$scratch/out")"
prediction multi r0 | grep -qF '"label":[],' || fail "no label holds for r0"
prediction multi r5 | grep -qF '"label":["blue","large"],' || fail "both labels hold for r5"
succeeds "$program" --model "$scratch/multi" --valid "$all" --label-column Large Blue
holds "$(field accuracy) == 1"
refuses "'Large' where the model has 'blue'" --model "$scratch/multi" --valid "$all" --label-column Large other_blue
refuses "needs 2 names" --model "$scratch/multi" --valid "$all" --label-column blue
refuses "trained for --task multi-label" --model "$scratch/multi" --valid "$all" --task regression

# Wrong labels in one group lower that group's score alone.
awk -F, -v OFS=, '$9 == "owl" { $4 = 1 - $4 } 1' "$all" > "$scratch/owls.csv"
succeeds "$program" --model "$scratch/multi" --valid "$scratch/owls.csv" --group-column kind
logged 'kind "fox"  examples 16  accuracy 1  auc 1'
logged 'kind "owl"  examples 16  accuracy 0.5  auc 0.5'

# Fractional labels are learnt as they are, from files whose columns differ.
head -n 33 "$all" > "$scratch/first.csv"
{ echo 'toxic,content' && tail -n 32 "$all" | awk -F, -v OFS=, '{ print $6, $2 }'; } > "$scratch/second.csv"
succeeds "${learn[@]}" --train "$scratch"/{first,second}.csv --text-column 'text|content' --label-column 'share|toxic' \
  --predict "$all" --output "$scratch/binary"
holds "$(field train_examples) == 64"
holds "($(prediction binary r62 | number_after share) - 0.2) ^ 2 < 0.01 && ($(prediction binary r63 | number_after share) - 0.8) ^ 2 < 0.01"

# Prices are far beyond fp16. Their deviation is 56,000, and the saved model gives them in their own units.
succeeds "${learn[@]}" --train "$all" --valid "$all" --label-column price --precision fp16 --predict "$all" --output "$scratch/prices"
logged "--task regression"
error=$(field rmse)
holds "$error < 14000 && $(field pearson) > 0.97 && $(field spearman) > 0.9"
holds "($(prediction prices r6 | number_after label) - 350001.5) ^ 2 < 25000 ^ 2"
succeeds "$program" --model "$scratch/prices" --valid "$all" --precision bf16
holds "($(field rmse) - $error) ^ 2 < 560 ^ 2"
succeeds "$program" --model "$scratch/prices" --valid "$all"
logged "in fp32"
holds "($(field rmse) - $error) ^ 2 < 560 ^ 2"
succeeds "$program" --model "$scratch/prices" --train "$all" --valid "$all" --label-column Price --max-steps 1 --lr 1e-9 --precision fp16
logged "The model was trained for --task regression"
holds "($(field rmse) - $error) ^ 2 < 560 ^ 2"

# In bf16, all of these years would be 2008.
awk -F, 'NR == 1 { print "text,year" } NR > 1 { print $2 "," 2006.5 + 3 * $4 }' "$all" > years.csv
succeeds "${learn[@]}" --train years.csv --output years
succeeds "$program" --model years --valid years.csv --precision bf16
holds "$(field rmse) < 0.3"

# Both texts have a colour, and only the token types and positions say whose it is.
succeeds "${learn[@]}" --train "$all" --valid "$all" --pair-column other --label-column other_blue
holds "$(field accuracy) == 1"

# RoBERTa, with a token of the user's.
succeeds "$program" --model tests/data/tiny-roberta --train "$all" --label-column kind --max-steps 2 --add-tokens owl \
  --output "$scratch/roberta"
logged "the embeddings of 1 added tokens"
logged "New, and so untrained: classifier.out_proj.weight"
succeeds "$program" --model "$scratch/roberta" --valid "$all" --label-column kind
grep -qF '"vocab_size": 58' "$scratch/roberta/config.json" || fail "the vocabulary did not grow"
refuses "40 positions" --model tests/data/tiny-roberta --train "$all" --label-column kind --max-length 41
refuses "cannot take pairs" --model tests/data/tiny-roberta --train "$all" --label-column kind --pair-column other
refuses "could not be learnt" --model tests/data/tiny-roberta --train "$all" --label-column kind --add-tokens owl \
  --freeze '*.embeddings'

succeeds "${learn[@]}" --train "$all" --valid "$all" --label-column kind --precision pure-bf16 --output "$scratch/pure"
holds "$(field accuracy) == 1"
grep -qaF '"BF16"' "$scratch/pure/model.safetensors" || fail "the weights are not bf16"

# LoRA saves the merged model, and the adapters beside it. Recomputing changes no bit.
lora=("$program" --model tests/data/tiny-bert --train "$all" --label-column blue --lora 4 --epochs 30)
succeeds "${lora[@]}" --output "$scratch/lora"
succeeds "${lora[@]}" --output "$scratch/recomputed" --recompute
for file in model.safetensors adapter/adapter_model.safetensors; do cmp "$scratch"/{lora,recomputed}/$file; done
has "$scratch/lora/adapter/adapter_config.json" '"task_type": "SEQ_CLS"'
for file in vocab.txt tokenizer_config.json; do cmp "$scratch"/lora/{.,adapter}/$file; done
succeeds "$program" --model "$scratch/lora" --valid "$all" --label-column blue
holds "$(field accuracy) == 1"

sed '4s/,0.2,/,NA,/' "$all" > "$scratch/gap.csv"
refuses "line 4: the label 'NA' is not a number" --from-scratch --train "$scratch/gap.csv" --label-column share
printf 'text;label\na;1\nb;0,2\n' > "$scratch/commas.csv"
refuses "line 3: the label '0,2' has a comma" --from-scratch --train "$scratch/commas.csv"
refuses "line 2: 'price' must be a number from 0 to 1" --from-scratch --train "$all" --label-column price --task multi-label
refuses "line 2: 'kind' must be a number" --from-scratch --train "$all" --label-column blue kind
refuses "takes one --label-column" --from-scratch --train "$all" --label-column blue large --task classes
refuses "twice" --from-scratch --train "$all" --label-column blue blue
refuses "--class-weights" --from-scratch --train "$all" --label-column share --class-weights
refuses "--group-column needs" --from-scratch --train "$all" --label-column kind --group-column blue
refuses '"a|b"' --from-scratch --train "$all" --label-column 'a|b'
