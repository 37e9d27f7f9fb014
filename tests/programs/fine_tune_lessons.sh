#!/usr/bin/env bash
# usage: fine_tune_lessons.sh texts|questions|images LESSON PROGRAM. A few lines of C++ give what our program gives.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
model=tests/data/tiny-bert
metric=accuracy
case $1 in
  texts) data=examples/data/train.csv ;;
  questions)
    data=questions.json
    metric=f1
    squad $data 1 0.3
    ;;
  images)
    data=images
    model=pretrained
    class_folders $data
    succeeds "$3" --model tests/data/images/resnet18 --from-scratch --image-size 32 --train $data --max-steps 1 --output $model
    ;;
esac

succeeds "$2" $model "$data" "$data" lesson
mv out printed
succeeds "$3" --model $model --train "$data" --valid-fraction 0.2 --predict "$data" --output program
for file in model.safetensors config.json; do cmp {lesson,program}/$file; done
holds "($(sed -n "1s/^$metric //p" printed) - $(field $metric)) ^ 2 < 1e-12"
if [[ $1 == questions ]]; then
  cmp <(tail -n +2 printed) <(sed -E 's/.*"answer":"([^"]*)".*/\1/' program/predictions.jsonl)
else
  cmp <(tail -n +2 printed | cut -d' ' -f1) <(tail -n +2 program/predictions.csv | cut -d, -f2)
fi
