#!/usr/bin/env bash
# usage: make_stored_runs.sh FOLDER_OF_PROGRAMS OUTPUT. Stores runs that are halfway through, with what the same programs
# give at their end, for tests/programs/stored_runs.sh. Run it with a release's programs, from the project's root.
output=$(realpath "$2")
programs=$(realpath "$1")
# shellcheck source=tests/programs/common.sh
source tests/programs/common.sh
# shellcheck source=tests/programs/stored_commands.sh
source tests/programs/stored_commands.sh

for name in classify_text answer_questions classify_images; do
  command_of $name
  succeeds "$programs/$name" "${flags[@]}" --output $name
  mkdir -p "$output/$name/checkpoints"
  cp -r $name/checkpoints/step-00000003 "$output/$name/checkpoints"
  cp out "$output/$name/result.json"
done
mkdir -p "$output/model"
cp classify_text/{config.json,model.safetensors,tokenizer*} "$output/model"
succeeds "$programs/classify_text" --model "$output/model" --valid examples/data/valid.csv --precision fp32
cp out "$output/model/result.json"
