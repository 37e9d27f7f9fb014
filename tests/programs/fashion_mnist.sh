#!/usr/bin/env bash
# usage: fashion_mnist.sh FASHION_MNIST
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
folder=/usr/share/datasets/fashion-mnist
if [[ ! -d $folder ]]; then
  echo "SKIPPED: Debian's dataset-fashion-mnist is not installed"
  exit 77
fi
# Guessing gives 0.1, and the nearest class mean 0.68.
succeeds "$1" $folder 100
holds "$(awk '$3 > 0.68' "$scratch/out" | wc -l) == 3"
