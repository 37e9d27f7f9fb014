#!/usr/bin/env bash
# usage: one_precision.sh BF16_PROGRAM FP16_PROGRAM. A program holds the kernels of its own precision only.
set -euo pipefail

count() { nm -C "$1" | grep -cE "$2" || true; }

# The first two show that the patterns can find a kernel.
[[ $(count "$1" 'kernel::Gemm<halfstep::bfloat16') -gt 0 ]]
[[ $(count "$2" 'kernel::Gemm<halfstep::half') -gt 0 ]]
[[ $(count "$1" 'halfstep::half\b') -eq 0 ]]
# Replicas can send any policy's float gradients as bf16, so those two conversions are always there.
wire='Convert<(halfstep::bfloat16, float|float, halfstep::bfloat16)>|step_kernels<.*>::\{lambda\([^)]*halfstep::bfloat16'
[[ $(count "$2" 'halfstep::bfloat16') -eq $(count "$2" "$wire") ]]
# Nor is there an inlined one: these are the x86 instructions that convert half.
[[ $(objdump -d "$1" | grep -cE 'vcvtph2ps|vcvtps2ph' || true) -eq 0 ]]
