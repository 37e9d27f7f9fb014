#!/usr/bin/env bash
# usage: killed_saves.sh FAULT_INJECTION texts|questions|images PROGRAM. A SIGKILL ahead of each file operation of the final
# save leaves the old model with all that belongs to it, or the new one.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
injection=$1
run=("$3" --max-steps 1 --batch 2 --threads 1 --precision fp32)
case $2 in
  texts)
    printf 'text,label\na,yes\nb,no\n' > old.csv
    printf 'text,label\na,ham\nb,spam\nc,eggs\n' > new.csv
    old=(--model tests/data/tiny-distilbert --train old.csv --predict old.csv --lora 2)
    new=(--model tests/data/tiny-distilbert --train new.csv)
    valid=(--valid new.csv)
    ;;
  questions)
    squad all.json 1 0
    sed -n '2,3s/,$//p' all.json > few.json
    old=(--model tests/data/tiny-distilbert --train few.json --predict few.json)
    new=(--model tests/data/tiny-distilbert --train few.json --max-length 30)
    valid=(--valid few.json)
    ;;
  images)
    class_folders old-classes
    class_folders new-classes
    mv new-classes/{grey,black}
    old=(--model tests/data/images/hf_resnet --from-scratch --image-size 32 --train old-classes --predict old-classes)
    new=(--model tests/data/images/hf_resnet --from-scratch --image-size 40 --train new-classes)
    valid=(--valid new-classes)
    ;;
esac
# The logs and the record hold times, so of those only the presence is compared.
model_in() { contents "$1" | grep -v ' \./new-run/' | sed -E 's/.* \.\/(log\.jsonl|report\.html|run\.json|events).*/\1/'; }

succeeds "${run[@]}" "${old[@]}" --output before
succeeds "${run[@]}" "${new[@]}" --output after
old_model=$(model_in before)
new_model=$(model_in after)

kept=0
for ((call = 1; ; ++call)); do
  rm -rf model
  cp -a before model
  status=0
  (HALFSTEP_KILL_AT=$call LD_PRELOAD=$injection "${run[@]}" "${new[@]}" --output model --overwrite; exit) > out 2> log || status=$?
  found=$(model_in model)
  [[ $status != 0 ]] || break
  [[ $status == 137 ]] || fail "status $status at call $call"
  if [[ $found == "$old_model" ]]; then
    kept=$call
  elif [[ $found != "$new_model" ]]; then
    fail "a mixture after call $call: $found"
  elif ((call == kept + 1)); then
    succeeds "$3" --model model "${valid[@]}"
  fi
  # The next run clears up, whatever was left.
  if ((call % 16 == 0)); then
    succeeds "${run[@]}" "${new[@]}" --output model --overwrite
    [[ $(model_in model) == "$new_model" && -z $(find model -type l -o -name '.*' -o -name new-run) ]] || fail "$(find model)"
  fi
done
[[ $found == "$new_model" ]] || fail "the whole run left $found"
echo "$kept kills left the old model, and $((call - 1 - kept)) the new one"
holds "$kept > 10 && $call - $kept > 5"
