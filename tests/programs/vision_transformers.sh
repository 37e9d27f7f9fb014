#!/usr/bin/env bash
# usage: vision_transformers.sh CLASSIFY_IMAGES
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
class_folders photos
data=(--train photos --valid photos --batch 6 --threads 1)

# usage: scores MODEL. One a line, in fp32.
scores() {
  succeeds "$program" --model "$1" --predict photos --output scored --overwrite --precision fp32
  grep -oE ':[0-9][0-9.e-]*' scored/predictions.jsonl | tr -d :
}
same_scores() {
  scores "$1" > first
  scores "$2" > second
  paste first second | awk '($1 - $2) ^ 2 > 1e-9 { exit 1 } END { if (NR != 12) exit 1 }' || fail "$1 and $2 differ"
}

for name in vit dinov2; do
  model=(--model "tests/data/vit/$name" "${data[@]}")
  for precision in fp32 fp16 bf16 pure-bf16 int16 int8; do
    succeeds "$program" "${model[@]}" --precision $precision --epochs 30 --lr 3e-3 --no-augment --no-save
    holds "$(field accuracy) == 1"
  done
  succeeds "$program" "${model[@]}" --precision fp16 --max-steps 2 --fp32-layers 0 --audit --no-save
  logged "Audit of fp16"

  # At another image size, the adapter on its base gives what the merged model does, recomputed or not.
  lora=("${model[@]}" --lora 2 --image-size 24 --dropout 0.1 --lr 1e-2 --max-steps 4)
  succeeds "$program" "${lora[@]}" --output $name
  succeeds "$program" "${lora[@]}" --output $name-recomputed --recompute --fp32-layers 1 --precision fp32
  succeeds "$program" "${lora[@]}" --output $name-plain --precision fp32
  for file in model.safetensors adapter/adapter_model.safetensors; do cmp $name-{recomputed,plain}/$file; done
  same_scores $name $name/adapter
  logged "images of 24 x 24"

  steady=("${model[@]}" --schedule constant --warmup 0 --checkpoint-every 9 --resume)
  succeeds "$program" "${steady[@]}" --max-steps 4 --output $name-whole
  for steps in 2 4; do succeeds "$program" "${steady[@]}" --max-steps $steps --output $name-resumed; done
  cmp $name-{whole,resumed}/model.safetensors
done
has vit/config.json '"image_size": 24'
has dinov2/config.json '"image_size": 16'

succeeds "$program" --model tests/data/vit/swiglu "${data[@]}" --from-scratch --drop-connect 0.2 --plan
refuses "excludes --from-scratch" --model tests/data/vit/vit "${data[@]}" --from-scratch --lora 2
refuses "only DINOv2 does" --model tests/data/vit/vit "${data[@]}" --drop-connect 0.2
refuses "smaller than the model's patches" --model tests/data/vit/vit "${data[@]}" --image-size 3
refuses "resnet18 has none" --model resnet18 --from-scratch "${data[@]}" --lora 2
