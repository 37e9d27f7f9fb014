#!/usr/bin/env bash
# usage: output_folder.sh CLASSIFY_TEXT ANSWER_QUESTIONS CLASSIFY_IMAGES. No run loses a model, an input or its own work.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
tiny=tests/data/tiny-distilbert
printf 'text,label\na,yes\nb,no\nc,yes\nd,no\n' > texts.csv
squad questions.json 1 0
class_folders images
unchanged() { [[ $(contents "$1") == "$before" ]] || fail "$1 has changed: $(diff <(echo "$before") <(contents "$1"))"; }

# Starts a run that would go on for long, and returns after its first step.
start_long() {
  : > long.log
  "$program" "${run[@]}" --max-steps 100000 --log-every 1 "$@" > /dev/null 2> long.log &
  pid=$!
  until grep -q '^step' long.log; do
    kill -0 $pid 2> /dev/null || fail "$(< long.log)"
    sleep 0.01
  done
}
stop_long() {
  local status=0
  kill "-$1" $pid
  wait $pid 2> /dev/null || status=$?
  [[ $status == "$2" ]] || fail "status $status after SIG$1: $(< long.log)"
}

# usage: check PROGRAM DATA FLAG...
check() {
  program=$1
  run=(--train "$2" --batch 2 --threads 1 "${@:3}")
  local data=$2 short=("${run[@]}" --max-steps 2)
  rm -rf o runs

  # Without --output, each run gets a folder of its own.
  succeeds "$program" "${short[@]}" --no-save
  [[ ! -e runs ]] || fail "--no-save has saved"
  for _ in 1 2; do succeeds "$program" "${short[@]}"; done
  [[ $(find runs -name model.safetensors | wc -l) == 2 && -s $(field output)/model.safetensors ]] || fail "$(find runs)"

  succeeds "$program" "${short[@]}" --output o --predict "$data" --resume
  for part in '"halfstep_version"' '"--max-steps"' '"finished": true' '"the training data"'; do has o/run.json "$part"; done
  before=$(contents o)
  refuses "give --overwrite" "${short[@]}" --output o
  refuses "give --overwrite" --model o --train "$data" --output o
  refuses "give --overwrite" --model o --predict "$data" --output o
  succeeds "$program" "${short[@]}" --output o --predict "$data" --resume
  logged "is finished"
  if grep -q 'Training on' log; then fail "a finished run trained again"; fi
  refuses "steps was 2, and is now 3" "${run[@]}" --max-steps 3 --output o --resume
  unchanged o

  # The old model and its log stay until the new one is whole, and no second run gets in.
  start_long --output o --overwrite
  refuses "another run is using o" "${short[@]}" --output o --overwrite
  stop_long HUP 129
  [[ -s o/new-run/model.safetensors && -d o/new-run/checkpoints ]] || fail "SIGHUP lost the run"
  mv o/new-run stopped
  unchanged o
  mv stopped o/new-run
  local steps
  steps=$(($(sed -nE 's/^ {4}"steps": ([0-9]+),/\1/p' o/new-run/run.json) + 1))
  chmod 600 o/model.safetensors
  echo mine > o/notes.txt
  succeeds "$program" "${run[@]}" --max-steps $steps --output o --resume
  logged "Resuming after step"
  [[ $(grep -c '"loss"' o/log.jsonl) == "$steps" && $(find o -name 'events.*' | wc -l) == 2 ]] || fail "the log is not the new run's"
  [[ -z $(find o -name 'prediction*' -o -name official.json -o -name na_prob.json -o -name new-run) && -e o/notes.txt ]] || fail "$(find o)"
  [[ $(stat -c %a o/model.safetensors) == 600 ]] || fail "the model is open to more people than before"

  rm -rf o
  start_long --output o
  refuses "another run is using o" "${short[@]}" --output o
  stop_long KILL 137
  succeeds "$program" "${short[@]}" --output o

  # Room is checked first, and what is no model's stays.
  (ulimit -f 8 && refuses "has no room for the model" "${short[@]}" --output small)
  mkdir -p foreign
  echo '{"mine": 1}' > foreign/config.json
  refuses "config.json is no model's" "${short[@]}" --output foreign --overwrite
  has foreign/config.json mine
}

check "$2" questions.json --model $tiny
check "$3" images --model tests/data/images/hf_resnet --from-scratch --image-size 32
check "$1" texts.csv --model $tiny
short=("${run[@]}" --max-steps 2)

# An input is never replaced, by whatever name it is given.
mkdir inputs
printf '{"text": "a", "label": 0}\n{"text": "b", "label": 1}\n' > inputs/log.jsonl
cp texts.csv inputs/predictions.csv
ln -s inputs/predictions.csv linked.csv
before=$(contents inputs)
refuses "is an input of this run" --model $tiny --train inputs/log.jsonl --output inputs --overwrite
refuses "is an input of this run" --model o --predict inputs/predictions.csv --output inputs --overwrite
refuses "is an input of this run" --model o --predict linked.csv --output inputs --overwrite
unchanged inputs

# Nor is a file that only lies where ours would.
mkdir -p project/{checkpoints,new-run}
touch project/checkpoints/epoch9.pt project/new-run/notes
refuses "new-run/notes is no run's" "${short[@]}" --output project --overwrite
rm -r project/new-run
for _ in 1 2; do succeeds "$program" "${short[@]}" --checkpoint-every 1 --output project --overwrite; done
[[ -e project/checkpoints/epoch9.pt ]] || fail "a user's checkpoint is gone"

# A finished run with checkpoints may be made longer. Its model stays until then, and its predictions are never stale.
cp texts.csv new.csv
longer=(--checkpoint-every 1000 --resume --predict new.csv --output longer)
succeeds "$program" "${short[@]}" "${longer[@]}"
before=$(contents longer)
succeeds "$program" "${run[@]}" --max-steps 1 "${longer[@]}"
unchanged longer
echo e,yes >> new.csv
refuses "give --overwrite" "${short[@]}" "${longer[@]}"
before=$(cksum longer/{model.safetensors,predictions.csv})
start_long "${longer[@]}"
stop_long TERM 143
[[ $(cksum longer/{model.safetensors,predictions.csv}) == "$before" ]] || fail "a stopped run replaced a finished model"

# An earlier run's adapter does not stay beside a new model.
succeeds "$program" "${short[@]}" --lora 2 --output adapted
cp adapted/adapter/adapter_* adapted
succeeds "$program" "${short[@]}" --output adapted --overwrite
[[ -z $(find adapted -name 'adapter*') ]] || fail "$(find adapted)"

# A report that cannot be written does not cost the model.
rm -rf o
start_long --output o
until rm -f o/report.html && mkdir -p o/report.html/in-the-way 2> /dev/null; do :; done
kill -TERM $pid
wait $pid || true
[[ -s o/model.safetensors ]] || fail "the report cost the model: $(< long.log)"

# Nor does an evaluation that has no room: the outputs for 1,000 rows of 5,000 classes go to disk.
awk 'BEGIN { print "text,label"; for (i = 0; i < 5000; ++i) print "a,c" i }' > classes.csv
if TMPDIR=absent "$program" --model $tiny --train classes.csv --valid <(head -n 1001 classes.csv) --max-steps 1 \
  --output starved > out 2> log; then fail "the evaluation has fitted"; fi
logged "The evaluation failed"
logged "TMPDIR names another place"
[[ -s starved/model.safetensors ]] || fail "the evaluation cost the model"

# A result that cannot be written is an error, and closed streams reach no file.
if "$program" "${short[@]}" --no-save > /dev/full 2> log; then fail "the result was lost in silence"; fi
logged "cannot write the result"
if "$program" "${short[@]}" --output mute >&- 2> log; then fail "the result was lost in silence"; fi
"$program" "${short[@]}" --log-every 1 --output quiet > out 2>&-
if grep -rqE 'Training on|step 1/|"device"' quiet/{events*,log.jsonl} mute/{events*,log.jsonl}; then fail "a stream reached a file"; fi

# A resumed run needs the same tokenizer.
cp -r $tiny base
echo '{"do_lower_case": true}' > base/tokenizer_config.json
resumed=(--model base --train texts.csv --checkpoint-every 1 --resume --output resumed)
succeeds "$program" "${resumed[@]}" --max-steps 1
echo '{"do_lower_case": false}' > base/tokenizer_config.json
refuses "the checksum of tokenizer_config.json was" "${resumed[@]}" --max-steps 2
