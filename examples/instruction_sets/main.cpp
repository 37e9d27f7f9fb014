// One program for several CPUs: train.cpp is built once for AVX2 and once for AVX-512, and this file, built for any
// x86-64, picks one at start-up. CMakeLists.txt has the flags.
#include <iostream>

bool train_avx2();
bool train_avx512();

int main() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (!avx2) {
    std::cerr << "error: this program needs a CPU with AVX2\n";
    return 2;
  }
  return (avx512 ? train_avx512() : train_avx2()) ? 0 : 1;
}
