#!/usr/bin/env bash
# usage: cuda_counters.sh CUDA_TESTS [LAUNCHER...]. What a simulator counts while some of the CUDA tests run.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
program=$1
shift
launcher=("$@")

# count REPORT CASES. The simulator is to keep up with the host, which would otherwise wait so as not to run far ahead.
count() {
  HALFSTEP_TEST_COUNTERS=1 CUDASIM_REPORT=$scratch/$1 CUDASIM_EAGER=1 \
    "${launcher[@]}" "$program" "--test-case=$2" > "$scratch/log" 2>&1 || [[ $? == 77 ]] || fail "the test"
  if [[ ! -s $scratch/$1 ]]; then
    echo "SKIPPED: HALFSTEP_TEST_LAUNCHER names no simulator that counts"
    exit 77
  fi
}
# counted REPORT KEY [KERNELS]: a total, or its sum over the kernels whose names match.
counted() {
  awk -v key="\"$2\":" -v kernels="${3:-}" '
    $1 == "\"name\":" { name = $0 }
    $1 == key && name ~ kernels { sum += $2 }
    END { print sum + 0 }' "$scratch/$1"
}
launches() { echo $(($(counted "$1" kernel_launches) + $(counted "$1" gemm_calls))); }

echo "A BERT's steady steps"
for layers in 2 4; do HALFSTEP_TEST_LAYERS=$layers count $layers 'a steady step*'; done
holds "$(counted 4 graph_launches) == 3"
for absent in host_syncs malloc_calls pinned_malloc_calls free_calls device_to_host_bytes; do
  [[ $(counted 4 $absent) == 0 ]] || fail "$absent: $(counted 4 $absent)"
done
# Two more layers in two steps. The forward pass after them counts against us.
per_layer=$((($(launches 4) - $(launches 2)) / 4))
echo "$per_layer launches for each layer and step"
holds "$per_layer > 0 && $per_layer <= 30"

echo "A step of EfficientNet-B0"
count images 'a step of EfficientNet-B0*'
pixel_bytes=$((33 * 28 * 28 * 3))
echo "$(launches images) launches, and $(counted images host_to_device_bytes) bytes uploaded for $pixel_bytes of pixels"
holds "$(counted images graph_launches) == 1 && $(launches images) <= 700"
# As 16-bit numbers, the images alone would be twice as much.
holds "$(counted images host_to_device_bytes) >= $pixel_bytes && $(counted images host_to_device_bytes) < 2 * $pixel_bytes"

echo "Convolutions"
count stems 'stems of three channels*'
holds "$(counted stems gemm_calls) == 7 && $(counted stems gemm_calls_unaligned) == 0"
# Once for each layer's input, and once for the gradient of the one whose stride is 1.
holds "$(counted stems launches copy_patches) == 4"

echo "Attention with heads of 64"
count attention 'heads of *'
if [[ $(counted attention registers) == 0 ]]; then
  echo "SKIPPED: the build has no machine code for the simulated GPU, so its use of registers is unknown"
  exit 77
fi
# In each of four types, three kernels for plain attention, three with a bias and four for relative attention. And three
# for each of tf32's two sizes. A mask takes one more in each 16-bit type.
holds "$(grep -c '"name":.*Tiles<' "$scratch/attention") == 48"
holds "$(counted attention stack_bytes 'Tiles<') == 0"
holds "$(counted attention mma_instructions 'TensorCoreTiles<float') > 0"
