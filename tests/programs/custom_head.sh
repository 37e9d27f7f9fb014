#!/usr/bin/env bash
# usage: custom_head.sh CUSTOM_HEAD. The lesson stops early on its best epoch, and a new process gives the same score.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
succeeds "$1" train "$scratch/model" tests/data/tiny-xlnet
read -r best last loss < <(sed -nE 's/kept epoch ([0-9]+) of ([0-9]+), whose valid_loss is /\1 \2 /p' "$scratch/out")
holds "$last == $best + 4"
logged "$(printf 'valid_loss %.4f' "$loss")"
holds "$(awk '$1 == "epoch" { print $6 }' "$scratch/log" | sort -g | head -n 1) > $loss - 0.0011"
trained=$(tail -n 1 "$scratch/out")
succeeds "$1" score "$scratch/model" "Thank you!"
[[ $(< "$scratch/out") == "$trained" ]] || fail "$(< "$scratch/out") after loading, but $trained before"
