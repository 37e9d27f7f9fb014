#pragma once

// The CUDA back end with its kernels, for a file that nvcc compiles. Link cudart and cublasLt.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/cuda.hpp>
#include <halfstep/cuda/kernels.cuh>
HALFSTEP_END_LIBRARY
