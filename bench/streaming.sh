#!/usr/bin/env bash
# usage: bench/streaming.sh PROGRAMS_FOLDER texts|questions|classes [MOST_ROWS]. How the memory and the time of predicting
# and validating grow with the rows. The model is tiny, so that the rest shows. It needs 3 GB in $TMPDIR or /var/tmp.
set -euo pipefail
programs=$(realpath "$1")
job=$2
most=${3:-10000000}
tiny=$(realpath "$(dirname "$0")/../tests/data/tiny-distilbert")
scratch=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# usage: texts ROWS CLASSES
texts() {
  awk -v rows="$1" -v classes="$2" 'BEGIN {
    print "text,label"
    for (i = 0; i < rows; ++i) printf "%c %c,c%d\n", 97 + i % 26, 97 + i % 23, i % classes
  }' > texts.csv
}

questions() {
  awk -v rows="$1" 'BEGIN {
    for (i = 0; i < rows; ++i)
      printf "{\"id\": \"q%d\", \"question\": \"k\", \"context\": \"a %c\", \"answers\": [{\"text\": \"a\", \"answer_start\": 0}]}\n", i, 97 + i % 26
  }' > questions.jsonl
}

run() { "$programs/$1" "${@:2}" --threads 1 --precision fp32 > out 2> log || { cat log >&2 && exit 1; }; }
field() { sed -nE "s/.*\"$1\":([0-9]+).*/\1/p" out; }

# usage: measure NAME ROWS PROGRAM FLAG...
measure() {
  local TIMEFORMAT='%U %S' planned
  { time run "${@:3}" 2>&3; } 3>&2 2> seconds
  planned=$(field planned_mib)
  echo "| $1 | $2 | $(field peak_mib) | ${planned:--} | $(awk '{ printf "%.1f", $1 + $2 }' seconds) |"
}

# usage: predicts NAME PROGRAM MAKER FILE
predicts() {
  local rows
  $3 100 2
  run "$2" --model "$tiny" --train "$4" --max-steps 1 --output "$2"
  for rows in $((most / 100)) $((most / 10)) "$most"; do
    $3 "$rows" 2
    measure "$1" "$rows" "$2" --model "$2" --predict "$4" --output predicted
    [[ $(wc -l < predicted/predictions.jsonl) == "$rows" ]]
    rm -r predicted
  done
}

validates() {
  local rows
  texts 10000 10000
  mv texts.csv classes.csv
  for rows in 2000 20000; do
    texts $rows 10000
    measure 'One step, then validating 10,000 classes' $rows classify_text --model "$tiny" --train classes.csv \
      --valid texts.csv --max-steps 1 --no-save
  done
}

echo '| Job | Rows | Peak MiB | Planned MiB | CPU seconds |'
echo '|---|---|---|---|---|'
case $job in
  texts) predicts 'Predicting texts' classify_text texts texts.csv ;;
  questions) predicts 'Predicting answers' answer_questions questions questions.jsonl ;;
  classes) validates ;;
  *) echo "error: there is no job '$job'" >&2 && exit 2 ;;
esac
