#!/usr/bin/env bash
# usage: architectures.sh CLASSIFY_TEXT ANSWER_QUESTIONS. The programs on the models that are not BERT's relatives.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
program=$1
letters=({a..h})
{
  echo text,label,amount
  for i in {0..63}; do echo "${letters[i / 8]} ${letters[i % 8]} ${letters[i % 5]},class$((i % 2)),$((i % 2 * 40 + 10))"; done
} > "$scratch/texts.csv"
printf 'text\n""\na b\n' > "$scratch/new.csv"
texts=(--train "$scratch/texts.csv" --valid "$scratch/texts.csv" --batch 16)
squad questions.json 3 0.3
questions=(--train "$scratch/questions.json" --valid "$scratch/questions.json" --batch 8 --max-length 64)

for name in modernbert mpnet llama-tied; do
  model=(--model "tests/data/tiny-$name" --overwrite --output "$scratch/$name")
  succeeds "$program" "${model[@]}" "${texts[@]}" --epochs 30 --lr 5e-3 --precision fp16 --fp32-layers 1 --audit
  logged "nothing on this batch speaks against fp16"
  holds "$(field accuracy) == 1"
  succeeds "$program" --model "$scratch/$name" --valid "$scratch/texts.csv" --predict "$scratch/new.csv" --output "$scratch/$name"
  holds "$(field accuracy) == 1"

  succeeds "$program" "${model[@]}" "${texts[@]}" --max-steps 3 --precision pure-bf16
  loss=$(field train_loss)
  succeeds "$program" "${model[@]}" "${texts[@]}" --max-steps 3 --precision pure-bf16 --recompute
  holds "$(field train_loss) == $loss"
  kept_to_plan

  # An adapter by itself is the model that it was merged into.
  succeeds "$program" "${model[@]}" "${texts[@]}" --epochs 80 --lr 5e-3 --lora 4 --precision fp32
  holds "$(field accuracy) == 1"
  succeeds "$program" --model "$scratch/$name/adapter" --valid "$scratch/texts.csv"
  holds "$(field accuracy) == 1"

  succeeds "$2" "${model[@]}" "${questions[@]}" --epochs 15 --lr 1e-2 --lora 8 --precision fp32
  holds "$(field answerable_f1) > 0.9 && $(field unanswerable_exact_match) > 0.9"
  f1=$(field f1)
  for saved in "$name" "$name/adapter"; do
    succeeds "$2" --model "$scratch/$saved" --valid "$scratch/questions.json" --precision fp32
    holds "$(field f1) >= $f1 - 0.02"
  done
  refuses "has no head for whole texts" --model "$scratch/$name/adapter" --valid "$scratch/texts.csv"
done

# Llama's head has no bias to hold the targets' mean.
succeeds "$program" --model tests/data/tiny-llama "${texts[@]}" --label-column amount --task regression --epochs 40 --lr 5e-3 \
  --output "$scratch/amounts"
holds "$(field rmse) < 3"
succeeds "$program" --model "$scratch/amounts" --valid "$scratch/texts.csv" --precision bf16
holds "$(field rmse) < 3"
