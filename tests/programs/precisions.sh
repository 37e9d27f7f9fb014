#!/usr/bin/env bash
# usage: precisions.sh CLASSIFY_TEXT. The integer policies and --precision auto, on a model wide enough to be rounded.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
data=(--train examples/data/train.csv --batch 16)
new=(--from-scratch "${data[@]}" --max-steps 4)
same_weights() { cmp -s "$1/model.safetensors" "$2/model.safetensors"; }

succeeds "$program" "${new[@]}" --precision bf16 --output bf16
succeeds "$program" --model bf16 "${data[@]}" --max-steps 4 --lora 4 --precision bf16 --output bf16-adapted
for precision in int16 int8; do
  run=("$program" "${new[@]}" --precision "$precision")
  succeeds "${run[@]}" --threads 1 --audit --checkpoint-every 2 --output $precision
  [[ $(field precision) == "$precision" ]] || fail "it ran in $(field precision)"
  logged "Audit of $precision"
  ! same_weights $precision bf16 || fail "$precision multiplies as bf16 does"

  succeeds "${run[@]}" --threads 3 --recompute --output $precision-recomputed
  same_weights $precision $precision-recomputed || fail "threads or recomputation change the weights"

  # Without the flag, a run goes on in its own precision, whichever is the fastest here.
  mkdir -p $precision-resumed/checkpoints
  cp -r $precision/checkpoints/step-00000002 $precision-resumed/checkpoints
  succeeds "$program" "${new[@]}" --resume --output $precision-resumed
  logged "Resuming after step 2"
  same_weights $precision $precision-resumed || fail "the resumed run ends otherwise"

  succeeds "$program" --model bf16 "${data[@]}" --max-steps 4 --lora 4 --precision $precision --output $precision-adapted
  ! same_weights $precision-adapted bf16-adapted || fail "the frozen layers multiply as in bf16"

  succeeds "${run[@]}" --plan
  grep -q "^$precision  *[0-9]" log || fail "no plan in $precision"
done

# So does a finished one without checkpoints, and one with some layers in fp32.
rm -rf bf16/checkpoints
succeeds "$program" "${new[@]}" --resume --output bf16
logged "is finished"
[[ $(field precision) == bf16 ]] || fail "it reports $(field precision)"
succeeds "$program" "${new[@]}" --precision int16 --fp32-layers 0 --checkpoint-every 2 --output mixed
succeeds "$program" "${new[@]}" --fp32-layers 0 --resume --output mixed
[[ $(field precision) == int16 ]] || fail "it reports $(field precision)"

succeeds "$program" "${new[@]}" --no-save
case $(grep -o 'Training on .*' log) in
  *'AVX-512 with BF16'* | *NEON*) expected=bf16 ;;
  *) expected=int16 ;;
esac
[[ $(field precision) == "$expected" ]] || fail "auto took $(field precision), not $expected"
