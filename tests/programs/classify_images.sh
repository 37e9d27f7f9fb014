#!/usr/bin/env bash
# usage: classify_images.sh CLASSIFY_IMAGES IMAGE_HEAD
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
files=tests/data/images
small=(--model "$files/resnet18" --from-scratch --image-size 32 --batch 8)

# Grey and coloured pictures, in class folders and as a table of ids.
echo id,landmark_id > "$scratch/train.csv"
for kind in grey:{grey.jpg,grey_alpha.png,deep_grey.png} colour:{plain.jpg,alpha.png,turned6.jpg}; do
  for copy in 1 2 3 4; do
    class=${kind%:*} name=$copy${kind#*:}
    mkdir -p "$scratch/folders/$class" "$scratch/flat/$copy"
    cp "$files/formats/${kind#*:}" "$scratch/folders/$class/$name"
    cp "$files/formats/${kind#*:}" "$scratch/flat/$copy/$name.img"
    echo "$name,$class" >> "$scratch/listed"
  done
done
LC_ALL=C sort -t, -k2,2 -k1,1 "$scratch/listed" >> "$scratch/train.csv"
touch "$scratch/folders/grey/.DS_Store"
echo notes > "$scratch/folders/README.txt"
folders=(--train "$scratch/folders" --valid "$scratch/folders")
table=(--train "$scratch/train.csv" --image-path 'flat/{id[0]}/{id}.img')

for precision in fp32 fp16 bf16 int8 auto; do
  succeeds "$program" "${small[@]}" "${folders[@]}" --epochs 20 --precision $precision --threads 1 --output "$scratch/model" --overwrite
  holds "$(field accuracy) == 1 && $(field gap) == 1 && $(field train_examples) == 24"
done
logged README.txt

# The same images from a table, on other threads, or stopped and resumed, give the same bits.
succeeds "$program" "${small[@]}" "${table[@]}" --epochs 20 --threads 3 --output "$scratch/listed-model"
cmp "$scratch"/{model,listed-model}/model.safetensors
steady=("${small[@]}" "${table[@]}" --schedule constant --warmup 0 --balance-classes --drop-connect 0.3 --checkpoint-every 9 --resume)
succeeds "$program" "${steady[@]}" --max-steps 7 --output "$scratch/a" --audit
logged "Audit of $(field precision)"
for steps in 4 7; do succeeds "$program" "${steady[@]}" --max-steps $steps --output "$scratch/b"; done
cmp "$scratch"/{a,b}/model.safetensors

succeeds "$program" "${small[@]/resnet18/hf_efficientnet}" "${table[@]}" --max-steps 2
logged "BatchNorm's momentum is 0.1, not the model's 0.01"

# The folder keeps its size and classes, and predictions come in order.
succeeds "$program" --model "$scratch/model" --predict "$scratch/folders" --output "$scratch/labelled"
logged "images of 32 x 32"
holds "$(grep -cE '^\{"id":"(grey|colour)/[^"]*","label":"\1"' "$scratch/labelled/predictions.jsonl") == 24"
succeeds "$program" --model "$scratch/model" --predict $files/photo.jpg --output "$scratch/labelled" --overwrite
grep -q '^photo.jpg,' "$scratch/labelled/predictions.csv" || fail "predictions.csv"
succeeds "$2" "$scratch/folders" "$scratch/head" "$scratch/model"
[[ -s $scratch/head/head.safetensors && $(xargs < "$scratch/head/classes.txt") == "colour grey" ]] || fail "the lesson"

# Left and right can be told apart, unless images are mirrored: the second file is the first with a mirroring EXIF tag.
mkdir -p sides/{left,right}
for copy in 1 2 3 4; do
  cp $files/formats/plain.jpg sides/left/$copy.jpg
  cp $files/formats/turned2.jpg sides/right/$copy.jpg
done
sides=("${small[@]}" --train sides --valid sides --epochs 60 --min-crop 0.9)
succeeds "$program" "${sides[@]}"
holds "$(field accuracy) == 1 && $(field train_loss) < 0.1 && $(field valid_in_train) == 8"
succeeds "$program" "${sides[@]}" --flip
holds "$(field train_loss) > 0.3"

# Copies of an image stay on one side, and each class is on both.
succeeds "$program" "${small[@]}" --train folders --valid-fraction 0.3 --max-steps 1
holds "$(field valid_examples) == 8 && $(field valid_in_train) == 0 && $(field auc) >= 0"

# Several labels in a cell. The saved model gives each label its own probability.
sed 's/,grey$/,grey small/; s/,colour$/,small/; 2s/,small$/,grey/' train.csv > tags.csv
refuses "give --label-separator ' '" "${small[@]}" "${table[@]/train.csv/tags.csv}"
sed -i '2s/,grey$/,small/' tags.csv
succeeds "$program" "${small[@]}" "${table[@]/train.csv/tags.csv}" --label-separator ' ' --epochs 20 --output tags
succeeds "$program" --model tags --valid tags.csv --image-path 'flat/{id[0]}/{id}.img' --predict folders --output tags
holds "$(field accuracy) == 1"
holds "$(grep -cE '"id":"grey/.*"label":\["grey","small"\],"scores":\{"[a-z]+":0\.[5-9].*:0\.[5-9]' tags/predictions.jsonl) == 12"

# 80,000 long-tailed classes with sparse ids, and a validation image of none of them.
awk 'BEGIN { print "id,landmark_id"; for (i = 0; i < 80000; ++i) for (n = 0; n <= 100 / (i + 1); ++n) print "1plain.jpg," 3 * i + 7 }' > "$scratch/many.csv"
printf 'id,landmark_id\n1plain.jpg,10\n1grey.jpg,\n' > "$scratch/few.csv"
succeeds "$program" "${small[@]}" "${table[@]/train.csv/many.csv}" --valid "$scratch/few.csv" --balance-classes --max-steps 2 \
  --predict "$scratch/few.csv" --output "$scratch/many"
logged "80000 classes"
logged "count only in \`gap\`"
holds "$(field top5_accuracy) <= 1 && $(grep -o '"[0-9]*":' "$scratch/many/predictions.jsonl" | wc -l) == 10"

records=${HALFSTEP_SHARED_DATA:-}/tfrecord/cifar10_train.tfrecord
if [[ -e $records ]]; then
  succeeds "$program" "${small[@]}" --train "$records" --valid-fraction 0.25 --epochs 1
  logged "10 classes"
  holds "$(field train_examples) == 96"
else
  echo "SKIPPED: images in TFRecords; HALFSTEP_SHARED_DATA is not set"
fi

head -c 400 $files/photo.jpg > "$scratch/folders/grey/cut.jpg"
refuses "grey/cut.jpg: the JPEG cannot be decoded" "${small[@]}" "${folders[@]}"
cp $files/huge.png "$scratch/folders/grey/cut.jpg"
refuses "cut.jpg: its size of 100000 x 100000" "${small[@]}" "${folders[@]}"
succeeds "$program" "${small[@]}" --train "$scratch/folders" --skip-faulty --max-steps 1
holds "$(field skipped_rows) == 1 && $(field train_examples) == 24"

# Among images to predict, one that is damaged or missing gets a line that says so, and changes no other's.
printf 'image\nfolders/grey/cut.jpg\n%s\ngone.png\n' $files/photo.jpg > damaged.csv
succeeds "$program" --model model --predict $files/photo.jpg --output sound --precision fp32
succeeds "$program" --model model --predict damaged.csv --output damaged --precision fp32 --batch 1
holds "$(field without_prediction) == 2"
logged "so have no prediction: 2"
grep -qE '^\{"id":"folders/grey/cut.jpg","label":null,"scores":null,"error":".*its size of 100000' damaged/predictions.jsonl ||
  fail "$(< damaged/predictions.jsonl)"
diff damaged/predictions.csv - << END || fail "predictions.csv"
id,label,scores,colour,grey
folders/grey/cut.jpg,"","",,
$files/$(tail -n 1 sound/predictions.csv)
gone.png,"","",,
END
succeeds "$program" "${small[@]}" --train folders --skip-faulty --max-steps 1 --predict folders --output damaged --overwrite
holds "$(field without_prediction) == 1 && $(grep -c '"label":"' damaged/predictions.jsonl) == 24"
refuses "its size of 100000" --model model --predict folders/grey/cut.jpg --output nothing

mkdir "$scratch/splits"
for split in train test; do ln -s "$scratch/folders/colour" "$scratch/splits/$split"; done
refuses "holds the splits of a data set" "${small[@]}" --train "$scratch/splits"
mkdir -p scenes nested parts
for name in scenes/seg_{train,test} parts/{a,b} nested nested/copy; do class_folders "$name"; done
refuses "holds the splits of a data set" "${small[@]}" --train scenes
refuses "hold the same folders" "${small[@]}" --train parts
refuses "may be a copy of the data set" "${small[@]}" --train nested
succeeds "$program" "${small[@]}" --train parts --exact-labels --max-steps 1
refuses "no input is a table" "${small[@]}" --train "$scratch/flat" --label-column landmark_id
refuses "has no label" "${small[@]}" --train "$scratch/folders/colour"
refuses "--image-path or --image-column" "${small[@]}" --train "$scratch/train.csv"
refuses "train.csv, line 2: cannot open" "${small[@]}" --train "$scratch/train.csv" --image-path '{id}.png'
refuses "line 2: the label '10' is not one" "${small[@]}" "${table[@]}" --valid "$scratch/few.csv"
refuses "'bert' is not supported for images" --model tests/data/tiny-bert "${table[@]}"
