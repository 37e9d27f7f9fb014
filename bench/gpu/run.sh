#!/usr/bin/env bash
# usage: bench/gpu/run.sh DATA [FLAGS]. Builds for this machine's GPU in build-gpu/, then runs run.py with the arguments.
# Needs nvcc, compute-sanitizer, and torch and transformers in $PYTHON.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/../../packaging/setup.sh"

capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0)
install_dependencies
configure "$root/build-gpu" -DHALFSTEP_CUDA=ON "-DCMAKE_CUDA_ARCHITECTURES=${capability/./}"
build "$root/build-gpu" cuda_tests bench_gpu_kernels bench_gpu_steps
exec "${PYTHON:-python3}" "$root/bench/gpu/run.py" --build "$root/build-gpu" "$@"
