#!/usr/bin/env bash
# usage: table_formats.sh text|parquet CLASSIFY_TEXT ANSWER_QUESTIONS CLASSIFY_IMAGES. A table trains the same weights in
# each format that pandas and `datasets` write. tests/reference/make_tables.py has had them write the files.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
tables=tests/data/tables
tiny=(--model tests/data/tiny-bert --max-steps 3 --batch 4 --threads 1)
resnet=(--model tests/data/images/hf_resnet --from-scratch --image-size 32 --max-steps 2 --batch 3 --threads 1)

# usage: trains OUTPUT FLAG..., with $program and $model.
trains() { succeeds "$program" "${model[@]}" --overwrite --output "$1" --train "${@:2}"; }
trains_alike() {
  trains other "$@"
  cmp -s {first,other}/model.safetensors || fail "other weights from $*"
}
names() { grep -A4 id2label "$1/config.json" | grep -oE '"[a-z]+"' | tr -d '"' | xargs; }

if [[ $1 == text ]]; then
  program=$2 model=("${tiny[@]}")
  trains first $tables/texts.pandas.csv
  for file in texts.{pandas.jsonl,datasets.csv,datasets.jsonl}; do trains_alike "$tables/$file"; done
  trains_alike - < $tables/texts.pandas.csv
  trains_alike - < <(gzip -c $tables/texts.pandas.csv)
  refuses "only one file can be -" --train - --valid -
  tail -n +2 $tables/texts.datasets.csv > bare.csv
  refuses "with --columns" "${tiny[@]}" --train bare.csv
  refuses "with --columns" "${tiny[@]}" --train bare.csv --text-column text
  trains_alike bare.csv --columns text label --predict <(printf 'text\na\nb\n')
  holds "$(field train_examples) == 12 && $(wc -l < other/predictions.jsonl) == 2"
  trains first $tables/lists.jsonl --label-separator ,
  for file in lists named_lists; do trains_alike $tables/$file.csv --label-separator ,; done
  has other/config.json '"a, b"'
  trains codes <(printf 'text,label\na,"[250.10, 401.9]"\nb,[250.1]\nc,"[250.10, V10]"\nd,[401.9]\ne,[250.10]\n') --label-separator ,
  has codes/config.json '"250.10"'
  trains joined <(printf 'text,label\na,250.10+401.9\nb,250.1\nc,250.10+V10\nd,401.9\ne,250.10\n') --label-separator +
  cmp -s {codes,joined}/model.safetensors || fail "codes in a list are other labels"
  mkdir alone
  cp "$program" alone/program
  program=alone/program refuses "examples/quickstart.sh, which sets that up" "${tiny[@]}" --train $tables/lists.parquet

  program=$3
  trains first $tables/questions.pandas.jsonl
  for file in questions.{pandas.csv,datasets.csv,datasets.jsonl,flattened.csv,flattened.jsonl}; do
    trains_alike "$tables/$file"
  done
  trains first - < <(printf 'context,question,answer_text,answer_start\na b c,d,b,2\na b c,e,,\n')
  trains_alike <(printf 'a b c\td\t b\t2.0\na b c\te\t\t\n') --columns context question answer_text answer_start
  logged "found right beside its answer_start: 1"
  holds "$(field moved_answers) == 1 && $(field train_examples) == 2"
  header=context,question,answer_text,answer_start
  trains first - < <(printf '%s\n"a\na\na\na\na\nb c",d,b,10\n' $header)
  trains_alike <(printf '%s\r\n"a\r\na\r\na\r\na\r\na\r\nb c",d,b,15\r\n' $header)
  printf '%s\na b c,d,b,2\na b c,e,c,4,5,6\na b c,f,,4\na b c,g,a,0\n' $header > faulty.csv
  refuses "faulty.csv, line 3" "${tiny[@]}" --train faulty.csv
  trains other faulty.csv --skip-faulty
  holds "$(field skipped_rows) == 2"

  program=$4 model=("${resnet[@]}")
  class_folders images
  trains first images
  printf '%s\n' images/*/* | LC_ALL=C sort | sed -E 's|.*/(.*)/.*|\1;&|' > bare.csv
  trains_alike bare.csv --columns label path
  exit
fi

if [[ ! -e $(dirname "$2")/libhalfstep_parquet.so ]]; then
  echo "SKIPPED: Parquet, since this build has no Apache Arrow"
  exit 77
fi
program=$2 model=("${tiny[@]}")
trains first $tables/texts.pandas.csv
trains_alike $tables/texts.pandas.parquet
trains_alike - < <(cat $tables/texts.pandas.parquet)
trains_alike $tables/texts.datasets.parquet
[[ $(names other) == "good bad fair" ]] || fail "the classes are $(names other)"
refuses "numbers its classes as" "${tiny[@]}" --train $tables/{texts.datasets,reordered}.parquet

# Classes are tied by name where the model has the file's names, and otherwise by number.
succeeds "$program" --model tests/data/tiny-bert --train $tables/texts.datasets.parquet --epochs 40 --lr 3e-3 --output named
succeeds "$program" --model named --valid $tables/texts.pandas.csv
accuracy=$(field accuracy)
holds "$accuracy > 0.5"
succeeds "$program" --model named --valid $tables/reordered.parquet
holds "$(field accuracy) == $accuracy"
succeeds "$program" --model first --valid $tables/texts.datasets.parquet
trains other $tables/texts.datasets.parquet --class-names x y z
[[ $(names other) == "x y z" ]] || fail "the classes are $(names other)"

refuses "holds lists" "${tiny[@]}" --train $tables/lists.parquet
trains first $tables/lists.jsonl --label-separator ,
trains_alike $tables/named_lists.parquet --label-separator ,
trains_alike $tables/lists.parquet --label-separator ,
[[ $(names other) == "good bad fair" ]] || fail "the labels are $(names other)"

program=$3
trains first $tables/questions.pandas.jsonl
for writer in pandas datasets; do trains_alike $tables/questions.$writer.parquet; done

program=$4 model=("${resnet[@]}")
class_folders images
trains first images
trains_alike $tables/images.pandas.parquet
trains_alike $tables/images.parquet --predict $tables/images.parquet
[[ $(names other) == "colour grey" ]] || fail "the classes are $(names other)"
has other/predictions.csv turned6.jpg
trains_alike $tables/images.parquet --image-column img
