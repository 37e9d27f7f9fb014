#!/usr/bin/env bash
# usage: cuda_counters.sh CUDA_TESTS [LAUNCHER...]. What a simulator counts in a BERT's steady steps; see graph_test.cpp.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
shift

# The simulator is to keep up with the host, which would otherwise wait so as not to run far ahead.
for layers in 2 4; do
  HALFSTEP_TEST_LAYERS=$layers CUDASIM_REPORT=$scratch/$layers CUDASIM_EAGER=1 \
    "$@" "$program" --test-case='a steady step*' > "$scratch/log" 2>&1 || [[ $? == 77 ]] || fail "the test"
  if [[ ! -s $scratch/$layers ]]; then
    echo "SKIPPED: HALFSTEP_TEST_LAUNCHER names no simulator that counts"
    exit 77
  fi
done
counted() { awk -v key="\"$2\":" '$1 == key { sum += $2 } END { print sum + 0 }' "$scratch/$1"; }
launches() { echo $(($(counted "$1" kernel_launches) + $(counted "$1" gemm_calls))); }

holds "$(counted 4 graph_launches) == 3"
for absent in host_syncs malloc_calls pinned_malloc_calls free_calls device_to_host_bytes; do
  [[ $(counted 4 $absent) == 0 ]] || fail "$absent: $(counted 4 $absent)"
done
# Two more layers in two steps. The forward pass after them counts against us.
per_layer=$((($(launches 4) - $(launches 2)) / 4))
echo "$per_layer launches for each layer and step"
holds "$per_layer > 0 && $per_layer <= 30"
