#!/usr/bin/env bash
# usage: limits.sh CLASSIFY_TEXT ANSWER_QUESTIONS. Input past a limit is refused, and large input within the limits is
# read, in little memory.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
tiny=tests/data/tiny-bert
flags=(--model "$tiny" --max-steps 1 --threads 1 --no-save)

# usage: repeated TEXT MIB
repeated() { awk -v s="$1" -v n="$2" 'BEGIN { while (length(s) < 2 ^ 20) s = s s; while (n--) printf "%s", s }'; }
question='{"context": "a b", "question": "c", "answers": [{"text": "b", "answer_start": 2}]'

ulimit -d $((768 << 10))
program=$2
succeeds "$program" "${flags[@]}" --train <(echo "$question}")
least_mib=$(field peak_mib)
{ echo '{"data": [' && repeated "0," 16 && echo '0]}'; } > large.json
refuses "large.json, line 2 (byte 11): invalid JSON: expected an object or a list" "${flags[@]}" --train large.json
{ echo '{"data": [' && repeated "[]," 4 && echo "$question}]}"; } > large.json
succeeds "$program" "${flags[@]}" --train large.json
holds "$(field train_examples) == 1 && $(field peak_mib) < $least_mib + 16"
{ echo -n "$question, \"other\": [" && repeated "[]," 6 && echo '0]}'; } > large.json
refuses "more than the limit of 4000000 values" "${flags[@]}" --train large.json

program=$1
refuses "more than the limit of 4000000 values" "${flags[@]}" --train large.json
cp -r $tiny model
cp large.json model/config.json
refuses "config.json, byte" --model model --valid examples/data/valid.csv
truncate -s 1G model/config.json
refuses "config.json is larger than the limit of 256 MiB" --model model --valid examples/data/valid.csv

repeated '[' 1 > large.json
program=$2 refuses "nested more than 128 deep" "${flags[@]}" --train large.json
{ echo -n '{"context": "' && repeated a 17 && echo '"}'; } > large.json
program=$2 refuses "line 1: a text is longer than the limit of 16 MiB" "${flags[@]}" --train large.json
{ printf 'text,label\n"' && repeated a 257; } > large.csv
refuses "line 2: a row is longer than the limit of 256 MiB" "${flags[@]}" --train large.csv
