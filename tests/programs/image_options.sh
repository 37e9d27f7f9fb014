#!/usr/bin/env bash
# usage: image_options.sh CLASSIFY_IMAGES. ArcFace, embeddings, mixup, views, weights and folds.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
class_folders photos
vit=(--model tests/data/vit/vit --train photos)

succeeds "$program" "${vit[@]}" --valid photos --arcface --epochs 40 --lr 2e-3 --no-augment --precision fp16 --output angles
holds "$(field accuracy) == 1"
loss=$(field valid_loss)
has angles/config.json arcface_scale
head -c 400 tests/data/images/photo.jpg > cut.jpg
printf 'image_id,path\ngood,photos/grey/grey.jpg\nbad,cut.jpg\n' > new.csv
succeeds "$program" --model angles --valid photos --predict new.csv --embeddings --precision fp32 --output embedded
holds "$(field accuracy) == 1 && ($(field valid_loss) - $loss) ^ 2 < 0.01"
has embedded/embeddings.npy "'shape': (2, 16)"
near "$(od -An -v -j128 -N64 -tf4 -w64 embedded/embeddings.npy | awk '{ for (i = 1; i <= NF; ++i) sum += $i ^ 2; print sum }')" 1
[[ $(od -An -j192 -N4 -tf4 embedded/embeddings.npy) == *nan && $(column embedded/predictions.csv id | xargs) == "good bad" ]] ||
  fail "the damaged image has no row of its own"
refuses "excludes --class-weights" "${vit[@]}" --arcface --label-smoothing 0.1

# A model without a classifier gives embeddings too.
cp -r tests/data/vit/dinov2 bare
sed -i 's/ForImageClassification/Model/; /"id2label"/,/}/d; /"label2id"/,/}/d' bare/config.json
LC_ALL=C sed -i 's/"classifier\./"discarded_./g' bare/model.safetensors
refuses "has no classifier" --model bare --predict photos
succeeds "$program" --model bare --predict photos --embeddings --output bare-embedded
has bare-embedded/embeddings.npy "'shape': (6, 16)"

# Each change to the images shows in the loss, and none depends on the micro-batches.
losses=()
for flag in --seed=1 --mixup=0.4 --jitter=0.5; do
  succeeds "$program" "${vit[@]}" --max-steps 3 --optimizer sgd --precision fp32 --no-save $flag
  losses+=("$(field train_loss)")
  succeeds "$program" "${vit[@]}" --max-steps 3 --optimizer sgd --precision fp32 --no-save $flag --micro-batch 2
  near "$(field train_loss)" "${losses[-1]}"
done
holds "$(printf '%s\n' "${losses[@]}" | sort -u | wc -l) == 3"

# Averaged over a view and its mirror image, a picture gets the score of its own mirror image.
bitmap() { printf 'BM\x3e\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\2\0\0\0\1\0\0\0\1\0\x18\0%b%b\0\0' "$(printf '\\0%.0s' {1..24})" "$1"; }
mkdir mirrored
bitmap '\xff\0\0\0\x80\xff' > mirrored/left.bmp
bitmap '\0\x80\xff\xff\0\0' > mirrored/right.bmp
difference() {
  succeeds "$program" --model tests/data/vit/vit --predict mirrored --precision fp32 --output views --overwrite "$@"
  column views/predictions.csv LABEL_0 | paste -sd-
}
holds "($(difference)) ^ 2 > 1e-6 && ($(difference --test-views 2 --flip)) ^ 2 < 1e-12"

{ echo path,label,owner,weight && for file in photos/*/*; do echo "$file,$(basename "${file%/*}"),${file##*.},1"; done; } > listed.csv
echo $'id,label\nplain,grey' > sample.csv
succeeds "$program" --model tests/data/images/resnet18 --from-scratch --image-size 32 --train listed.csv --max-steps 2 --folds 2 --split-by owner \
  --weight-column weight --layer-decay 0.8 --mixup 1 --test-views 3 --predict photos --submission sample.csv --output folds
holds "$(paste <(column folds/out_of_fold.csv fold) <(column listed.csv owner) | sort -u | wc -l) == 2"
grep -qxE 'plain,(grey|colour)' folds/submission.csv || fail "$(< folds/submission.csv)"
