#!/usr/bin/env bash
# usage: rank_failures.sh CLASSIFY_TEXT. A job whose rank 1 fails ends by itself, names that rank, and can resume.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
run=("$1" --model tests/data/tiny-bert --precision fp16 --batch 16 --max-steps 120 --shard --rank-timeout 5)
data=(--train examples/data/train.csv)
resuming=("${run[@]}" "${data[@]}" --resume --checkpoint-every 3 --log-every 1 --output "$scratch/broken")

ends_with() {
  local status=0
  wait "$1" || status=$?
  [[ $status != 0 && $status != 124 ]] || fail "status $status"
  grep -qE -- "$2" "$scratch/log" || fail "the log lacks '$2'"
}

# Signals rank 1 after a few steps.
interrupt() {
  : > "$scratch/log"
  # shellcheck disable=SC2016  # For the ranks' shells.
  timeout 120 mpirun -n 2 sh -c 'echo $$ > "$0/pid$OMPI_COMM_WORLD_RANK"; exec "$@"' "$scratch" "${resuming[@]}" 2> "$scratch/log" > /dev/null &
  local job=$!
  awaits $job "$scratch/log" -c -m 5 '^step'
  kill "-$1" "$(< "$scratch/pid1")"
  ends_with $job "$2"
}

interrupt KILL 'process rank 1 .* signal 9'
interrupt STOP 'rank 0 has waited for more than 5 s: rank 1 does not answer'
logged "Resuming after step"
interrupt TERM 'run the same command with --resume'
succeeds mpirun -n 2 "${resuming[@]}"
succeeds mpirun -n 2 "${run[@]}" "${data[@]}" --output "$scratch/whole"
cmp "$scratch"/{whole,broken}/model.safetensors

# usage: on_rank_1 FILE CAUSE. Only that rank is given the file.
on_rank_1() {
  timeout 120 mpirun -n 1 "${run[@]}" "${data[@]}" : -n 1 "${run[@]}" --train "$1" 2> "$scratch/log" &
  ends_with $! "$2"
}
on_rank_1 "$scratch/absent.csv" 'error: rank 1: .*absent.csv'
mkfifo "$scratch/silent.csv"
on_rank_1 "$scratch/silent.csv" 'rank 1 has stalled'

timeout 120 mpirun -n 3 "${run[@]}" "${data[@]}" --label-column nothing 2> "$scratch/log" &
ends_with $! nothing
[[ $(grep -c '^error' "$scratch/log") == 1 ]] || fail "an error of all ranks was said more than once"
