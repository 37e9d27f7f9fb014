#!/usr/bin/env bash
# usage: submissions.sh CLASSIFY_TEXT. The columns of predictions.csv, and each form of a sample submission.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
awk 'BEGIN { print "text,binary,many,first,second,list"
  for (i = 0; i < 24; ++i) printf "%c,%d,%s,%d,%d,%s\n", 97 + i % 12, i % 2, i % 12 ? "c" i % 12 : "label", i % 2, (i % 4 > 1), i % 2 ? "p q" : "r" }' > train.csv
printf 'text,ImageId\na,7\nb,8\n' > test.csv
train() { succeeds "$program" --model tests/data/tiny-bert --train train.csv --epochs 100 --lr 5e-3 --precision fp32 --output "$@"; }
train binary --label-column binary
train many --label-column many
train several --label-column first second
train list --label-column list --label-separator ' '

# usage: gives MODEL SAMPLE PATTERN [FLAG...], where a ; stands for a line's end.
gives() {
  tr ';' '\n' <<< "$2" > sample.csv
  succeeds "$program" --model "$1" --predict test.csv --submission sample.csv --output submitted --overwrite "${@:4}"
  [[ $(paste -sd';' submitted/submission.csv) =~ ^$3$ ]] || fail "$(< submitted/submission.csv)"
}
low='(0\.[0-4][0-9]*|[0-9.]+e-[0-9]+)' high='(0\.[5-9][0-9]*|1)'
gives binary 'Id,target;8,0;7,0' 'Id,target;8,1;7,0'
logged "--submit changes that"
gives binary 'Id,target;8,0;7,0' "Id,target;8,$high;7,$low" --submit scores
gives binary 'Id,target;8,0.5;7,0.5' "Id,target;8,$high;7,$low" --logits
gives binary 'Id,1,0;7,1,0' "Id,1,0;7,$low,$high"
gives many 'id,answer;7,;8,' 'id,answer;7,label;8,c1'
gives many 'id,landmarks;8,137790 0.1' "id,landmarks;8,c1 $high"
gives several 'second,first,id;0.5,0.5,8' "second,first,id;$low,$high,8"
gives several 'id,first,second;8,0,0' 'id,first,second;8,1,0' --submit labels
gives list 'id,tags;7,x;8,x' 'id,tags;7,r;8,p q'

lacks() {
  tr ';' '\n' <<< "$2" > sample.csv
  refuses "$1" --model tests/data/tiny-bert --train train.csv --label-column binary --predict "${3:-test.csv}" --submission sample.csv
}
lacks "line 3: no example to predict has the id '9'" 'id,target;7,0;9,0'
lacks 'but the model gives "0", "1"' 'id,cat,dog;7,0,0'
lacks "give --id-column" 'id,target;x,0;y,0' train.csv
lacks "has 2 rows, but there are 24" 'id,target;1,0;2,0' train.csv

# The sample's name for the ids counts, whichever column looks more like one.
printf 'user_id,review_id,text\n1,2,a\n2,1,b\n' > reviews.csv
printf 'index,text\n1,a\n0,b\n' > indexed.csv
lacks "give --id-column 'review_id'" 'review_id,target;1,0;2,0' reviews.csv
lacks "give --id-column 'index'" 'index,target;0,0;1,0' indexed.csv
succeeds "$program" --model binary --predict indexed.csv --submission sample.csv --id-column index --output indexed
[[ $(column indexed/submission.csv target) == "$(column indexed/predictions.csv label | tac)" ]] || fail "rows are mixed up"

# A class named like a column gets another. The logits are those of the probabilities.
succeeds "$program" --model many --predict test.csv --output scores
holds "$(column scores/predictions.csv score_label | head -n 1) > 0.5 && $(head -n 1 scores/predictions.jsonl | grep -o ':0\.\|e-' | wc -l) == 5"
succeeds "$program" --model many --predict test.csv --output logits --logits --all-scores
holds "$(head -n 1 logits/predictions.jsonl | grep -o '"c[0-9]*":' | wc -l) == 11"
first() { column "$1/predictions.csv" "$2" | head -n 1; }
near "$(first logits c1) - $(first logits c2)" "log($(first scores c1) / $(first scores c2))"

# A submission of the user's own is never ours to remove.
mkdir own
echo mine > own/submission.csv
succeeds "$program" --model binary --predict test.csv --output own
succeeds "$program" --model binary --predict test.csv --output own --overwrite
has own/submission.csv mine
echo $'id,target\n7,0' | tee sample.csv > own/submission.csv
refuses "is an input of this run" --model binary --predict test.csv --submission own/submission.csv --output own --overwrite
rm own/prediction*
refuses 'already holds "submission.csv"' --model binary --predict test.csv --submission sample.csv --output own
succeeds "$program" --model binary --predict test.csv --output submitted --overwrite
[[ ! -e submitted/submission.csv ]] || fail "an old submission stayed beside new predictions"

succeeds "$program" --help
[[ $(sed -n 3p out) == Examples: ]] || fail "the help does not start with examples"
has out "Speed and memory:"
