#!/usr/bin/env bash
# usage: long_runs.sh CLASSIFY_TEXT
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
train=examples/data/train.csv
tiny=tests/data/tiny-bert
run=(--model "$tiny" --train "$train" --valid examples/data/valid.csv --precision fp16 --batch 16 --micro-batch 6 --threads 1)
long=("${run[@]}" --max-steps 250 --eval-every 40 --resume)

succeeds "$program" "${long[@]}" --output "$scratch/whole" --checkpoint-every 1000
logged "starts from the beginning"
grep -q '^{"step":20,.*"skipped_steps":0,' "$scratch/whole/log.jsonl" || fail "steps were skipped to find the scale"
loss=$(field train_loss)

# Starts the run, and signals it at a random moment within a few steps of its first new one.
interrupt() {
  local pid status=0
  : > "$scratch/log"
  "$program" "${long[@]}" --output "$scratch/broken" --checkpoint-every 1 --log-every 1 > "$scratch/out" 2> "$scratch/log" &
  pid=$!
  awaits $pid "$scratch/log" -q '^step\|error'
  sleep "0.00$((RANDOM % 10))$((RANDOM % 10))"
  kill "-$1" $pid 2> /dev/null || true
  wait $pid 2> /dev/null || status=$?
  [[ $status == "$2" || $status == 0 ]] || fail "status $status after SIG$1"
}

interrupt TERM 143
logged "run the same command with --resume"
RANDOM=1
during_save=0
for _ in {1..50}; do
  interrupt KILL 137
  if compgen -G "$scratch/broken/checkpoints/*.incomplete" > /dev/null; then during_save=$((during_save + 1)); fi
done
echo "$during_save of 50 kills came during a save"
holds "$during_save > 0"
succeeds "$program" "${long[@]}" --output "$scratch/broken" --audit
cmp "$scratch"/{whole,broken}/model.safetensors
cmp "$scratch"/{whole,broken}/checkpoints/step-00000250/tensors.safetensors
holds "$(field train_loss) == $loss"
losses() { grep -o '^{"step":[0-9]*\|"loss":[^,]*' <(grep '"loss"' "$scratch/$1/log.jsonl"); }
cmp <(losses whole) <(losses broken)

sed '2s/^\("*\)./\1Q/' $train > "$scratch/edited.csv"
refuses "the training data was 180 examples" "${long[@]/$train/$scratch/edited.csv}" --output "$scratch/whole"
refuses "--lr was absent, and is now 0.5" "${long[@]}" --output "$scratch/whole" --lr 5e-1
cp -r $tiny "$scratch/other"
echo >> "$scratch/other/config.json"
refuses "the checksum of config.json was" "${long[@]/$tiny/$scratch/other}" --output "$scratch/whole"
refuses "must not be the model's folder" "${run[@]/$tiny/$scratch/other}" --lora 2 --output "$scratch/other/"
refuses "give --resume" "${run[@]}" --output "$scratch/whole"
refuses "this run has no 'f1'" "${run[@]}" --best-metric f1
refuses "--patience needs --valid" --model $tiny --train $train --patience 2
refuses "no layer 7" "${run[@]}" --fp32-layers 7

# A limit on the size of files that the model is below, and the checkpoint with its moments above.
limit=$((2 * $(stat -c %s "$scratch/whole/model.safetensors") / 1024))
if (ulimit -f $limit && "$program" "${run[@]}" --max-steps 2 --checkpoint-every 9 --output "$scratch/full") 2> "$scratch/log"; then
  fail "the full disk was not noticed"
fi
logged "Saved the model"
logged "error: the checkpoint of step 2 could not be saved"

# Adapters resume, and the best weights are those that are saved.
adapted=("${run[@]}" --lora 2 --schedule constant --warmup 0 --eval-every 3 --best-metric auc --checkpoint-every 3 --resume)
succeeds "$program" "${adapted[@]}" --max-steps 12 --output "$scratch/a"
auc=$(field auc)
succeeds "$program" "${adapted[@]}" --max-steps 6 --output "$scratch/b"
succeeds "$program" "${adapted[@]}" --max-steps 12 --output "$scratch/b"
cmp "$scratch"/{a,b}/adapter/adapter_model.safetensors
holds "$auc == $(grep -o '"auc":[0-9.]*' "$scratch/a/log.jsonl" | cut -d: -f2 | sort -g | tail -n 1)"
succeeds "$program" "${run[@]}" --lr 1e-12 --eval-every 2 --patience 2
holds "$(field steps) == 6"

# An overflow in one layer: the audit names the flag, and the flag mends it. 60,000 in a bias and in the next weights.
cp -r $tiny "$scratch/large"
plant() {
  local weights=$scratch/large/model.safetensors start
  start=$(grep -aoP "layer.1.$1\":\{[^}]*\"data_offsets\":\[\K[0-9]+" "$weights")
  printf '\x00\x60\x6a\x47' | dd of="$weights" bs=1 conv=notrunc status=none seek=$((8 + $(od -An -tu8 -N8 "$weights") + start))
}
plant intermediate.dense.bias
plant output.dense.weight
large=("${run[@]/$tiny/$scratch/large}" --max-steps 3 --output "$scratch/audited")
if "$program" "${large[@]}" --audit 2> "$scratch/log"; then fail "the overflow was not noticed"; fi
logged "Advice: run again with --fp32-layers 1"
logged "forward pass, in 'bert.encoder.layer.1.output.dense'"
grep -q "Error: step 1.*Precision audit" <(tr -d '\n' < "$scratch/audited/report.html") || fail "the report"
succeeds "$program" "${large[@]}" --fp32-layers 1
logged "in fp16 and fp32"

# Silent failures, with and without validation data.
(head -n 1 $train && tail -n +2 $train | awk -F, '{ print $NF "\t" $0 }' | sort -s -k1,1 | cut -f2-) > "$scratch/sorted.csv"
succeeds "$program" --from-scratch --train "$scratch/sorted.csv" --keep-order --batch 5 --epochs 1 --schedule constant --lr 0.01
logged "collapsed onto one class"
logged "likely cause: 100% of the batches held a single class"
succeeds "$program" --from-scratch --train $train --valid examples/data/valid.csv --epochs 4 --lr 0.1
logged "likely cause: the learning rate is too high"
