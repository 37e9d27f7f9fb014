// Needs C++20 from nvcc, and calls both libraries in ways that need no GPU.
#include <halfstep/cuda.cuh>

int main() { return cublasLtGetVersion() > 0 && cudaGetErrorName(cudaSuccess) != nullptr ? 0 : 1; }
