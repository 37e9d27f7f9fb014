#!/usr/bin/env bash
# usage: one_precision.sh BF16_PROGRAM FP16_PROGRAM. A program holds the kernels of its own precision only, and nothing
# of replicas or of optimizers that it does not use.
set -euo pipefail

count() { nm -C "$1" | grep -cE "$2" || true; }

# The first two show that the patterns can find a kernel.
[[ $(count "$1" 'kernel::Gemm<halfstep::bfloat16') -gt 0 ]]
[[ $(count "$2" 'kernel::Gemm<halfstep::half') -gt 0 ]]
[[ $(count "$1" 'halfstep::half\b') -eq 0 ]]
[[ $(count "$2" 'kernel::.*halfstep::bfloat16') -eq 0 ]]
[[ $(count "$2" 'IntegerGemm|RankMoments|DataParallel|GradientSum|Channel::|ChangeSquares|ApplyTrust\b') -eq 0 ]]
# Nor is there an inlined one: these are the x86 instructions that convert half.
[[ $(objdump -d "$1" | grep -cE 'vcvtph2ps|vcvtps2ph' || true) -eq 0 ]]
