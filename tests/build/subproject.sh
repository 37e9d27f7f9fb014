#!/usr/bin/env bash
# usage: subproject.sh CMAKE NVCC. A user's project can add ours and compile CUDA against it, as the manual says.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/../programs/common.sh"
cmake=$1
export CUDACXX=$2 CUDAARCHS=80

configure_with() {
  cat > "$scratch/CMakeLists.txt" << EOF_PROJECT
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES $1)
add_subdirectory("$project" halfstep)
halfstep_add_kernels(my_cuda_kernels cuda bf16)
add_library(mine OBJECT mine.cu mine.cpp)
target_link_libraries(mine PRIVATE halfstep::cuda)
EOF_PROJECT
  "$cmake" -S "$scratch" -B "$scratch/$1" -DHALFSTEP_CUDA=ON -G Ninja
}

echo '#include <halfstep/numeric/scalar_math.hpp>' > "$scratch/mine.cu"
echo '#include <halfstep/cuda/backend.hpp>' > "$scratch/mine.cpp"
succeeds configure_with 'CXX CUDA'
succeeds "$cmake" --build "$scratch/CXX CUDA" --target mine
if configure_with CXX > "$scratch/log" 2>&1; then fail "CUDA is not enabled, yet the project configured"; fi
logged "cuda needs CUDA among"
