#!/usr/bin/env bash
# usage: data_files.sh CLASSIFY_TEXT ANSWER_QUESTIONS CONVERT_BERT. However data was saved, it trains the same weights.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
tiny=tests/data/tiny-bert
tensorflow=tests/data/tensorflow
clean=$tensorflow/texts.csv
train=("$program" --model "$tiny" --max-steps 4 --batch 8)

succeeds "${train[@]}" --train $clean --output "$scratch/clean"
trains_alike() {
  succeeds "${train[@]}" --train "$@" --output "$scratch/other" --overwrite
  cmp -s "$scratch"/{clean,other}/model.safetensors || fail "other weights from $*"
}
rows() { tail -n +2 $clean; }

trains_alike $tensorflow/texts.tfrecord
trains_alike $tensorflow/tokens.tfrecord.gz
logged 'the tokens are in "input_ids", and the labels in "label_ids"'
trains_alike <(gzip -c $clean)
trains_alike <(tr , '\t' < $clean | sed 's/$/\r/' | iconv -t UTF-16)
trains_alike <(printf 'Caf\xe9 reviews;;\n\n; Sentence ;Mood\n' && rows | sed 's/^/7;/; s/,/;/; 1~2s/$/.0 /') \
  --encoding WINDOWS-1252
logged 'the texts are in " Sentence ", and the labels in "Mood"'
logged "the header is on line 3"
trains_alike <(rows | sed -E 's/(.*),(.)/{"text": "\1", "label": \2, "score": NaN}/')
trains_alike <(rows | sed '1~2s/0$/NO/; s/0$/no/; 1~3s/1$/Yes /; s/1$/yes/; 1i text,label')
logged "counts as 'yes'"
succeeds "${train[@]}" --train <(printf 'text,label\na,A\nb,a\n') --exact-labels
logged "2 classes"
mkdir "$scratch/shards"
rows | split -l 7 --filter="{ echo text,label && cat; } > \$FILE.csv" - "$scratch/shards/"
touch "$scratch/shards/"{_SUCCESS,empty}
trains_alike "$scratch/shards"
logged "5 files"

trains_alike "$scratch/shards/a?.csv"

sed '3s/^/too,many,1\nunlabelled,\n/' $clean > "$scratch/faulty.csv"
refuses "faulty.csv, line 3: 3 fields" "${train[@]:1}" --train "$scratch/faulty.csv"
trains_alike "$scratch/faulty.csv" --skip-faulty
logged "faulty.csv, line 4: the column 'label' is empty"
holds "$(field skipped_rows) == 2"
refuses "line 3: 3 fields" --model "$scratch/clean" --predict "$scratch/faulty.csv" --skip-faulty --output "$scratch/other"
refuses "line 26: the label '#N/A' is not a number" "${train[@]:1}" --train <(cat $clean && echo 'a,#N/A')
trains_alike <(cat $clean && echo 'a,#N/A') --skip-faulty
succeeds "${train[@]}" --train <(cat $clean && echo ',12')
logged "a single row"
logged "an empty text"
refuses "line 2 (byte 14): this is not UTF-8" "${train[@]:1}" --train <(printf 'text,label\ncaf\xe9,1\n')
refuses "with --text-column" "${train[@]:1}" --train <(rows)
refuses "with --label-column" "${train[@]:1}" --train <(printf 'text,category,sentiment\na,b,c\n')
refuses 'line 2: there is no "text"' "${train[@]:1}" --train <(printf '{"text":"a","label":0}\n{"label":1}\n')
refuses "holds lists" "${train[@]:1}" --train <(printf '{"text":"a","labels":[0]}\n{"text":"a","labels":[0,1]}\n')
refuses "may lack a header" "${train[@]:1}" --train <(printf 'a,toxic\nb,fine\nc,toxic\n')
refuses "with --label-column" "${train[@]:1}" --train <(printf 'textID,text\na,b\nc,d\n')
printf 'index,question,sentence,label\n0,a,b,0\n1,c,d,1\n' > "$scratch/pairs.csv"
refuses 'also has the column "question"' "${train[@]:1}" --train "$scratch/pairs.csv"
succeeds "${train[@]}" --train "$scratch/pairs.csv" --pair-column sentence
logged 'the texts are in "question" and "sentence"'
cp -r $tiny "$scratch/foreign"
sed -i '3s/.*/[SEP]/; 4s/.*/[CLS]/' "$scratch/foreign/vocab.txt"
refuses "another tokenizer" --model "$scratch/foreign" --train $tensorflow/tokens.tfrecord.gz
refuses "need the --model" --from-scratch --train $tensorflow/tokens.tfrecord.gz
refuses "cannot cut tokenized" "${train[@]:1}" --train $tensorflow/tokens.tfrecord.gz --max-length 5
head -c 110 $tensorflow/texts.tfrecord > "$scratch/cut.tfrecord"
refuses "cut.tfrecord, record 3 (byte" "${train[@]:1}" --train "$scratch/cut.tfrecord"

# Data that stays on disk: just over 64 MiB. The texts are padded with blanks, which the tokenizer drops.
rows | awk -F, 'BEGIN { print "text,label"; for (blanks = " "; length(blanks) < 3e6;) blanks = blanks blanks }
  { print $1 substr(blanks, 1, 2.9e6) "," $2 }' > "$scratch/large.csv"
trains_alike "$scratch/large.csv"
logged "stay on disk"

# What is in a user's file stays text, in a spreadsheet and on a terminal.
succeeds "${train[@]}" --train <(printf 'text,label\na,=1+1\nb,=1+1\nc,=1+2\n') --output "$scratch/other" --overwrite \
  --predict <(printf 'id,text\n@SUM(A1),a\n-5,a\n-Kq3xTbW9_aZ,a\n-2+3,a\n')
grep -qF "'@SUM(A1),'=1+" "$scratch/other/predictions.csv" || fail "a formula was written"
grep -q '^-5,' "$scratch/other/predictions.csv" || fail "a number was changed"
grep -q '^-Kq3xTbW9_aZ,' "$scratch/other/predictions.csv" || fail "an id was changed"
has "$scratch/other/predictions.csv" "'-2+3,"
refuses 'the label '\''\x1B[2J' --model "$scratch/clean" --valid <(printf 'text,label\na,\033[2J\n')

# Google's checkpoint becomes the folder that it was made from.
mkdir "$scratch/google"
cp $tensorflow/bert_* $tiny/vocab.txt "$scratch/google"
succeeds "$3" "$scratch/google" "$scratch/converted"
logged "an uncased BertForSequenceClassification"
for model in $tiny "$scratch/converted"; do
  succeeds "$program" --model "$model" --predict $clean --precision fp32 --output "$scratch/other" --overwrite
  grep -oE ':[0-9.e-]+' "$scratch/other/predictions.jsonl" > "$scratch/$(basename "$model").scores"
done
cmp "$scratch"/{tiny-bert,converted}.scores
program=$3 refuses "give --overwrite" "$scratch/google" "$scratch/converted"
program=$3 refuses "has no checkpoint" "$scratch/shards" "$scratch/other"

program=$2
spans=(--model "$tiny" --train "$tensorflow/spans.tfrecord.gz")
refuses "record 25 (byte" "${spans[@]}"
logged "the answer from 1 to 3 is not among the tokens"
succeeds "$program" "${spans[@]}" --skip-faulty --epochs 80 --lr 2e-3
holds "$(field train_windows) == 24 && $(field train_loss) < 0.1"
refuses "serve only --train" "${spans[@]}" --skip-faulty --valid $tensorflow/spans.tfrecord.gz
