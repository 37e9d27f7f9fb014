#!/usr/bin/env bash
# usage: stored_runs.sh CLASSIFY_TEXT ANSWER_QUESTIONS CLASSIFY_IMAGES. What the first release stored resumes with the
# command that made it, and ends as it did there.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/stored_commands.sh
source tests/programs/stored_commands.sh
stored=tests/data/release-1
then_was() { sed -E "s/.*\"$2\":([^,}]*).*/\1/" "$stored/$1/result.json"; }

for program in "$@"; do
  name=$(basename "$program")
  command_of "$name"
  cp -r "$stored/$name" "$name"
  succeeds "$program" "${flags[@]}" --output "$name"
  logged "Resuming after step 3"
  for count in train_examples valid_examples steps; do holds "$(field $count) == $(then_was "$name" $count)"; done
  # Another instruction set rounds each step's sums otherwise, in about a thousand places along a value's way.
  holds "($(field train_loss) / $(then_was "$name" train_loss) - 1) ^ 2 <= (3 * 1000 * 2 ^ -24) ^ 2"
  # Its later checkpoints still belong to the same run.
  rm "$name/run.json"
  succeeds "$program" "${flags[@]}" --output "$name"
  logged "Resuming after step 6"
done

# That release took such a file for Windows-1252, and left out an answer that is beside its offset.
program=$2
command_of answer_questions
{ cat questions.json && echo '{"context": "a b", "question": "c", "answers": [{"text": "b", "answer_start": 1}]}'; } |
  iconv -f UTF-8 -t WINDOWS-1252 > western.json
mv western.json questions.json
refuses "this is not UTF-8" "${flags[@]}" --output western
cp -r $stored/answer_questions/. western
succeeds "$program" "${flags[@]}" --skip-faulty --output western
logged "Resuming after step 3"

# A finished run of that release has no record, so nothing says that it is this command's.
program=$1
command_of classify_text
cp -r $stored/model finished
refuses "no record says" "${flags[@]}" --output finished

succeeds "$program" --model $stored/model --valid examples/data/valid.csv --precision fp32
holds "$(field accuracy) == $(then_was model accuracy)"
# Its classes were sorted, so no number stands for one.
refuses "with --class-names" --model $stored/model --valid <(printf 'text,label\na,0\nb,1\n')
