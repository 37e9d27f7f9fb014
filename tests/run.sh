#!/usr/bin/env bash
# usage: tests/run.sh [CMAKE_OPTION...]. Installs what is missing, builds the examples and tests in build/ and runs them.
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/../packaging/setup.sh"

install_test_dependencies
options=(-DHALFSTEP_CUDA=AUTO -DHALFSTEP_MPI=AUTO -DHALFSTEP_PARQUET=AUTO -DHALFSTEP_PROGRAMS_TOGETHER=ON)
# Without a GPU, one architecture is enough to compile or simulate, and 9.0's code holds all of 8.0's.
[[ -n ${CUDAARCHS:-} ]] || nvidia-smi -L > /dev/null 2>&1 || options+=(-DCMAKE_CUDA_ARCHITECTURES=90 --no-warn-unused-cli)
configure "$root/build" "${options[@]}" "$@"
build "$root/build"
ctest --test-dir "$root/build" --parallel "$(nproc)" --output-on-failure --no-tests=error
# CTest lists the programs that skipped, but not single cases.
grep -a '^SKIPPED' "$root/build/Testing/Temporary/LastTest.log" | sort -u || true
