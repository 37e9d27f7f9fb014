#pragma once

#include <halfstep/backend/kernels/functions.hpp>

namespace halfstep::detail::kernel {

/// A contiguous row-major matrix, or a batch of them. If `transposed`, the product reads its transpose.
template <class T>
struct Operand {
  const T* data;
  bool transposed = false;
};

/// c[m, n] = a[m, k] b[k, n] + bias[n], summed in Wide<T>; then activated = function(c).
template <class T, class Out>
struct Gemm {
  Index m, n, k;
  Operand<T> a, b;
  Out* c;
  bool accumulate = false;
  Index batch = 1;
  const Out* bias = nullptr;
  Function function = Function::identity;
  Out* activated = nullptr;  ///< May be `c`.
  bool tf32 = false;         ///< Whether a GPU may round the operands to that format.
};

}  // namespace halfstep::detail::kernel
